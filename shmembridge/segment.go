package shmembridge

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
)

// segment is a region of one size on every PE: a piece of the symmetric heap, or
// a window. An object is a segment and an offset, which are the same everywhere.
type segment struct {
	base    uintptr
	mem     []byte
	objects objectIndex
	peers   []peer        // by PE
	team    *backend.Team // the region's, and freed with it
	region  backend.Region
}

type peer struct {
	backend.Target
	rank   int            // in the region
	mapped atomic.Uintptr // where its copy starts, once RemotePtr has given that out
}

// newSegment takes each PE's rank in the region.
func newSegment(region backend.Region, rankOf func(pe int) int) *segment {
	team := region.Team()
	mem, _ := region.Memory(team.Rank()) // a rank's own part is always mapped
	s := &segment{
		base: addressOfSlice(mem), mem: mem, objects: newObjectIndex(len(mem)),
		peers: make([]peer, team.Size()), team: team, region: region,
	}
	for pe := range s.peers {
		s.peers[pe].rank = rankOf(pe)
		s.peers[pe].Target = region.Target(rankOf(pe))
	}
	return s
}

func (s *segment) freed() bool { return s.team.Freed() }

// room is the bytes from offset to the end of its object; 0 or less if it is in none.
func (s *segment) room(offset uintptr) int {
	if offset >= uintptr(len(s.mem)) || s.freed() {
		return 0
	}
	return s.objects.end(offset) - int(offset)
}

// segmentList is a PE's segments by address. Readers take no lock: a writer
// replaces the whole list, which is short because the heap grows geometrically.
type segmentList struct {
	sorted atomic.Pointer[[]*segment]
	recent atomic.Pointer[segment] // where quick looks first; it may have been freed
	mu     sync.Mutex
}

func (l *segmentList) all() []*segment {
	if sorted := l.sorted.Load(); sorted != nil {
		return *sorted
	}
	return nil
}

// near is the only segment that can hold address, or nil if there are none.
func (l *segmentList) near(address uintptr) *segment {
	list := l.all()
	for len(list) > 1 {
		if half := len(list) / 2; address < list[half].base {
			list = list[:half]
		} else {
			list = list[half:]
		}
	}
	if len(list) == 0 {
		return nil
	}
	return list[0]
}

// add does nothing if the list has that memory already. It drops freed windows, whose memory s may now have.
func (l *segmentList) add(s *segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	list := slices.DeleteFunc(slices.Clone(l.all()), (*segment).freed)
	i, known := slices.BinarySearchFunc(list, s.base, func(s *segment, base uintptr) int { return cmp.Compare(s.base, base) })
	if !known {
		list = slices.Insert(list, i, s)
	}
	l.sorted.Store(&list)
}

func (l *segmentList) remove(unwanted func(*segment) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	list := slices.DeleteFunc(slices.Clone(l.all()), unwanted)
	l.sorted.Store(&list)
	l.recent.Store(nil)
}

// quick is all the checks of an operation on size bytes, at least one, at an
// address in this PE's own copy. If it returns nil, resolve says why or finds another way.
func (p *PE) quick(address uintptr, size, pe int) (_ *peer, offset int) {
	if p == nil {
		return nil, 0
	}
	s := p.segments.recent.Load()
	if s == nil || size > s.room(address-s.base) {
		if s = p.segments.near(address); s == nil || size > s.room(address-s.base) {
			return nil, 0
		}
		p.segments.recent.Store(s)
	}
	if uint(pe) >= uint(len(s.peers)) {
		return nil, 0
	}
	return &s.peers[pe], int(address - s.base)
}

// locate is the way to size bytes, at least one, of pe's copy of what is at address.
func (p *PE) locate(address uintptr, size, pe int) (*backend.Target, int, error) {
	to, offset, err := p.peerAt(address, size, pe)
	if err != nil {
		return nil, 0, err
	}
	return &to.Target, offset, nil
}

func (p *PE) peerAt(address uintptr, size, pe int) (*peer, int, error) {
	if to, offset := p.quick(address, size, pe); to != nil {
		return to, offset, nil
	}
	s, offset, err := p.resolve(address, size, pe)
	if err != nil {
		return nil, 0, err
	}
	return &s.peers[pe], offset, nil
}

// resolve finds size bytes at an address in this PE's copy of an object, or in pe's.
func (p *PE) resolve(address uintptr, size, pe int) (*segment, int, error) {
	if err := p.checkPE(pe); err != nil {
		return nil, 0, err
	}
	s, offset := p.find(address, pe)
	if s == nil {
		return nil, 0, errs.New(errs.Buffer,
			"the address %#x is not in a symmetric object; it must come from Malloc or FromWindow, or from RemotePtr for PE %d, and not be freed",
			address, pe)
	}
	if room := s.room(offset); size > room {
		return nil, 0, errs.New(errs.RMARange, "%d bytes at %#x go past the end of their symmetric object, which has %d from there", size, address, room)
	}
	return s, int(offset), nil
}

func (p *PE) find(address uintptr, pe int) (_ *segment, offset uintptr) {
	if s := p.segments.near(address); s != nil && s.room(address-s.base) > 0 {
		return s, address - s.base
	}
	for _, s := range p.segments.all() {
		if base := s.peers[pe].mapped.Load(); base != 0 && s.room(address-base) > 0 {
			return s, address - base
		}
	}
	return nil, 0
}
