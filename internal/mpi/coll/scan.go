package coll

import "github.com/oriel-rma/oriel/internal/layout"

// Scan combines the sends of the ranks up to this one into recv. If exclusive it
// leaves this one out, and rank 0's recv as it is.
func (g *Group) Scan(send, recv layout.Buffer, op Op, exclusive bool) error {
	g.begin()
	c := scanCall
	if exclusive {
		if c = exscanCall; g.all.member == 0 && !send.IsInPlace() {
			send, recv = layout.InPlace(), send // rank 0 needs no recv
		}
	}
	in, out := g.operands(send, recv, 1)
	r := g.reduction(op, in)
	mine := r.load(in)
	g.sign(c, 0, len(mine))
	if g.inTiers(true) {
		r.store(out, r.scanInTiers(mine, exclusive))
	} else {
		_, result := r.scan(&g.all, mine, exclusive)
		r.store(out, result)
	}
	return g.end()
}

// scanInTiers scans each node, then the nodes' totals among their leaders, and then adds to
// each rank's result what comes before its node.
func (r *reduction) scanInTiers(mine []byte, exclusive bool) []byte {
	total, result := r.scan(&r.node, mine, exclusive)
	switch last := r.node.size() - 1; {
	case last == 0:
	case r.node.member == last:
		r.send(r.node.rank(0), total)
	case r.Leads():
		total = r.scratch.take(len(mine))
		r.receive(r.node.rank(last), total)
	}
	before := r.scratch.take(len(mine))
	if r.Leads() {
		_, before = r.scan(&r.leaders, total, true)
	}
	if r.Here == 0 {
		return result
	}
	r.large = len(before) >= scatterFrom
	r.broadcast(&r.node, before)
	if r.settle(); exclusive && r.Leads() {
		return before
	}
	r.combine(result, result, before, true)
	return result
}

// scan is recursive doubling. It returns the combination of c's members up to this one, and then
// the same again or, if exclusive, that of those before this one, which is nil for the first.
func (r *reduction) scan(c *circle, mine []byte, exclusive bool) (partial, result []byte) {
	// After the step at distance d, partial covers the 2d members that end with this one, and earlier the rest of them.
	partial, theirs := r.scratch.take(len(mine)), r.scratch.take(len(mine))
	copy(partial, mine)
	var earlier []byte
	for me, distance := c.member, 1; distance < c.size(); distance *= 2 {
		if me+distance < c.size() {
			r.send(c.rank(me+distance), partial)
		}
		if me < distance {
			continue
		}
		r.receive(c.rank(me-distance), theirs)
		r.settle()
		r.combine(partial, partial, theirs, true)
		if exclusive && distance == 1 {
			earlier, theirs = theirs, r.scratch.take(len(mine))
		} else if exclusive {
			r.combine(earlier, earlier, theirs, true)
		}
	}
	if exclusive {
		return partial, earlier
	}
	return partial, partial
}
