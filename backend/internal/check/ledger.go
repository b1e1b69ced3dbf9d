package check

import (
	"fmt"
	"slices"

	"github.com/oriel-rma/oriel/internal/kernel"
)

// Every operation gives its target a record, and its completion can't be known anywhere before that has arrived.
// Two operations are ordered if the clock at which one was issued covers the tick at which the other was complete.
// So each race is found when the second record comes, whichever operation the engine happened to apply first.
//
// A put or a get is complete when the checker lets it go. An atomic is applied at once, and so is complete at its issue.

// record is what an operation tells its target.
type record struct {
	access
	kind   kernel.Kind // of an atomic's elements
	issued stamp
	done   uint64 // the origin's tick at completion
	port   uint64 // a port compares its own operations
	active bool   // the call that ends its epoch compares it with the others there
	// releases says that whoever sees its value follows its issue. A compare-and-swap does so before it is known to write.
	releases bool
}

// entry is a record in a ledger, which may lie in shared memory. It goes by address, because windows may overlap.
//
// It stands for all records with its source, its extent and its runs. Whatever races with an earlier one of those, and
// arrives after the last, races with the last too. So a loop of polls or updates takes one entry.
type entry struct {
	// A search reads the first cache line, which later records leave alone. So it seldom waits for another core.
	extent
	next     link // the one before it in its bucket
	window   uint64
	id       uint64
	seen     uint64 // the owner's first tick after a wait there saw the value, or 0
	maker    int32  // the origin of its first record
	firstRun int32  // in the ledger's runs, if it has more than one

	source
	issued, done uint64 // the origin's ticks
	known        clock  // nil in shared memory; elsewhere it is mostly the origin's own, so many entries share one
	rank         int32  // the origin's in the window
	active       bool
	takenOver    bool // it stands for the records of other origins too
}

func (e *entry) isFrom(s source) bool { return e.maker == s.origin && e.source == s }

// extent is what an entry does to memory.
type extent struct {
	bounds   run
	runs     int32 // 0 if the entry is vacant
	mode     mode
	kind     kernel.Kind
	releases bool
}

// source is where an entry comes from.
type source struct {
	port   uint64
	origin int32 // in the job
	site   int32
}

// rival is an earlier operation that races with a record.
type rival struct {
	by    call
	mode  mode
	kind  kernel.Kind
	bytes run // offsets that both touch
}

// enter adds a record for a part. It returns the entry that now stands for that, and a rival if there is any.
func (l *ledger) enter(to *part, r *record) (_ *entry, found *rival) {
	var one [1]run
	runs := appendShifted(one[:0], r.Runs, to.base)
	kept := runs[:min(len(runs), maxRuns)]
	what, from := extent{bounds(kept), int32(len(kept)), r.Mode, r.kind, r.releases}, l.sourceOf(to, r)
	var same link
	for _, at := range l.overlapping(bounds(runs), new(few)) {
		if e := l.entry(at); e.extent == what && e.isFrom(from) && slices.Equal(l.runsOf(e), kept) {
			same = at
		} else if found == nil && e.mayConflict(what) && l.mayRace(at, e, to, r) {
			found = l.rivalIn(e, to, r, runs)
		}
	}
	at := l.renew(same)
	e := l.entry(at)
	if same == none {
		l.keepRuns(e, kept)
		l.file(at, what)
	}
	e.standFor(to, r, from)
	if l.raiseKnown(at, r.issued.Known); len(kept) < len(runs) {
		l.forgetClock(at)
	}
	return e, found
}

