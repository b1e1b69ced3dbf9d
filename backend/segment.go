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
	team    *Team // the region's, and freed with it
	region  Region
	profile *profiledRegion // around region, or nil
	ranks   []int           // by PE, if the region has the PEs in another order
	mapped  *sync.Map       // from a PE to its part, once Map has given that out
}

func addressOf(mem []byte) uintptr { return uintptr(shm.Address(mem)) }

// newSegment makes a segment without objects. The region is over the same ranks as pes.
func newSegment(r Region, pes *Team) *segment {
	r, profile := unprofiled(r)
	team := r.Team()
	mem, _ := r.Memory(team.rank) // a rank's own part is always mapped
	team.ownAddress().SetPolled()
	return &segment{
		base: addressOf(mem), mem: mem, objects: newObjectIndex(len(mem)), team: team, region: r, profile: profile,
		ranks: ranksIn(team, pes), mapped: new(sync.Map),
	}
}

// ranksIn is the rank in whole of each member of part, or nil if each has its own.
func ranksIn(whole, part *Team) []int {
	if whole == part || slices.Equal(whole.members.Slice(), part.members.Slice()) {
		return nil
	}
	rankOf, ranks := whole.members.Indexer(), make([]int, part.Size())
	for i, member := range part.members.All() {
		ranks[i] = rankOf(member)
	}
	return ranks
}

// rank is pe's in the region.
func (s *segment) rank(pe int) int {
	if s.ranks == nil {
		return pe
	}
	return s.ranks[pe]
}

// memory is pe's part, or nil where loads and stores don't reach it. From then on its addresses can be found.
func (s *segment) memory(pe int) ([]byte, error) {
	if mem, ok := s.mapped.Load(pe); ok {
		return mem.([]byte), nil
	}
	mem, err := s.region.Memory(s.rank(pe))
	if mem != nil {
		s.mapped.Store(pe, mem)
	}
	return mem, err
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
	mu     sync.Mutex // held by writers
}

func (l *segmentList) all() []*segment { return load(&l.sorted) }

// find returns the segment that has an object at address, in this PE's copy or
// in pe's, with the offset there and the object's room. If there is none, s is nil.
func (l *segmentList) find(address uintptr, pe int) (s *segment, offset, room int) {
	list := l.all()
	if n := startingBy(list, address); n > 0 {
		s = list[n-1]
		if room = s.room(address - s.base); room > 0 {
			return s, int(address - s.base), room
		}
	}
	for _, s := range list {
		if mem, ok := s.mapped.Load(pe); ok {
			offset := address - addressOf(mem.([]byte))
			if room = s.room(offset); room > 0 {
				return s, int(offset), room
			}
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
}
