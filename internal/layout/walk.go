package layout

import "sort"

// A strip is count runs of length bytes, the first at off, stride bytes apart; or, if it has
// offsets, one at each of them from off. Walks yield strips, not runs, so that the innermost loop can be a tight one.
type strip struct {
	off, length, count, stride int
	offsets                    []int
}

func (s *strip) isOneRun() bool { return s.count == 1 && s.offsets == nil }

// runAt is where the ith run of s starts.
func (s *strip) runAt(i int) int {
	if s.offsets != nil {
		return s.off + s.offsets[i]
	}
	return s.off + i*s.stride
}

// walk yields packed bytes skip..skip+n of s: the rest of one run, all whole runs at once, and the start of the last.
func (s strip) walk(skip, n int, yield func(strip) bool) bool {
	first := 0
	if skip > 0 {
		first, skip = skip/s.length, skip%s.length
	}
	if skip > 0 {
		part := min(n, s.length-skip)
		if !yield(strip{off: s.runAt(first) + skip, length: part, count: 1}) {
			return false
		}
		first, n = first+1, n-part
	}
	whole, rest := s, n%s.length
	if whole.count = n / s.length; s.offsets != nil {
		whole.offsets = s.offsets[first:][:whole.count]
	} else {
		whole.off += first * s.stride
	}
	if whole.count > 0 && !yield(whole) {
		return false
	}
	return rest == 0 || yield(strip{off: s.runAt(first + whole.count), length: rest, count: 1})
}

// walk yields the strips that hold packed bytes skip..skip+n of p, whose lowest
// byte is at base, until yield returns false. That range lies in p and is not empty.
func (p piece) walk(base, skip, n int, yield func(strip) bool) bool {
	switch inner := p.node; {
	case inner == nil:
		return yield(strip{off: base + skip, length: n, count: 1})
	case inner.blocks == nil:
		return inner.each.walkCopies(base+firstOffset(inner.count, inner.stride), inner.stride, skip, n, yield)
	case inner.offsets != nil:
		return strip{off: base, length: inner.unit, offsets: inner.offsets}.walk(skip, n, yield)
	default:
		return walkBlocks(inner.blocks, base, skip, n, yield)
	}
}

// walkCopies walks copies of p that lie stride bytes apart, the first at base.
func (p piece) walkCopies(base, stride, skip, n int, yield func(strip) bool) bool {
	if skip >= p.size {
		base, skip = base+skip/p.size*stride, skip%p.size
	}
	if p.node == nil && skip+n > p.size {
		return strip{off: base, length: p.size, stride: stride}.walk(skip, n, yield)
	}
	for ; n > 0; base, skip = base+stride, 0 {
		part := min(n, p.size-skip)
		if !p.walk(base, skip, part, yield) {
			return false
		}
		n -= part
	}
	return true
}

func walkBlocks(blocks []block, base, skip, n int, yield func(strip) bool) bool {
	start := 0
	if skip >= blocks[0].end {
		first := sort.Search(len(blocks), func(i int) bool { return blocks[i].end > skip })
		start, blocks = blocks[first-1].end, blocks[first:]
	}
	for i, stop := 0, skip+n; skip < stop; i++ {
		b := &blocks[i]
		part := min(b.end, stop) - skip
		var more bool
		if b.node == nil { // The usual block, spared a call.
			more = yield(strip{off: base + b.off + skip - start, length: part, count: 1})
		} else {
			more = piece{b.end - start, b.node}.walk(base+b.off, skip-start, part, yield)
		}
		if !more {
			return false
		}
		start, skip = b.end, b.end
	}
	return true
}