// enterElement is enter for an operation by value, which is so short that a second search would show. Unless by is nil, it is also read.
//
// The origin of an atomic that releases and reads follows the earlier ones on its element, and whatever races with one of those races with it too.
// So it takes over their entry, and a counter that all ranks update has only one. If the atomic has had a record
// ahead of this one, a rank may know its tick but none that came since, so it takes over only what it had read then.
func (l *ledger) enterElement(to *part, r *record, by *reader, again bool) (found *rival) {
	bytes := run{to.base + r.Runs[0].Start, to.base + r.Runs[0].End}
	what, from, takesOver := extent{bytes, 1, r.Mode, r.kind, r.releases}, l.sourceOf(to, r), by != nil && r.releases
	same, written := none, r.releases
	for _, at := range l.overlapping(bytes, new(few)) {
		e := l.entry(at)
		if e.extent == what && (e.isFrom(from) || takesOver && same == none && e.window == to.window && (!again || e.issued <= by.now.at(int(e.origin)))) {
			same = at
		} else if found == nil && e.mayConflict(what) && l.mayRace(at, e, to, r) {
			found = l.rivalIn(e, to, r, []run{bytes})
		}
		if by != nil && e.releases {
			written = l.readEntry(at, e, bytes, by) || written
		}
	}
	if by != nil {
		l.endRead(by, written)
	}
	at := l.renew(same)
	if same == none {
		l.file(at, what)
	}
	switch l.entry(at).standFor(to, r, from); {
	case !takesOver:
		l.raiseKnown(at, r.issued.Known)
	case by.learnt == nil: // it has read the entry, so its own clock has the tick of the origin before it
		l.raiseKnown(at, by.now.Known)
	default:
		l.raiseKnown(at, by.learnt)
	}
	return found
}

func (l *ledger) sourceOf(to *part, r *record) source {
	return source{r.port, int32(r.issued.Rank), to.sites.number(l, &r.By.Site)}
}

// standFor has e stand for r too, but for its clock.
func (e *entry) standFor(to *part, r *record, from source) {
	switch {
	case e.issued == 0:
		e.window, e.maker = to.window, from.origin
	case e.origin != from.origin:
		e.issued, e.done, e.takenOver = 0, 0, true
	case e.seen != 0:
		e.seen = 0
	}
	if r.issued.Tick > e.issued { // the records of goroutines may pass each other
		e.source, e.rank, e.issued = from, int32(r.By.Rank), r.issued.Tick
	}
	e.done, e.active = max(e.done, r.done), r.active
}

// mayConflict reads only the first cache line of e.
func (e *entry) mayConflict(what extent) bool {
	if e.mode.atomic() && what.mode.atomic() && e.bounds == what.bounds && e.kind == what.kind && e.runs == 1 && what.runs == 1 {
		return false
	}
	return e.mode.writes() || what.mode.writes()
}

// mayRace reports whether nothing orders e and r, and no other check compares them.
func (l *ledger) mayRace(at link, e *entry, to *part, r *record) bool {
	switch origin := int(e.origin); {
	case origin == r.issued.Rank && e.port == r.port, e.active && r.active && e.window == to.window && (!e.mode.atomic() || !r.Mode.atomic()):
		return false
	case e.done <= r.issued.at(origin), e.seen != 0 && e.seen <= r.issued.at(l.owner):
		return false
	}
	issued := stamp{l.known(at), int(e.origin), e.issued}
	return r.done > issued.at(r.issued.Rank)
}

// rivalIn returns e as a rival of r, if it conflicts with that at these addresses.
func (l *ledger) rivalIn(e *entry, to *part, r *record, runs []run) *rival {
	atomics := e.mode.atomic() && r.Mode.atomic()
	for mine, theirs := range overlaps(runs, l.runsOf(e)) {
		if !atomics || e.kind != r.kind || (mine.Start-theirs.Start)%r.kind.Size() != 0 {
			both := run{max(mine.Start, theirs.Start) - to.base, min(mine.End, theirs.End) - to.base}
			return &rival{call{l.site(e.site), int(e.rank)}, e.mode, e.kind, both}
		}
	}
	return nil
}

// race words the report of a record and its rival, in a rank's part.
func (w *Window) race(first *rival, second *record, rank int) string {
	if first.mode.atomic() && second.Mode.atomic() {
		return fmt.Sprintf("%v and %v both touch %s, as elements of %v and of %v that don't coincide, and nothing orders them; "+
			"atomics are atomic only against those of the same type and alignment", first.by, second.By, w.placeAndMaker(first.bytes, rank), first.kind, second.kind)
	}
	return fmt.Sprintf("%v and %v both touch %s, at least one writes, and nothing orders them; %s, or make both atomics; to poll, use win.Load",
		first.by, second.By, w.placeAndMaker(first.bytes, rank), remedy)
}

const remedy = "complete the first with a flush, an unlock or a quiet, and then synchronise with a message, a barrier, a lock or a flag"

func (w *Window) placeAndMaker(r run, rank int) string {
	return fmt.Sprintf("%s (from %s at %s)", w.place(r, rank), w.maker.Call, w.maker.Place)
}
