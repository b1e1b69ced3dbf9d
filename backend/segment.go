package backend

import (
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/shm"
)

// segment is a region whose parts all have one size: an arena of the symmetric heap, or an adopted window.
type segment struct {
	base    uintptr // the address of mem
	mem     []byte  // this PE's part
	objects objectIndex
	copies  []segmentCopy // by PE
	team    *Team         // the region's, and freed with it
	region  Region
}

// segmentCopy is one PE's part of a segment.
type segmentCopy struct {
	Target
	rank int            // in the region, whose ranks may be the PEs in another order
	base atomic.Uintptr // the part's address in this process, once Map has given that out
}

func addressOf(mem []byte) uintptr { return uintptr(shm.Address(mem)) }

// newSegment makes a segment without objects. The region is over the same ranks as pes.
func newSegment(r Region, pes *Team) *segment {
	team := r.Team()
	mem, _ := r.Memory(team.rank) // a rank's own part is always mapped
	team.ownAddress().SetPolled()
	s := &segment{
		base: addressOf(mem), mem: mem, objects: newObjectIndex(len(mem)),
		copies: make([]segmentCopy, team.Size()), team: team, region: r,
	}
	rankOf := make(map[int]int, team.Size())
	for rank, member := range team.members {
		rankOf[member] = rank
	}
	for pe, member := range pes.members {
		s.copies[pe].rank, s.copies[pe].Target = rankOf[member], r.Target(rankOf[member])
	}
	return s
}

func (s *segment) freed() bool { return s.team.Freed() }

// room is the number of bytes from offset to the end of the object there, or at most 0 if there is no object.
func (s *segment) room(offset uintptr) int {
	if offset >= uintptr(len(s.mem)) || s.freed() {
		return 0
	}
	return s.objects.end(offset) - int(offset)
}

// segmentList is a PE's segments, sorted by address. A published list never changes, so readers
// take no lock: a writer replaces the whole list, which is short because the heap grows geometrically.
type segmentList struct {
	sorted atomic.Pointer[[]*segment]
	recent atomic.Pointer[segment] // the last that find came upon; it may have been freed since
	mu     sync.Mutex              // held by writers
}

func (l *segmentList) all() []*segment {
	if sorted := l.sorted.Load(); sorted != nil {
		return *sorted
	}
	return nil
}

// find returns the segment that has an object at address, in this PE's copy or
// in pe's, with the offset there and the object's room. If there is none, s is nil.
func (l *segmentList) find(address uintptr, pe int) (s *segment, offset, room int) {
	list := l.all()
	if n := startingBy(list, address); n > 0 {
		s = list[n-1]
		if room = s.room(address - s.base); room > 0 {
			l.recent.Store(s)
			return s, int(address - s.base), room
		}
	}
	for _, s := range list {
		base := s.copies[pe].base.Load()
		if room = s.room(address - base); base != 0 && room > 0 {
			return s, int(address - base), room
		}
	}
	return nil, 0, 0
}

// startingBy is the number of segments that start at or below address.
func startingBy(list []*segment, address uintptr) int {
	return sort.Search(len(list), func(i int) bool { return list[i].base > address })
}

// add does nothing if the list has that memory already. It drops freed windows, whose memory s may now have.
func (l *segmentList) add(s *segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	list := slices.DeleteFunc(slices.Clone(l.all()), (*segment).freed)
	if n := startingBy(list, s.base); n == 0 || list[n-1].base != s.base {
		list = slices.Insert(list, n, s)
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
