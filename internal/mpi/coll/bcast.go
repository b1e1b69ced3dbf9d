package coll

import (
	"slices"

	"github.com/oriel-rma/oriel/internal/layout"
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
	case g.all.size() == 2 && g.all.localRank == root:
		g.sendData(1-root, d)
	case g.all.size() == 2:
		g.receiveData(root, d)
	case g.all.localRank == root:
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
	if g.large = len(mem) >= scatterFrom; outer.localRank != absent {
		g.broadcast(&outer, mem)
	}
	g.broadcast(&inner, mem)
}

// broadcast sends mem down c's tree. If g.large it sends each rank just a piece, and
// they gather the rest from each other, so that none sends more than twice the data.
// The root's g.large counts: the others learn it from their first message.
func (g *Group) broadcast(c *circle, mem []byte) {
	n := c.size()
	byLocalRank := *c
	byLocalRank.starts = g.all.starts
	pieces := blocks{mem: mem, each: (len(mem) + n - 1) / n}
	share := func(e edge) []byte {
		if g.large && n > 2 {
			return pieces.span(e.lo, e.hi)
		}
		return mem
	}
	var parent edge
	if g.edges, parent = byLocalRank.branch(g.edges[:0]); parent.rank != absent {
		g.receive(parent.rank, share(parent))
		g.large = g.heardLarge
	}
	for _, child := range slices.Backward(g.edges) {
		g.send(child.rank, share(child))
	}
	if g.large && n > 2 {
		g.settle() // some of what is being sent is about to be received again
		g.disseminate(&byLocalRank, &pieces, c.rootLocalRank)
	}
}

// disseminate is Bruck's allgather, in place. Before the step at distance d a local rank has
// its own blocks and those of the d-1 local ranks after it. The local rank full has all from the start.
func (g *Group) disseminate(c *circle, all *blocks, full int) {
	n := c.size()
	// A range of local ranks that wraps around takes two messages.
	each := func(first, count, peer int, move func(*Group, int, []byte)) {
		move(g, peer, all.span(c.starts[first], c.starts[min(first+count, n)]))
		if first+count > n {
			move(g, peer, all.span(c.starts[0], c.starts[first+count-n]))
		}
	}
	for distance := 1; distance < n; distance *= 2 {
		count, to, from := min(distance, n-distance), (c.localRank-distance+n)%n, (c.localRank+distance)%n
		if to != full {
			each(c.localRank, count, c.rank(to), (*Group).send)
		}
		if c.localRank != full {
			each(from, count, c.rank(from), (*Group).receive)
		}
	}
	g.settle()
}
