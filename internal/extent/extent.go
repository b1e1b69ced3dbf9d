// Package extent hands out ranges of an abstract address space. It is
// deterministic: the same calls give the same addresses on every rank.
package extent

import "math/bits"

// Range is the addresses from Start up to End.
type Range struct{ Start, End int }

// Set is a set of free ranges, in which neighbours are always merged. The zero Set is empty.
type Set struct {
	bins           [64]*hole // by the length's highest bit
	byStart, byEnd map[int]*hole
}

type hole struct {
	Range
	prev, next *hole
}

// probes bounds the search of a bin whose holes may be too small, so that a call takes constant time.
const probes = 16

// Take removes size addresses that start at a multiple of align, a power of two.
func (s *Set) Take(size, align int) (start int, ok bool) {
	for bin := bits.Len(uint(size)); bin < len(s.bins); bin++ {
		for h, tries := s.bins[bin], 0; h != nil && tries < probes; h, tries = h.next, tries+1 {
			if start = (h.Start + align - 1) &^ (align - 1); size <= h.End-start {
				s.remove(h)
				s.insert(Range{h.Start, start})
				s.insert(Range{start + size, h.End})
				return start, true
			}
		}
	}
	return 0, false
}

// Add frees r, and returns the whole free range of which it is now a part.
func (s *Set) Add(r Range) Range {
	if before := s.byEnd[r.Start]; before != nil {
		s.remove(before)
		r.Start = before.Start
	}
	if after := s.byStart[r.End]; after != nil {
		s.remove(after)
		r.End = after.End
	}
	s.insert(r)
	return r
}

// EndingAt is the free range that ends at end, or the zero Range.
func (s *Set) EndingAt(end int) Range {
	if h := s.byEnd[end]; h != nil {
		return h.Range
	}
	return Range{}
}

func (s *Set) binOf(r Range) **hole { return &s.bins[bits.Len(uint(r.End-r.Start))] }

func (s *Set) insert(r Range) {
	if r.Start == r.End {
		return
	}
	if s.byStart == nil {
		s.byStart, s.byEnd = map[int]*hole{}, map[int]*hole{}
	}
	bin := s.binOf(r)
	h := &hole{Range: r, next: *bin}
	if h.next != nil {
		h.next.prev = h
	}
	*bin, s.byStart[r.Start], s.byEnd[r.End] = h, h, h
}

func (s *Set) remove(h *hole) {
	if h.prev != nil {
		h.prev.next = h.next
	} else {
		*s.binOf(h.Range) = h.next
	}
	if h.next != nil {
		h.next.prev = h.prev
	}
	delete(s.byStart, h.Start)
	delete(s.byEnd, h.End)
}
