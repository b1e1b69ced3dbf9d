package coll

import (
	"math/bits"
	"slices"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/pattern"
)

// circle is the ranks that run one stage of a call. They are its members, numbered 0..size-1.
type circle struct {
	ranks []int // by member
	// Member i answers for the blocks starts[i]..starts[i+1] of a buffer with one block for each rank.
	starts []int
	member int // this rank's, or absent
	// The root of a stage is member number rootMember, in place of the rank that is there otherwise.
	rootMember, root int
}

const absent = pattern.None

func (c *circle) size() int { return len(c.ranks) }

func (c *circle) rank(member int) int {
	switch member {
	case absent:
		return absent
	case c.rootMember:
		return c.root
	}
	return c.ranks[member]
}

// topology is how a team lies on nodes, between which messages are dear.
type topology struct {
	all, node, leaders circle
	nodeOf             []int // for each rank, the number of its leader among the leaders
	tiered             bool  // there are several nodes, and not all of one rank
	consecutive        bool  // each node is a range of ranks
}

func survey(team *backend.Team) topology {
	n, me := team.Size(), team.Rank()
	t := topology{nodeOf: make([]int, n), consecutive: true}
	var leaders, node []int
	members, upTo := map[int]int{}, make([]int, n+1)
	for rank := range n {
		member, known := members[team.Node(rank)]
		if !known {
			member = len(leaders)
			members[team.Node(rank)], leaders = member, append(leaders, rank)
		}
		if team.Node(rank) == team.Node(me) {
			node = append(node, rank)
		}
		t.nodeOf[rank], upTo[rank+1] = member, rank+1
		t.consecutive = t.consecutive && member == len(leaders)-1
	}
	circleOf := func(starts []int) circle {
		ranks := starts[:len(starts)-1]
		return circle{ranks: ranks, starts: starts, member: slices.Index(ranks, me), root: ranks[0]}
	}
	t.tiered = len(leaders) > 1 && len(leaders) < n
	t.all, t.leaders = circleOf(upTo), circleOf(append(leaders, n))
	t.node = circleOf(append(node, node[len(node)-1]+1))
	return t
}

// inTiers reports whether a call goes through each node and then among their
// leaders. One that needs the ranks in order can only where nodes are ranges.
func (t *topology) inTiers(ordered bool) bool { return t.tiered && (t.consecutive || !ordered) }

// stages is the circles of a call with a root, which leads its own node.
func (t *topology) stages(root int, ordered bool) (inner, outer circle) {
	if !t.inTiers(ordered) {
		inner = t.all
		inner.rootMember, inner.root = root, root
		return inner, circle{member: absent}
	}
	inner, outer = t.node, t.leaders
	if member, here := slices.BinarySearch(inner.ranks, root); here {
		inner.rootMember, inner.root = member, root
	}
	outer.rootMember, outer.root, outer.member = t.nodeOf[root], root, absent
	if inner.member == inner.rootMember {
		outer.member = t.nodeOf[t.all.member]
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
	return edge{c.rank(e.Peer), c.starts[e.Lo], c.starts[e.Hi], e.Lo < c.member}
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
