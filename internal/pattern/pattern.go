// Package pattern says who talks to whom in a collective call. It sends nothing
// itself. The n members of a call are numbered 0..n-1, and the caller maps those
// numbers to ranks. The iterators inline, so a loop over one allocates nothing.
package pattern

import "iter"

// Round is one member's part in a round of a dissemination.
type Round struct {
	Distance int // 1, 2, 4 and so on
	To, From int // the members Distance places after and before this one, wrapping around
}

// Dissemination yields the ⌈log₂ n⌉ rounds of member me. If in each round every member
// sends to To and then waits for From, then after the round at distance d a member has
// heard, at first or second hand, from the 2d-1 members before it. After the last round
// it has heard from all, so the rounds make a barrier.
func Dissemination(me, n int) iter.Seq[Round] {
	return func(yield func(Round) bool) {
		for d := 1; d < n; d *= 2 {
			if !yield(Round{d, (me + d) % n, (me - d + n) % n}) {
				return
			}
		}
	}
}

// None is the parent of a tree's root.
const None = -1

// Edge leads to a neighbour in a tree. The subtree below the edge is members Lo..Hi-1.
type Edge struct {
	Peer   int
	Lo, Hi int
}

// Tree is one member's place in a binomial tree.
//
// Aligned ranges of 1, 2, 4 and so on members merge in pairs. A range's head is the root
// if the range holds the root, and otherwise its first member. When two ranges merge,
// the head of the whole becomes the parent of the other half's head. So every subtree
// is a range of members, whatever the root, and a gather moves contiguous blocks.
type Tree struct {
	Parent Edge // at the root, Peer is None and the subtree is every member

	me, n, root int
	width       int // of the largest range that me heads
}

// Binomial returns the place of member me in the tree of n members under root.
func Binomial(me, n, root int) Tree {
	t := Tree{Parent: Edge{None, 0, n}, me: me, n: n, root: root}
	for t.width = 1; t.width < n; t.width *= 2 {
		if head := t.headed(me, 2*t.width).Peer; head != me {
			t.Parent = t.headed(me, t.width)
			t.Parent.Peer = head
			break
		}
	}
	return t
}

// headed returns the aligned range of width members around member, and its head.
func (t Tree) headed(member, width int) Edge {
	lo := member &^ (width - 1)
	e := Edge{lo, lo, min(lo+width, t.n)}
	if e.Lo <= t.root && t.root < e.Hi {
		e.Peer = t.root
	}
	return e
}

// Up yields the edges to the children in the order in which a gather or a reduction
// receives from them: the smallest subtree, which is ready soonest, comes first.
func (t Tree) Up() iter.Seq[Edge] {
	return func(yield func(Edge) bool) {
		for width := 1; width < t.width; width *= 2 {
			if e := t.headed(t.me^width, width); e.Lo < t.n && !yield(e) {
				return
			}
		}
	}
}

// Down yields the same edges in the order in which a broadcast sends along them: the
// largest subtree, which has the furthest to go, comes first.
func (t Tree) Down() iter.Seq[Edge] {
	return func(yield func(Edge) bool) {
		for width := t.width / 2; width > 0; width /= 2 {
			if e := t.headed(t.me^width, width); e.Lo < t.n && !yield(e) {
				return
			}
		}
	}
}
