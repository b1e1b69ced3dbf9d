package group

import (
	"iter"
	"slices"
)

// List is an immutable list of distinct ranks. One whose ranks are evenly spaced, as those of
// a job, a host, a row or a column are, takes no memory for each. The zero List is empty.
type List struct {
	first, stride, size int
	listed              []int // nil if the ranks are evenly spaced
	ascending           bool  // of listed
}

// Range is the size ranks from first on.
func Range(first, size int) List { return List{first: first, stride: 1, size: size} }

// ListOf is the list of ranks. It may keep the slice.
func ListOf(ranks []int) List {
	switch len(ranks) {
	case 0:
		return List{}
	case 1:
		return Range(ranks[0], 1)
	}
	spaced := List{first: ranks[0], stride: ranks[1] - ranks[0], size: len(ranks)}
	for i, rank := range ranks {
		if rank != spaced.At(i) {
			return List{size: len(ranks), listed: ranks, ascending: slices.IsSorted(ranks)}
		}
	}
	return spaced
}

// Len is the number of ranks.
func (l *List) Len() int { return l.size }

// At is the rank at index i, which must be in the list.
func (l *List) At(i int) int {
	if l.listed != nil {
		return l.listed[i]
	}
	return l.first + i*l.stride
}

// Index is the index of rank, or -1 if the list lacks it.
func (l *List) Index(rank int) int { return l.indexOr(rank, (*List).search) }

// indexOr takes its slow path as a parameter, so that Index is inlined.
func (l *List) indexOr(rank int, slow func(*List, int) int) int {
	if i := rank - l.first; l.stride == 1 && uint(i) < uint(l.size) {
		return i
	}
	return slow(l, rank)
}

func (l *List) search(rank int) int {
	switch {
	case l.ascending:
		if i, found := slices.BinarySearch(l.listed, rank); found {
			return i
		}
	case l.stride == 0:
		return slices.Index(l.listed, rank)
	case l.stride != 1:
		if i := (rank - l.first) / l.stride; i >= 0 && i < l.size && l.At(i) == rank {
			return i
		}
	}
	return -1
}

// Indexer returns Index in a form that is fit for many calls, even if the ranks are in no order.
func (l *List) Indexer() func(rank int) int {
	if l.listed == nil || l.ascending {
		return l.Index
	}
	successors := make(map[int]int, l.size) // one more than each index, so that a stranger gets -1
	for i, rank := range l.listed {
		successors[rank] = i + 1
	}
	return func(rank int) int { return successors[rank] - 1 }
}

// All yields each index with its rank.
func (l *List) All() iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for i := 0; i < l.size && yield(i, l.At(i)); i++ {
		}
	}
}

// Slice is the ranks. The caller must not change it.
func (l *List) Slice() []int {
	if l.listed != nil || l.size == 0 {
		return l.listed
	}
	ranks := make([]int, l.size)
	for i := range ranks {
		ranks[i] = l.At(i)
	}
	return ranks
}
