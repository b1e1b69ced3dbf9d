package coll

import (
	"math/bits"
	"slices"

	"github.com/oriel-rma/oriel/internal/layout"
)

// ReduceScatterBlock combines every rank's send, and gives each rank its block of the result.
func (g *Group) ReduceScatterBlock(send, recv layout.Buffer, op Op) error {
	g.begin()
	n := g.all.size()
	in, out := g.operands(send, recv, n)
	if send.IsInPlace() && g.checkBlocks(in) {
		out = g.data(recv.Items(0, in.Count/n))
	}
	r := g.reduction(op, out)
	mine := r.load(in)
	g.sign(reduceScatterCall, 0, len(mine))
	if all := (blocks{mem: mine, each: len(mine) / n}); g.inTiers(true) {
		r.store(out, r.scatterInTiers(all))
	} else {
		r.store(out, r.scatterByHalves(&g.all, all))
	}
	return g.end()
}

// scatterInTiers reduces each node's blocks up its tree. The leaders get the results for their nodes, and hand them down.
func (r *reduction) scatterInTiers(all blocks) (own []byte) {
	var sum []byte
	children, parent := r.nodeTree()
	if len(children) > 0 {
		sum = r.scratch.take(len(all.mem))
	}
	for _, child := range children {
		r.absorb(child.rank, sum, all.mem, child.before)
		all.mem = sum
	}
	held := blocks{each: all.each}
	if parent.rank == absent {
		held.mem = r.scatterByHalves(&r.leaders, all)
	} else {
		held.mem = r.scratch.take((parent.hi - parent.lo) * held.each)
		r.exchange(parent.rank, all.mem, held.mem)
	}
	for _, child := range slices.Backward(children) {
		r.send(child.rank, held.span(child.lo-parent.lo, child.hi-parent.lo))
	}
	return held.span(0, 1)
}

// scatterByHalves is recursive halving, and returns the blocks that this member answers for. Partners are
// first neighbours and then ever further apart, so the ranks are combined in order, as in a butterfly.
func (r *reduction) scatterByHalves(c *circle, all blocks) []byte {
	q := r.cube(c)
	ownSize := len(all.span(c.start(c.member), c.start(c.member+1)))
	if q.follows() {
		own := r.scratch.take(ownSize)
		r.exchange(q.mate(), all.mem, own)
		return own
	}
	if q.paired() {
		sum := r.scratch.take(len(all.mem))
		r.absorb(q.mate(), sum, all.mem, false)
		all.mem = sum
	}
	share := func(corner int) []byte { return all.span(c.start(q.first(corner)), c.start(q.first(corner+1))) }
	// A step parts the corners by one bit, the lowest first. In the order of their reversed bits each part is one piece.
	work := all.mem
	if q.corners > 2 {
		work = r.scratch.take(len(all.mem))[:0]
		for place := range uint(q.corners) {
			work = append(work, share(int(bits.Reverse(place)>>bits.LeadingZeros(uint(q.corners-1))))...)
		}
	}
	for distance := 1; distance < q.corners; distance *= 2 {
		middle := 0
		for corner := q.corner % distance; corner < q.corners; corner += 2 * distance {
			middle += len(share(corner))
		}
		kept, given, upper := work[:middle], work[middle:], q.corner&distance != 0
		if upper {
			kept, given = given, kept
		}
		work = r.scratch.take(len(kept))
		r.send(q.across(distance), given)
		r.absorb(q.across(distance), work, kept, upper)
	}
	if q.paired() {
		r.send(q.mate(), work[ownSize:])
	}
	return work[:ownSize]
}
