package backend

import (
	"cmp"
	"slices"
	"sort"
)

// run is a value that the ranks lo..hi-1 have in common.
type run[T comparable] struct {
	lo, hi int32
	width  int32 // in a message, the bytes of a run, which tell those of another call
	value  T
}

// runs is a value for each of some ranks, in the order of the ranks. Neighbours that are alike take one run.
type runs[T comparable] []run[T]

// at is the value of a rank that has one.
func (r runs[T]) at(rank int) *T {
	return &r[sort.Search(len(r)-1, func(i int) bool { return int(r[i].hi) > rank })].value
}

// first is the lowest rank whose value is wanted, or -1.
func (r runs[T]) first(wanted func(T) bool) int {
	for _, each := range r {
		if wanted(each.value) {
			return int(each.lo)
		}
	}
	return -1
}

// ranks is the number of ranks that have a value.
func (r runs[T]) ranks() (n int) {
	for _, each := range r {
		n += int(each.hi - each.lo)
	}
	return n
}

// expand is the value of each rank that has one.
func (r runs[T]) expand() []T {
	values := make([]T, 0, r.ranks())
	for _, each := range r {
		for range each.hi - each.lo {
			values = append(values, each.value)
		}
	}
	return values
}

// extend adds the ranks of next that lie beyond those of r.
func (r runs[T]) extend(next run[T]) runs[T] {
	if len(r) == 0 {
		return append(r, next)
	}
	switch last := &r[len(r)-1]; {
	case next.hi <= last.hi:
	case next.lo <= last.hi && next.value == last.value:
		last.hi = next.hi
	default:
		next.lo = max(next.lo, last.hi)
		return append(r, next)
	}
	return r
}

// union changes neither r nor other, which may have ranks in common.
func (r runs[T]) union(other runs[T]) runs[T] {
	both := slices.Concat(r, other)
	slices.SortFunc(both, func(a, b run[T]) int { return cmp.Compare(a.lo, b.lo) })
	joined := both[:0]
	for _, each := range both {
		joined = joined.extend(each)
	}
	return joined
}

// project keeps a part of each value.
func project[T, U comparable](r runs[T], part func(T) U) (parts runs[U]) {
	for _, each := range r {
		parts = parts.extend(run[U]{lo: each.lo, hi: each.hi, value: part(each.value)})
	}
	return parts
}
