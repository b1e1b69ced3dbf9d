package layout

import (
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
)

// typemap is the data and the bounds of one item, as in MPI-3.1 section 4.1.
// Constructors combine typemaps by value and then seal the result into a Type.
type typemap struct {
	piece
	lo     int // the lowest data byte, from the item's origin
	lb, ub int
	// marked bounds come from Resized or Subarray. They outrank the bounds of
	// plain data, and are never padded.
	marked bool
	kind   kernel.Kind
	align  int
	// weight is at least the bytes that describe the nodes, or else above MaxDescription.
	weight int
}

// hasBounds is false for a map with neither data nor marks, which has no place.
func (m typemap) hasBounds() bool { return m.size > 0 || m.marked }

// repeat is count copies of m, each stride bytes after the one before.
func (m typemap) repeat(c *checked, count, stride int) typemap {
	if count == 0 || !m.hasBounds() {
		return typemap{kind: m.kind}
	}
	reach := c.mul(count-1, stride)
	m.lb, m.ub = c.add(m.lb, min(reach, 0)), c.add(m.ub, max(reach, 0))
	if m.size > 0 {
		m.lo = c.add(m.lo, min(reach, 0))
		m.piece = m.piece.repeat(c, count, stride)
	}
	if count > 1 && m.node != nil {
		m.weight += maxNodeBytes
	}
	return m
}

func (m typemap) shift(c *checked, by int) typemap {
	if m.hasBounds() {
		m.lb, m.ub = c.add(m.lb, by), c.add(m.ub, by)
	}
	if m.size > 0 {
		m.lo = c.add(m.lo, by)
	}
	return m
}

func (m typemap) resize(c *checked, lb, extent int) typemap {
	m.lb, m.ub, m.marked = lb, c.add(lb, extent), true
	return m
}

// pad rounds an unmarked extent up to the alignment of the strictest element.
func (m typemap) pad(c *checked) typemap {
	if !m.marked && m.size > 0 {
		m.ub = c.add(m.ub, (m.lb-m.ub)&(m.align-1))
	}
	return m
}

// seal checks m against the limits and makes it a Type.
func (m typemap) seal(c *checked, name string) (*Type, error) {
	c.sub(m.ub, m.lb)
	c.add(m.lo, m.span())
	if c.overflow {
		return nil, errs.New(errs.Count, "the size, bounds or extent of %s overflow; each must fit an int", name)
	}
	if m.depth() > MaxDepth {
		return nil, errs.New(errs.Type, "%s nests %d deep; at most %d is allowed", name, m.depth(), MaxDepth)
	}
	t := newType(name, m)
	// The weight counts a shared node at each use, so only describing t can refuse it.
	if m.weight > MaxDescription-maxHeaderBytes {
		if t.weight = len(t.Description()); t.weight > MaxDescription {
			return nil, errs.New(errs.Count, "%s takes %d bytes to describe; at most %d are allowed",
				name, t.weight, MaxDescription)
		}
	}
	return t, nil
}

// joiner makes one typemap of blocks of items.
type joiner struct {
	checked
	list  list
	whole typemap

	// The latest block before its shift, which equal blocks after it share.
	block      typemap
	blockType  *Type
	blockCount int
}

func newJoiner(blocks int, kind kernel.Kind) *joiner {
	return &joiner{list: list{blocks: make([]block, 0, blocks)}, whole: typemap{kind: kind, weight: maxNodeBytes}}
}

// add appends count items of t, the first with its origin at displ.
func (j *joiner) add(t *Type, count, displ int) {
	if t != j.blockType || count != j.blockCount {
		j.block, j.blockType, j.blockCount = t.repeat(&j.checked, count, t.extent), t, count
		j.whole.weight += j.block.weight
	}
	m, whole := j.block.shift(&j.checked, displ), &j.whole
	whole.weight = min(whole.weight+maxBlockBytes, MaxDescription+1)

	switch {
	case !m.hasBounds() || whole.marked && !m.marked:
	case !whole.hasBounds() || m.marked && !whole.marked:
		whole.lb, whole.ub, whole.marked = m.lb, m.ub, m.marked
	default:
		whole.lb, whole.ub = min(whole.lb, m.lb), max(whole.ub, m.ub)
	}
	if m.size == 0 {
		return
	}
	if whole.size == 0 {
		whole.kind = m.kind
	} else if whole.kind != m.kind {
		whole.kind = kernel.Mixed
	}
	j.list.add(&j.checked, m.lo, m.piece)
	whole.size, whole.align = j.list.size, max(whole.align, m.align)
}

func (j *joiner) finish() typemap {
	j.whole.piece, j.whole.lo = j.list.finish(&j.checked), j.list.lo
	return j.whole
}
