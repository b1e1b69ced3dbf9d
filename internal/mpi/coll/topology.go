package coll

import (
	"math/bits"
	"slices"

	"github.com/oriel-rma/oriel/backend"
)

// circle is the ranks that run one stage of a call. They have local ranks 0..size-1.
type circle struct {
	ranks []int // by local rank
	// LocalRank i answers for the blocks starts[i]..starts[i+1] of a buffer with one block for each rank.
	starts    []int
	localRank int // this rank's, or absent
	// The root of a stage sits at rootLocalRank, in place of the rank that is there otherwise.
	rootLocalRank, root int
}

const absent = -1

func (c *circle) size() int { return len(c.ranks) }

func (c *circle) rank(localRank int) int {
	if localRank == c.rootLocalRank {
		return c.root
	}
	return c.ranks[localRank]
}

// topology is how a team lies on nodes, between which messages are dear.
type topology struct {
	all, node, leaders circle
	nodeOf             []int // each rank's leader's local rank
	tiered             bool  // there are several nodes, and not all of one rank
	consecutive        bool  // each node is a range of ranks
}

func survey(team *backend.Team) topology {
	n, me := team.Size(), team.Rank()
	t := topology{nodeOf: make([]int, n), consecutive: true}
	var leaders, node []int
	localRanks, upTo := map[int]int{}, make([]int, n+1)
	for rank := range n {
		localRank, known := localRanks[team.Node(rank)]
		if !known {
			localRank = len(leaders)
			localRanks[team.Node(rank)], leaders = localRank, append(leaders, rank)
		}
		if team.Node(rank) == team.Node(me) {
			node = append(node, rank)
		}
		t.nodeOf[rank], upTo[rank+1] = localRank, rank+1
		t.consecutive = t.consecutive && localRank == len(leaders)-1
	}
	circleOf := func(starts []int) circle {
		ranks := starts[:len(starts)-1]
		return circle{ranks: ranks, starts: starts, localRank: slices.Index(ranks, me), root: ranks[0]}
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
		inner.rootLocalRank, inner.root = root, root
		return inner, circle{localRank: absent}
	}
	inner, outer = t.node, t.leaders
	if localRank, here := slices.BinarySearch(inner.ranks, root); here {
		inner.rootLocalRank, inner.root = localRank, root
	}
	outer.rootLocalRank, outer.root, outer.localRank = t.nodeOf[root], root, absent
	if inner.localRank == inner.rootLocalRank {
		outer.localRank = t.nodeOf[t.all.localRank]
	}
	return inner, outer
}

// edge leads to a rank of a tree. The subtree below the edge answers for blocks lo..hi.
type edge struct {
	rank   int
	lo, hi int
	before bool // its local ranks come before this rank's
}

// branch appends this rank's children in c's binomial tree, smallest first, and
// returns the edge to its parent, whose rank is absent at the root.
//
// Ranges of local ranks merge in pairs. Each is headed by the root if it holds the root,
// and otherwise by its first local rank. So every subtree is a range, whatever the root.
func (c *circle) branch(children []edge) ([]edge, edge) {
	n := c.size()
	head := func(lo, width int) int {
		if lo <= c.rootLocalRank && c.rootLocalRank < lo+width {
			return c.rootLocalRank
		}
		return lo
	}
	for width := 1; width < n; width *= 2 {
		own := c.localRank &^ (width - 1)
		other := own ^ width
		if top := head(min(own, other), 2*width); top != c.localRank {
			return children, edge{rank: c.rank(top), lo: c.starts[own], hi: c.starts[min(own+width, n)]}
		}
		if other < n {
			children = append(children, edge{c.rank(head(other, width)), c.starts[other], c.starts[min(other+width, n)], other < own})
		}
	}
	return children, edge{rank: absent, lo: c.starts[0], hi: c.starts[n]}
}

// tree is this rank's place in one tree over both stages.
func (g *Group) tree(root int, ordered bool) (children []edge, parent edge) {
	inner, outer := g.stages(root, ordered)
	g.edges, parent = inner.branch(g.edges[:0])
	if outer.localRank != absent {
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
