package coll

import (
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
)

// halvingFrom is the size from which an Allreduce saves more by splitting the work than its extra steps cost.
const halvingFrom = 32 << 10

// halvingSlice is how much of a large Allreduce each rank reduces at a time.
const halvingSlice = 128 << 10

// operands checks the buffers of a reduction whose input is parts times its output.
func (g *Group) operands(send, recv layout.Buffer, parts int) (in, out layout.Data) {
	if out = g.data(recv); send.IsInPlace() {
		return out, out
	}
	in = g.data(send)
	if g.checkFit(in.Bytes(), parts*out.Bytes()) && in.Bytes() > 0 && in.Type.Kind() != out.Type.Kind() {
		g.check(errs.New(errs.Type, "the send buffer holds %v and the receive buffer %v; they must hold the same",
			in.Type.Kind(), out.Type.Kind()))
	}
	return in, out
}

// checkFit wants a call's receive buffer to hold just what is sent to it.
func (g *Group) checkFit(sent, room int) bool {
	if sent == room {
		return g.err == nil
	}
	class := errs.Count
	if sent > room {
		class = errs.Truncate
	}
	return g.check(errs.New(class, "the send side amounts to %d bytes and the receive side to %d; they must be equal", sent, room))
}

// Reduce combines every rank's send into root's recv.
func (g *Group) Reduce(send, recv layout.Buffer, op Op, root int) error {
	if g.begin(); !g.checkRoot(root) {
		return g.end()
	}
	var in, out layout.Data
	if g.all.member == root {
		in, out = g.operands(send, recv, 1)
	} else {
		in = g.data(send)
	}
	r := g.reduction(op, in)
	partial := r.load(in)
	g.sign(reduceCall, root, len(partial))
	children, parent := g.tree(root, r.ordered())
	var result []byte
	if parent.rank == absent {
		result = r.room(out)
	} else if len(children) > 0 {
		result = g.scratch.take(len(partial))
	}
	for _, child := range children {
		r.absorb(child.rank, result, partial, child.before)
		partial = result
	}
	if parent.rank == absent {
		r.store(out, partial)
	} else {
		g.send(parent.rank, partial)
	}
	return g.end()
}

// absorb sets dst to the combination of mine with peer's message, once the sends under way are over.
func (r *reduction) absorb(peer int, dst, mine []byte, before bool) {
	mark, theirs := r.scratch.used, dst
	if same(dst, mine) {
		theirs = r.scratch.take(len(dst))
	}
	r.receive(peer, theirs)
	r.settle()
	r.combine(dst, mine, theirs, before)
	r.scratch.used = mark
}

// Allreduce combines every rank's send into every rank's recv.
func (g *Group) Allreduce(send, recv layout.Buffer, op Op) error {
	g.begin()
	if mine, result, kind, ok := plainOperands(send, recv); ok && kernel.Supports(op.Builtin, kind) {
		r := reduction{Group: g, op: op.Builtin, kind: kind, unit: kind.Size()}
		g.sign(allreduceCall, 0, len(mine))
		r.allreduce(result, mine)
		return g.end()
	}
	in, out := g.operands(send, recv, 1)
	r := g.reduction(op, in)
	mine, result := r.load(in), r.room(out)
	g.sign(allreduceCall, 0, len(mine))
	r.allreduce(result, mine)
	r.store(out, result)
	return g.end()
}

// plainOperands is the fast path of operands, for two dense buffers of one shape.
func plainOperands(send, recv layout.Buffer) (in, out []byte, kind kernel.Kind, ok bool) {
	if send.IsInPlace() {
		send = recv
	}
	from, fromOK := send.Dense()
	to, toOK := recv.Dense()
	if !fromOK || !toOK || from.Shape != to.Shape {
		return nil, nil, kernel.Mixed, false
	}
	in, _ = from.Contiguous()
	out, _ = to.Contiguous()
	return in, out, to.Type.Kind(), true
}

func (r *reduction) allreduce(result, mine []byte) {
	if !r.inTiers(r.ordered()) {
		r.butterfly(&r.all, result, mine)
		return
	}
	r.butterfly(&r.node, result, mine)
	if r.leaders.member != absent {
		r.butterfly(&r.leaders, result, result)
	}
	r.large = len(result) >= scatterFrom
	r.broadcast(&r.node, result)
}

// cube is a power of two of a circle's members. Its first corners stand for two members each.
type cube struct {
	*circle
	corners, pairs, corner int
}

func (g *Group) cube(c *circle) cube {
	corners := floorPower(c.size())
	pairs := c.size() - corners
	q := cube{c, corners, pairs, c.member - min(c.member/2, pairs)}
	if !c.connected {
		c.connected = true
		for distance := 1; distance < corners && !q.follows(); distance *= 2 {
			g.team.Connect(q.across(distance))
		}
	}
	return q
}

// first is the member at a corner, which may be the one after the last.
func (c *cube) first(corner int) int { return corner + min(corner, c.pairs) }

func (c *cube) across(distance int) int { return c.ranks.At(c.first(c.corner ^ distance)) }

// paired reports whether this rank shares its corner, and follows whether it leaves the work there to its mate.
func (c *cube) paired() bool  { return c.member < 2*c.pairs }
func (c *cube) follows() bool { return c.paired() && c.member%2 == 1 }
func (c *cube) mate() int     { return c.ranks.At(c.member ^ 1) }

// butterfly combines neighbouring ranges of members, the lower one on the left, and
// so gives every rank the same bits.
func (r *reduction) butterfly(c *circle, result, mine []byte) {
	q := r.cube(c)
	if q.follows() {
		r.send(q.mate(), mine)
		r.settle()
		r.receive(q.mate(), result)
		return
	}
	if q.paired() {
		r.absorb(q.mate(), result, mine, false)
		mine = result
	}
	switch corners := q.corners; {
	case corners == 1:
		copy(result, mine)
	case len(mine) >= halvingFrom:
		// In slices, which stay in the cache from their arrival to their departure. The
		// odd one is first, so that ranks whose sizes differ find that out before they part.
		slice := max(halvingSlice*corners/r.unit, 1) * r.unit
		for at, end := 0, (len(mine)-1)%slice+1; at < len(mine) && (at == 0 || r.err == nil); at, end = end, end+slice {
			r.halve(&q, 1, result[at:end], mine[at:end])
		}
	default:
		for distance := 1; distance < corners; distance *= 2 {
			r.send(q.across(distance), mine)
			r.absorb(q.across(distance), result, mine, q.corner&distance != 0)
			mine = result
		}
	}
	if q.paired() {
		r.send(q.mate(), result)
		r.settle()
	}
}

// halve is Rabenseifner's algorithm: partners reduce half of the data each, recurse
// on their halves, and swap the results. The way down has the same partners as a small
// call, and at its end either all ranks know of a failure or there is none.
func (r *reduction) halve(q *cube, distance int, result, mine []byte) {
	if distance == q.corners {
		return
	}
	peer, upper := q.across(distance), q.corner&distance != 0
	middle := len(mine) / r.unit / 2 * r.unit
	halves := func(mem []byte) (kept, given []byte) {
		if upper {
			return mem[middle:], mem[:middle]
		}
		return mem[:middle], mem[middle:]
	}
	kept, given := halves(mine)
	own, theirs := halves(result)
	r.send(peer, given)
	r.absorb(peer, own, kept, upper)
	if r.halve(q, 2*distance, own, own); r.err == nil {
		r.exchange(peer, own, theirs)
	}
}
