package check

import (
	"slices"

	"github.com/oriel-rma/oriel/internal/kernel"
)

// summary stands for some of one origin's records in a ledger, and may cover bytes that none of them touches.
// It lies in shared memory, so it has no pointers.
type summary struct {
	summaryKey
	bounds       run    // addresses in the owner's process
	issued, done uint64 // the origin's latest ticks
	// exact says that each record touches just the bounds. Whoever reads those may then acquire the summary's clock.
	exact bool
}

// summaryKey is what the records of a summary have in common.
type summaryKey struct {
	window   uint64
	origin   int
	mode     mode
	releases bool
	kind     kernel.Kind // of atomics
	phase    int8        // their addresses modulo the kind's size, or noPhase
}

// noPhase is the phase of an atomic whose runs differ in theirs.
const noPhase = -1

// summaryOf is that of one record, in a part whose offset 0 is at base.
func summaryOf(window uint64, base int, r *record) summary {
	all := bounds(r.Runs)
	s := summary{
		summaryKey: summaryKey{window: window, origin: r.issued.Rank, mode: r.Mode, releases: r.releases},
		bounds:     run{base + all.Start, base + all.End}, issued: r.issued.Tick, done: r.done,
	}
	if r.Mode.atomic() {
		size := r.kind.Size()
		s.kind, s.phase, s.exact = r.kind, int8(s.bounds.Start%size), r.releases && all.End-all.Start == size
		if slices.ContainsFunc(r.Runs[1:], func(other run) bool { return (other.Start-all.Start)%size != 0 }) {
			s.phase = noPhase
		}
	}
	return s
}

func (s *summary) touches(bytes run) bool {
	return s.bounds.Start < bytes.End && bytes.Start < s.bounds.End
}

func (s *summary) mayConflict(other *summary) bool {
	if s.mode.atomic() && other.mode.atomic() && s.kind == other.kind && s.phase == other.phase && s.phase != noPhase {
		return false
	}
	return (s.mode.writes() || other.mode.writes()) && s.touches(other.bounds)
}

// summaries covers every record that a ledger has had for its open windows. It lies in shared memory.
type summaries struct {
	used   *int
	all    []summary
	clocks []uint64 // for each exact summary, that of its latest issue
	ranks  int
}

func (t *summaries) clockOf(i int) clock { return t.clocks[i*t.ranks:][:t.ranks] }

// mayRace reports whether the record of s, which was issued then, may race with an earlier one.
func (t *summaries) mayRace(s *summary, issued stamp) bool {
	for i := range *t.used {
		if other := &t.all[i]; other.mayConflict(s) && other.done > issued.at(other.origin) {
			return true
		}
	}
	return false
}

// maxExact is how many exact summaries have one key. Later records share one that is not exact.
const maxExact = 4

// add covers the record of s, and reports whether there was room. It does no harm to add a record twice.
func (t *summaries) add(s summary, issued stamp) bool {
	at := t.placeFor(&s)
	if at == len(t.all) {
		return false
	}
	into := &t.all[at]
	if at == *t.used {
		*into = summary{summaryKey: s.summaryKey, bounds: s.bounds, exact: s.exact}
		*t.used++
	}
	if into.exact && s.issued > into.issued {
		issued.copyTo(t.clockOf(at))
	}
	into.bounds = run{min(into.bounds.Start, s.bounds.Start), max(into.bounds.End, s.bounds.End)}
	into.issued, into.done = max(into.issued, s.issued), max(into.done, s.done)
	return true
}

// placeFor is the index of the summary that is to cover s, which may be the first unused one. If s can't stay exact, it changes that.
func (t *summaries) placeFor(s *summary) int {
	inexact, exact := *t.used, 0
	for i := range *t.used {
		switch other := &t.all[i]; {
		case other.summaryKey != s.summaryKey:
		case !other.exact:
			inexact = i
		case s.exact && other.bounds == s.bounds:
			return i
		default:
			exact++
		}
	}
	if s.exact = s.exact && exact < maxExact && *t.used < len(t.all)/2; s.exact {
		return *t.used
	}
	return inexact
}

// read joins to learnt what a rank, whose clock is now, learns by an atomic read of these addresses. It fails if only the ledger can tell.
func (t *summaries) read(bytes run, now stamp, learnt clock) (_ clock, ok bool) {
	for i := range *t.used {
		switch s := &t.all[i]; {
		case !s.releases || !s.touches(bytes) || s.origin == now.Rank || s.issued <= now.at(s.origin):
		case s.exact:
			learnt = learnt.join(slices.Clone(t.clockOf(i)))
		default:
			return nil, false
		}
	}
	return learnt, true
}

// drop forgets a window.
func (t *summaries) drop(window uint64) {
	for i := *t.used - 1; i >= 0; i-- {
		if t.all[i].window == window {
			*t.used--
			t.all[i] = t.all[*t.used]
			copy(t.clockOf(i), t.clockOf(*t.used))
		}
	}
}
