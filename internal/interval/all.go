package interval

import "iter"

// All yields the entries that cover some of start..end, in the order of their starts.
func (t *Tree[T]) All(start, end int) iter.Seq[*Entry[T]] {
	return func(yield func(*Entry[T]) bool) { t.visit(start, end, yield) }
}

func (t *Tree[T]) visit(start, end int, yield func(*Entry[T]) bool) (more bool) {
	for ; t != nil && t.reach > start; t = t.right {
		if !t.left.visit(start, end, yield) {
			return false
		}
		if t.Start >= end {
			break
		}
		if start < t.End && !yield(&t.Entry) {
			return false
		}
	}
	return true
}
