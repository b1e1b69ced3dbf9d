package check

import (
	"cmp"
	"slices"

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

// access is the bytes that one operation touches, in a window or in a buffer.
type access struct {
	By   call
	Mode mode
	Runs []run // in order, and apart

	id     uint64 // unique in its accessSet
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
