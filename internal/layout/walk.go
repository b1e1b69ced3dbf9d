package layout

import "sort"

// A strip is count runs of length bytes, the first at off, stride bytes apart.
// Walks yield strips, not runs, so that the innermost loop can be a tight one.
type strip struct{ off, length, count, stride int }

// walk yields the strips that hold packed bytes skip..skip+n of p, whose lowest
// byte is at base, until yield returns false. That range lies in p and is not empty.
func (p piece) walk(base, skip, n int, yield func(strip) bool) bool {
	switch inner := p.node; {
	case inner == nil:
		return yield(strip{off: base + skip, length: n, count: 1})
	case inner.blocks == nil:
		return inner.each.walkCopies(base+firstOffset(inner.count, inner.stride), inner.stride, skip, n, yield)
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
		return walkStride(p.size, base, stride, skip, n, yield)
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

// walkStride yields the rest of the first run, all whole runs at once, and the start of the last.
func walkStride(length, base, stride, skip, n int, yield func(strip) bool) bool {
	if skip > 0 {
		if !yield(strip{off: base + skip, length: length - skip, count: 1}) {
			return false
		}
		base, n = base+stride, n-(length-skip)
	}
	whole, rest := n/length, n%length
	if whole > 0 && !yield(strip{base, length, whole, stride}) {
		return false
	}
	return rest == 0 || yield(strip{off: base + whole*stride, length: rest, count: 1})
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
