package check

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/oriel-rma/oriel/internal/layout"
)

// mode is how an access treats its bytes.
type mode uint8

const (
	read mode = iota
	write
	atomicRead
	atomicWrite
	modes
)

func (m mode) writes() bool { return m == write || m == atomicWrite }
func (m mode) atomic() bool { return m == atomicRead || m == atomicWrite }

func (m mode) conflictsWith(other mode) bool {
	return (m.writes() || other.writes()) && (!m.atomic() || !other.atomic())
}

// run is the bytes from Start up to End.
type run struct{ Start, End int }

// access is the bytes that one operation touches, in a window or in a buffer.
type access struct {
	By   call
	Mode mode
	Runs []run // in order, and apart

	id     uint64 // unique in its ledger
	shared bool   // it is the result of several accumulates
}

// runsOf is the memory of the first n packed bytes of a shape whose lowest byte is at base.
func runsOf(base int, shape layout.Shape, n int) []run {
	var runs []run
	shape.Runs(0, n, func(offset, length int) bool {
		runs = append(runs, run{base + offset, base + offset + length})
		return true
	})
	slices.SortFunc(runs, func(a, b run) int { return cmp.Compare(a.Start, b.Start) })
	merged := runs[:0]
	for _, r := range runs {
		if last := len(merged) - 1; last >= 0 && r.Start <= merged[last].End {
			merged[last].End = max(merged[last].End, r.End)
		} else {
			merged = append(merged, r)
		}
	}
	return merged
}

// ledger is a set of accesses, with an interval tree for each mode. Each method
// takes logarithmic time for each run. The zero ledger is empty.
type ledger [modes]*node

// conflict returns an access that conflicts with a, and bytes that both touch, or nil.
func (l *ledger) conflict(a *access) (*access, run) {
	for m := range modes {
		if m.conflictsWith(a.Mode) {
			if other, both := l.overlap(m, a); other != nil {
				return other, both
			}
		}
	}
	return nil, run{}
}

// overlap is conflict for the accesses of one mode, whatever that of a.
func (l *ledger) overlap(m mode, a *access) (*access, run) {
	for _, r := range a.Runs {
		if n := l[m].find(r); n != nil {
			return n.owner, run{max(r.Start, n.Start), min(r.End, n.End)}
		}
	}
	return nil, run{}
}

func (l *ledger) add(a *access) {
	for _, r := range a.Runs {
		n := &node{run: r, owner: a, reach: r.End, priority: rand.Uint32()}
		below, above := l[a.Mode].split(n)
		l[a.Mode] = merge(merge(below, n), above)
	}
}

func (l *ledger) remove(a *access) {
	for _, r := range a.Runs {
		l[a.Mode] = l[a.Mode].without(&node{run: r, owner: a})
	}
}

// node is a treap of runs in the order of their starts, in which reach is the furthest end at or below a node.
type node struct {
	run
	owner       *access
	reach       int
	priority    uint32
	left, right *node
}

func (n *node) compare(other *node) int {
	if n.Start != other.Start {
		return cmp.Compare(n.Start, other.Start)
	}
	return cmp.Compare(n.owner.id, other.owner.id)
}

// find goes left whenever a run there ends after r starts: if that one misses r, it starts too late, and so do all to the right.
func (n *node) find(r run) *node {
	for n != nil && (n.End <= r.Start || r.End <= n.Start) {
		if n.left != nil && n.left.reach > r.Start {
			n = n.left
		} else {
			n = n.right
		}
	}
	return n
}

func (n *node) withChildren(left, right *node) *node {
	n.left, n.right, n.reach = left, right, n.End
	if left != nil {
		n.reach = max(n.reach, left.reach)
	}
	if right != nil {
		n.reach = max(n.reach, right.reach)
	}
	return n
}

func (n *node) split(at *node) (below, rest *node) {
	switch {
	case n == nil:
		return nil, nil
	case n.compare(at) < 0:
		below, rest = n.right.split(at)
		return n.withChildren(n.left, below), rest
	}
	below, rest = n.left.split(at)
	return below, n.withChildren(rest, n.right)
}

func merge(below, above *node) *node {
	switch {
	case below == nil || above == nil:
		return cmp.Or(below, above)
	case below.priority > above.priority:
		return below.withChildren(below.left, merge(below.right, above))
	}
	return above.withChildren(merge(below, above.left), above.right)
}

func (n *node) without(gone *node) *node {
	if n == nil {
		return nil
	}
	switch gone.compare(n) {
	case -1:
		return n.withChildren(n.left.without(gone), n.right)
	case 1:
		return n.withChildren(n.left, n.right.without(gone))
	}
	return merge(n.left, n.right)
}
