package layout

import "slices"

// A piece is a flattened type map: one run of bytes, or a node of smaller pieces.
//
// Offsets within a piece count from its lowest byte, so none is negative. No
// piece inside a node is empty. Nodes are immutable, and types share them.
type piece struct {
	size int   // packed bytes
	node *node // nil for one run
}

// A node is a list if it has blocks, and otherwise count copies of each.
type node struct {
	span, runs, depth int

	each          piece
	count, stride int

	blocks []block
	// A list of short or equal runs has them again as runs of one length, unit, which one loop can take.
	unit    int
	offsets []int
}

// A block is a piece in a list. Its size is its end less the previous block's.
type block struct {
	off  int
	end  int // packed bytes of the list up to and including this block
	node *node
}

// span is the distance from p's lowest byte to just past its highest.
func (p piece) span() int {
	if p.node == nil {
		return p.size
	}
	return p.node.span
}

func (p piece) runs() int {
	if p.node == nil {
		return 1
	}
	return p.node.runs
}

func (p piece) depth() int {
	if p.node == nil {
		return 0
	}
	return p.node.depth
}

// repeat is count copies of p, each stride bytes after the one before. Count is positive.
func (p piece) repeat(c *checked, count, stride int) piece {
	size := c.mul(count, p.size)
	if count == 1 || p.size == 0 || p.node == nil && stride == p.size {
		return piece{size, p.node}
	}
	reach := c.mul(count-1, stride)
	span := c.sub(c.add(p.span(), max(reach, 0)), min(reach, 0))
	if inner := p.node; inner != nil && inner.continuesAt(stride) {
		p, count, stride = inner.each, count*inner.count, inner.stride
	}
	return piece{size, &node{
		span: span, runs: count * p.runs(), depth: p.depth() + 1,
		each: p, count: count, stride: stride,
	}}
}

// continuesAt reports whether a copy of n at that distance keeps n's own stride.
func (n *node) continuesAt(distance int) bool {
	var c checked
	return n.blocks == nil && c.mul(n.count, n.stride) == distance && !c.overflow
}

// firstOffset is where the first of count copies lies, from the lowest of them.
func firstOffset(count, stride int) int { return -min((count-1)*stride, 0) }

// list collects pieces at any offsets, and merges runs that follow one another.
type list struct {
	blocks            []block
	size, runs, depth int
	lo, hi            int
	lastHi            int
}

func (l *list) add(c *checked, off int, p piece) {
	if p.size == 0 {
		return
	}
	hi, last := c.add(off, p.span()), len(l.blocks)-1
	if last < 0 {
		l.lo, l.hi = off, hi
	}
	l.size = c.add(l.size, p.size)
	if last >= 0 && l.lastHi == off && p.node == nil && l.blocks[last].node == nil {
		l.blocks[last].end = l.size
	} else {
		l.blocks = append(l.blocks, block{off, l.size, p.node})
		l.runs += p.runs()
	}
	l.lo, l.hi, l.lastHi = min(l.lo, off), max(l.hi, hi), hi
	l.depth = max(l.depth, p.depth())
}

// finish returns the list as one piece, whose lowest byte is at l.lo.
func (l *list) finish(c *checked) piece {
	switch len(l.blocks) {
	case 0:
		return piece{}
	case 1:
		return piece{l.size, l.blocks[0].node}
	}
	if len(l.blocks) < cap(l.blocks)/2 {
		l.blocks = slices.Clone(l.blocks)
	}
	for i := range l.blocks {
		l.blocks[i].off -= l.lo
	}
	n := &node{span: c.sub(l.hi, l.lo), runs: l.runs, depth: l.depth + 1, blocks: l.blocks}
	if l.depth == 0 && !c.overflow {
		n.unit, n.offsets = cutEvenly(l.blocks)
	}
	return piece{l.size, n}
}

// cutEvenly cuts blocks, which are runs, into the longest runs of one length. It returns no offsets if those are too many.
func cutEvenly(blocks []block) (unit int, offsets []int) {
	const mostPerBlock = 8
	size := blocks[len(blocks)-1].end
	start := 0
	for _, b := range blocks {
		for length := b.end - start; length != 0 && length != unit; { // Euclid's algorithm
			unit, length = length, unit%length
		}
		start = b.end
	}
	if size/unit > mostPerBlock*len(blocks) {
		return 0, nil
	}
	offsets, start = make([]int, 0, size/unit), 0
	for _, b := range blocks {
		for off := b.off; start < b.end; off, start = off+unit, start+unit {
			offsets = append(offsets, off)
		}
	}
	return unit, offsets
}
