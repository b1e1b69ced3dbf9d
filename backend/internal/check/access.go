package check

import (
	"cmp"
	"iter"
	"slices"
	"sort"

	"github.com/oriel-rma/oriel/internal/interval"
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

func (r run) overlaps(other run) bool { return r.Start < other.End && other.Start < r.End }

// access is the bytes that one operation touches, in a window or in a buffer.
type access struct {
	By   call
	Mode mode
	Runs []run // in order, and apart

	id        uint64 // unique in its accessSet
	shared    bool   // it is the result of several accumulates
	contested bool   // it is a buffer that two operations own, which has been reported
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

func bounds(runs []run) run { return run{runs[0].Start, runs[len(runs)-1].End} }

func appendShifted(moved, runs []run, by int) []run {
	moved = slices.Grow(moved, len(runs))
	for _, r := range runs {
		moved = append(moved, run{r.Start + by, r.End + by})
	}
	return moved
}

// overlaps yields each run of a with each of b that shares a byte with it.
func overlaps(a, b []run) iter.Seq2[run, run] {
	return func(yield func(run, run) bool) {
		for len(a) > 0 && len(b) > 0 {
			switch {
			case a[0].End <= b[0].Start:
				a = endingAfter(a, b[0].Start)
			case b[0].End <= a[0].Start:
				b = endingAfter(b, a[0].Start)
			case !yield(a[0], b[0]):
				return
			case a[0].End <= b[0].End:
				a = a[1:]
			default:
				b = b[1:]
			}
		}
	}
}

// endingAfter drops the runs that end by offset, of which the first is one.
func endingAfter(runs []run, offset int) []run {
	if len(runs) == 1 || runs[1].End > offset { // runs that interleave need no search
		return runs[1:]
	}
	return runs[sort.Search(len(runs), func(i int) bool { return runs[i].End > offset }):]
}

func overlap(a, b []run) bool {
	for range overlaps(a, b) {
		return true
	}
	return false
}

// accessSet has an interval tree for each mode. Each method
// takes logarithmic time for each run. The zero accessSet is empty.
type accessSet [modes]*interval.Tree[*access]

// conflict returns an access that conflicts with a, and bytes that both touch, or nil.
func (l *accessSet) conflict(a *access) (*access, run) {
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
func (l *accessSet) overlap(m mode, a *access) (*access, run) {
	for _, r := range a.Runs {
		if n := l[m].Overlapping(r.Start, r.End); n != nil {
			return n.Value, run{max(r.Start, n.Start), min(r.End, n.End)}
		}
	}
	return nil, run{}
}

func (l *accessSet) add(a *access) {
	for _, r := range a.Runs {
		l[a.Mode] = l[a.Mode].With(interval.Entry[*access]{Start: r.Start, End: r.End, ID: a.id, Value: a})
	}
}

func (l *accessSet) remove(a *access) {
	for _, r := range a.Runs {
		l[a.Mode] = l[a.Mode].Without(r.Start, a.id)
	}
}
