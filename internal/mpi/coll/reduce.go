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

func (c *cube) across(distance int) int {
	corner := c.corner ^ distance
	return c.ranks[corner+min(corner, c.pairs)]
}

// butterfly combines neighbouring ranges of members, the lower one on the left, and
// so gives every rank the same bits.
func (r *reduction) butterfly(c *circle, result, mine []byte) {
	corners := floorPower(c.size())
	pairs := c.size() - corners
	paired := c.member < 2*pairs
	if paired && c.member%2 == 1 {
		r.send(c.ranks[c.member-1], mine)
		r.settle()
		r.receive(c.ranks[c.member-1], result)
		return
	}
	if paired {
		r.absorb(c.ranks[c.member+1], result, mine, false)
		mine = result
	}
	switch q := (cube{c, corners, pairs, c.member - min(c.member/2, pairs)}); {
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
	if paired {
		r.send(c.ranks[c.member+1], result)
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
	all := blocks{mem: g.scratch.take(len(mine)), each: len(mine) / n}
	g.sign(reduceScatterCall, 0, len(mine))
	r.allreduce(all.mem, mine)
	r.store(out, all.span(g.all.member, g.all.member+1))
	return g.end()
}

// Scan combines the sends of the ranks up to this one into recv. If exclusive it
// leaves this one out, and rank 0's recv as it is.
func (g *Group) Scan(send, recv layout.Buffer, op Op, exclusive bool) error {
	g.begin()
	n, me, c := g.all.size(), g.all.member, scanCall
	if exclusive {
		if c = exscanCall; me == 0 && !send.IsInPlace() {
			send, recv = layout.InPlace(), send // rank 0 needs no recv
		}
	}
	in, out := g.operands(send, recv, 1)
	r := g.reduction(op, in)
	mine := r.load(in)
	g.sign(c, 0, len(mine))
	// After the step at distance d, partial covers the 2d ranks that end with this one, and earlier the rest of them.
	partial, theirs := g.scratch.take(len(mine)), g.scratch.take(len(mine))
	copy(partial, mine)
	var earlier []byte
	for distance := 1; distance < n; distance *= 2 {
		if me+distance < n {
			g.send(me+distance, partial)
		}
		if me < distance {
			continue
		}
		g.receive(me-distance, theirs)
		g.settle()
		r.combine(partial, partial, theirs, true)
		if exclusive && distance == 1 {
			earlier, theirs = theirs, g.scratch.take(len(mine))
		} else if exclusive {
			r.combine(earlier, earlier, theirs, true)
		}
	}
	if exclusive {
		partial = earlier
	}
	r.store(out, partial)
	return g.end()
}
