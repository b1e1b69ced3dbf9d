// Package interval is an interval tree that is never changed in place, so that
// readers need no lock. Each call takes time logarithmic in the tree's size.
package interval

import "cmp"

// Entry is a value that covers the numbers from Start up to End. ID tells apart entries that start together.
type Entry[T any] struct {
	Start, End int
	ID         uint64
	Value      T
}

func (e *Entry[T]) compare(other *Entry[T]) int {
	return cmp.Or(cmp.Compare(e.Start, other.Start), cmp.Compare(e.ID, other.ID))
}

// priority is a hash, which keeps the tree balanced whatever the order of its entries.
func (e *Entry[T]) priority() uint64 {
	x := (uint64(e.Start) ^ e.ID<<32) * 0x9e3779b97f4a7c15
	return (x ^ x>>29) * 0xbf58476d1ce4e5b9
}

// Tree is a treap: a search tree by start, and a heap by priority. The nil Tree is empty.
type Tree[T any] struct {
	Entry[T]
	reach       int // the furthest end in this subtree
	left, right *Tree[T]
}

func newTree[T any](e Entry[T], left, right *Tree[T]) *Tree[T] {
	t := &Tree[T]{e, e.End, left, right}
	if left != nil {
		t.reach = max(t.reach, left.reach)
	}
	if right != nil {
		t.reach = max(t.reach, right.reach)
	}
	return t
}

// Overlapping returns an entry that covers some of start..end, or nil. It goes left whenever an entry
// there ends after start: if that entry misses the range, it starts too late, and so do all to the right.
func (t *Tree[T]) Overlapping(start, end int) *Entry[T] {
	for t != nil {
		switch {
		case start < t.End && t.Start < end:
			return &t.Entry
		case t.left != nil && t.left.reach > start:
			t = t.left
		default:
			t = t.right
		}
	}
	return nil
}

// With returns t and e.
func (t *Tree[T]) With(e Entry[T]) *Tree[T] {
	switch {
	case t == nil || e.priority() > t.priority():
		below, above := t.split(&e)
		return newTree(e, below, above)
	case e.compare(&t.Entry) < 0:
		return newTree(t.Entry, t.left.With(e), t.right)
	}
	return newTree(t.Entry, t.left, t.right.With(e))
}

// Without returns t without the entry of that start and ID, if it has one.
func (t *Tree[T]) Without(start int, id uint64) *Tree[T] {
	if t == nil {
		return nil
	}
	switch gone := (Entry[T]{Start: start, ID: id}); gone.compare(&t.Entry) {
	case -1:
		return newTree(t.Entry, t.left.Without(start, id), t.right)
	case 1:
		return newTree(t.Entry, t.left, t.right.Without(start, id))
	}
	return merge(t.left, t.right)
}

func (t *Tree[T]) split(at *Entry[T]) (below, rest *Tree[T]) {
	switch {
	case t == nil:
		return nil, nil
	case t.compare(at) < 0:
		below, rest = t.right.split(at)
		return newTree(t.Entry, t.left, below), rest
	}
	below, rest = t.left.split(at)
	return below, newTree(t.Entry, rest, t.right)
}

func merge[T any](below, above *Tree[T]) *Tree[T] {
	switch {
	case below == nil || above == nil:
		return cmp.Or(below, above)
	case below.priority() > above.priority():
		return newTree(below.Entry, below.left, merge(below.right, above))
	}
	return newTree(above.Entry, merge(below, above.left), above.right)
}
