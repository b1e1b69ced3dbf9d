package coll

import (
	"slices"

	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/pattern"
)

// scatterFrom is the size from which a broadcast among three or more ranks goes in pieces.
const scatterFrom = 128 << 10

// Bcast copies root's buf to every rank's.
func (g *Group) Bcast(buf layout.Buffer, root int) error {
	if g.begin(); !g.checkRoot(root) {
		return g.end()
	}
	d := g.data(buf)
	g.sign(bcastCall, root, d.Bytes())
	switch {
	case g.all.size() == 1:
	case g.all.size() == 2 && g.all.member == root:
		g.sendData(1-root, d)
	case g.all.size() == 2:
		g.receiveData(root, d)
	case g.all.member == root:
		g.broadcastFrom(root, g.packed(d))
	default:
		mem := g.room(d)
		g.broadcastFrom(root, mem)
		g.deliver(d, mem)
	}
	return g.end()
}

func (g *Group) broadcastFrom(root int, mem []byte) {
	inner, outer := g.stages(root, false)
	if g.large = len(mem) >= scatterFrom; outer.member != absent {
		g.broadcast(&outer, mem)
	}
	g.broadcast(&inner, mem)
}

// broadcast sends mem down c's tree. If g.large it sends each rank just a piece, and
// they gather the rest from each other, so that none sends more than twice the data.
// The root's g.large counts: the others learn it from their first message.
func (g *Group) broadcast(c *circle, mem []byte) {
	n := c.size()
	byMember := *c
	byMember.end = 0
	pieces := blocks{mem: mem, each: (len(mem) + n - 1) / n}
	share := func(e edge) []byte {
		if g.large && n > 2 {
			return pieces.span(e.lo, e.hi)
		}
		return mem
	}
	var parent edge
	if g.edges, parent = byMember.branch(g.edges[:0]); parent.rank != absent {
		g.receive(parent.rank, share(parent))
		g.large = g.heardLarge
	}
	for _, child := range slices.Backward(g.edges) {
		g.send(child.rank, share(child))
	}
	if g.large && n > 2 {
		g.settle() // some of what is being sent is about to be received again
		g.disseminate(&byMember, &pieces, c.rootMember)
	}
}

// disseminate is Bruck's allgather, in place. Before the step at distance d a member has
// its own blocks and those of the d-1 members after it. The member full has all from the start.
func (g *Group) disseminate(c *circle, all *blocks, full int) {
	n := c.size()
	// A range of members that wraps around takes two messages.
	each := func(first, count, peer int, move func(*Group, int, []byte)) {
		move(g, peer, all.span(c.start(first), c.start(min(first+count, n))))
		if first+count > n {
			move(g, peer, all.span(c.start(0), c.start(first+count-n)))
		}
	}
	for round := range pattern.Dissemination(c.member, n) {
		// The blocks travel against the pattern's direction, towards lower members.
		count, to, from := min(round.Distance, n-round.Distance), round.From, round.To
		if to != full {
			each(c.member, count, c.rank(to), (*Group).send)
		}
		if c.member != full {
			each(from, count, c.rank(from), (*Group).receive)
		}
	}
	g.settle()
}
