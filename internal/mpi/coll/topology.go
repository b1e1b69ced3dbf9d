package coll

import (
	"math/bits"

	"github.com/oriel-rma/oriel/internal/group"
	"github.com/oriel-rma/oriel/internal/pattern"
)

// circle is the ranks that run one stage of a call. They are its members, numbered 0..size-1.
type circle struct {
	ranks  group.List // by member
	member int        // this rank's, or absent
	// The root of a stage is member number rootMember, in place of the rank that is there otherwise.
	rootMember, root int
	// Of a buffer with one block for each rank, a member answers for those from its own rank to the next
	// member's, and the last for those up to end. If end is 0, the buffer has one block for each member.
	end int

	connected bool // the streams of its butterfly have been asked for
}

const absent = pattern.None

func newCircle(ranks group.List, me, end int) circle {
	return circle{ranks: ranks, member: ranks.Index(me), root: ranks.At(0), end: end}
}

func (c *circle) size() int { return c.ranks.Len() }

func (c *circle) rank(member int) int {
	switch member {
	case absent:
		return absent
	case c.rootMember:
		return c.root
	}
	return c.ranks.At(member)
}

// start is the first block of a member, which may be the one after the last.
func (c *circle) start(member int) int {
	switch {
	case c.end == 0:
		return member
	case member == c.size():
		return c.end
	}
	return c.ranks.At(member)
}

// topology is how a team lies on nodes, between which messages are dear.
type topology struct {
	*pattern.Topology
	all, node, leaders circle
	tiered             bool // there are several nodes, and not all of one rank
}

func survey(t *pattern.Topology, me, n int) topology {
	return topology{
		Topology: t, tiered: !t.OneNode() && t.Leaders.Len() < n,
		all:     newCircle(group.Range(0, n), me, n),
		node:    newCircle(t.Node, me, t.Node.At(t.Node.Len()-1)+1),
		leaders: newCircle(t.Leaders, me, n),
	}
}

// inTiers reports whether a call goes through each node and then among their
// leaders. One that needs the ranks in order can only where nodes are ranges.
func (t *topology) inTiers(ordered bool) bool { return t.tiered && (t.Consecutive || !ordered) }

// directUpTo is the most ranks for which passing blocks on saves next to no messages.
// On one node, where messages are cheap, a call with blocks of any size goes directly among twice as many.
const directUpTo = 4

// few reports whether every block of a call with counts goes straight to its rank.
func (t *topology) few() bool {
	return t.all.size() <= directUpTo || t.OneNode() && t.all.size() <= 2*directUpTo
}

// stages is the circles of a call with a root, which leads its own node.
func (t *topology) stages(root int, ordered bool) (inner, outer circle) {
	if !t.inTiers(ordered) {
		inner = t.all
		inner.rootMember, inner.root = root, root
		return inner, circle{member: absent}
	}
	inner, outer = t.node, t.leaders
	if member := inner.ranks.Index(root); member != absent {
		inner.rootMember, inner.root = member, root
	}
	outer.rootMember, outer.root, outer.member = t.NodeOf(root), root, absent
	if inner.member == inner.rootMember {
		outer.member = t.Here
	}
	return inner, outer
}

// edge leads to a rank of a tree. The subtree below the edge answers for blocks lo..hi.
type edge struct {
	rank   int
	lo, hi int
	before bool // its members come before this rank's
}

// branch appends this rank's children in c's binomial tree, smallest first, and
// returns the edge to its parent, whose rank is absent at the root.
func (c *circle) branch(children []edge) ([]edge, edge) {
	tree := pattern.Binomial(c.member, c.size(), c.rootMember)
	for child := range tree.Up() {
		children = append(children, c.edge(child))
	}
	return children, c.edge(tree.Parent)
}

func (c *circle) edge(e pattern.Edge) edge {
	return edge{c.rank(e.Peer), c.start(e.Lo), c.start(e.Hi), e.Lo < c.member}
}

// nodeTree is this rank's place in the tree of its node, under the leader.
func (g *Group) nodeTree() (children []edge, parent edge) {
	g.edges, parent = g.node.branch(g.edges[:0])
	return g.edges, parent
}

// tree is this rank's place in one tree over both stages.
func (g *Group) tree(root int, ordered bool) (children []edge, parent edge) {
	inner, outer := g.stages(root, ordered)
	g.edges, parent = inner.branch(g.edges[:0])
	if outer.member != absent {
		g.edges, parent = outer.branch(g.edges)
	}
	return g.edges, parent
}

// floorPower is the largest power of two that is at most n.
func floorPower(n int) int { return 1 << (bits.Len(uint(n)) - 1) } // n is positive.

// blocks cuts memory into one block for each rank.
type blocks struct {
	mem     []byte
	each    int   // the bytes of every block; the last may be shorter
	offsets []int // or else where each starts
}

func (b *blocks) span(lo, hi int) []byte {
	if b.offsets != nil {
		return b.mem[b.offsets[lo]:b.offsets[hi]]
	}
	return b.mem[min(lo*b.each, len(b.mem)):min(hi*b.each, len(b.mem))]
}
