package check

import (
	"container/list"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/oriel-rma/oriel/internal/interval"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
)

// Every operation sends its target a record, and its completion can't be known anywhere before that has arrived.
// Two operations are ordered if the clock at which one was issued covers the tick at which the other was complete.
// So the target finds each race when the second record comes, whichever operation the engine happened to apply first.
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

// entry is a record in a ledger. Its runs are addresses.
//
// It stands for all records with its key. Whatever races with an earlier one of those, and
// arrives after the last, races with the last too. So a loop of polls or updates takes one entry.
type entry struct {
	record
	key    entryKey
	window *Window
	seen   uint64 // the target's first tick after a wait there saw the value, or 0
	age    *list.Element

	memory  layout.Data // at its first byte; it keeps that memory from the collector
	awaited *stamp      // the issue of the first record that has yet to be replayed, or nil
}

type (
	entryTree = interval.Tree[*entry]
	entryAt   = interval.Entry[*entry]
)

// entryKey has no padding between its fields, which would make it slower to hash.
type entryKey struct {
	by    call
	port  uint64
	rank  int
	first run
	runs  int
	mode  mode
	kind  kernel.Kind
}

// These bound a ledger. Beyond either, the entries that were renewed longest ago are dropped.
const maxEntries, maxRuns = 1 << 14, 1 << 18

// ledger is what has been done to one rank's memory. It goes by address, because windows may overlap.
type ledger struct {
	timeline *timeline

	mu        sync.Mutex
	windows   map[uint64]*Window
	byKey     map[entryKey]*entry
	byBytes   [modes]*entryTree // by their bounds
	byAge     list.List
	runs      int
	serial    uint64
	shifted   []run         // scratch space for the record that is being entered
	forgotten clock         // of the dropped entries that released; every read acquires it, so dropping raises no false alarm
	latest    *latestRecord // it never changes
	owned
	replayer
}

// precedes reports whether e was complete when an operation was issued. Owner is the target's rank in the job.
func (e *entry) precedes(issued stamp, owner int) bool {
	return e.done <= issued.at(e.issued.Rank) || e.seen != 0 && e.seen <= issued.at(owner)
}

// enter adds a record for w. If it may race, it describes a race that it has with an earlier one, if there is any.
func (l *ledger) enter(w *Window, r record, mayRace bool) (report string) {
	memory := w.memory.Own(r.Runs[0].Start, 1)
	if memory.Ptr == nil {
		return "" // it has been detached, which the engine reports
	}
	shift := addressOf(memory) - r.Runs[0].Start
	l.shifted = appendShifted(l.shifted[:0], r.Runs, shift)
	r.Runs = l.shifted
	if mayRace {
		if other, both := l.rival(w, &r); other != nil {
			report = w.race(&other.record, &r, run{both.Start - shift, both.End - shift})
		}
	}
	e := l.renew(w, &r)
	e.memory, w.entered = memory, true
	l.await(e, r.issued)
	if len(l.shifted) > maxEntries {
		l.shifted = nil // one large type is no reason to keep its memory
	}
	for l.byAge.Len() > maxEntries || l.runs > maxRuns && l.byAge.Len() > 1 {
		l.drop(l.byAge.Front().Value.(*entry))
	}
	return report
}

// rival returns an entry that races with r, and bytes that both touch.
func (l *ledger) rival(w *Window, r *record) (*entry, run) {
	for m := range modes {
		if l.byBytes[m] == nil || !m.writes() && !r.Mode.writes() {
			continue
		}
		atomics, all := m.atomic() && r.Mode.atomic(), bounds(r.Runs)
		for at := range l.byBytes[m].All(all.Start, all.End) {
			e := at.Value
			switch {
			case e.precedes(r.issued, w.checker.rank), r.done <= e.issued.at(r.issued.Rank),
				e.issued.Rank == r.issued.Rank && e.port == r.port,
				!atomics && e.active && r.active && e.window == w:
				continue
			}
			for mine, theirs := range overlaps(r.Runs, e.Runs) {
				if !atomics || e.kind != r.kind || (mine.Start-theirs.Start)%r.kind.Size() != 0 {
					return e, run{max(mine.Start, theirs.Start), min(mine.End, theirs.End)}
				}
			}
		}
	}
	return nil, run{}
}

// renew returns the entry that now stands for r.
func (l *ledger) renew(w *Window, r *record) *entry {
	key := entryKey{r.By, r.port, r.issued.Rank, r.Runs[0], len(r.Runs), r.Mode, r.kind}
	if e := l.byKey[key]; e != nil && slices.Equal(e.Runs, r.Runs) {
		if r.issued.Tick > e.issued.Tick { // the records of goroutines may pass each other
			e.issued = r.issued
		}
		e.done, e.active, e.seen = max(e.done, r.done), r.active, 0
		e.releases = e.releases || r.releases
		l.byAge.MoveToBack(e.age)
		return e
	}
	l.serial++
	e := &entry{record: *r, key: key, window: w}
	e.Runs = slices.Clone(r.Runs)
	e.id, e.age = l.serial, l.byAge.PushBack(e)
	insert(&l.byKey, key, e)
	all := bounds(e.Runs)
	l.byBytes[e.Mode] = l.byBytes[e.Mode].With(entryAt{Start: all.Start, End: all.End, ID: e.id, Value: e})
	l.runs += len(e.Runs)
	return e
}

func (l *ledger) drop(e *entry) {
	if e.releases {
		l.forgotten = e.releasedTo(l.forgotten)
	}
	l.byBytes[e.Mode] = l.byBytes[e.Mode].Without(e.Runs[0].Start, e.id)
	if l.byKey[e.key] == e {
		delete(l.byKey, e.key)
	}
	l.byAge.Remove(e.age)
	l.runs -= len(e.Runs)
	l.cancel(e)
}

// releasedTo joins the clock of e's issue to c.
func (e *entry) releasedTo(c clock) clock {
	if c.at(e.issued.Rank) >= e.issued.Tick {
		return c
	}
	return c.join(e.issued.clock())
}

// writers yields the entries whose values a read of these addresses may see.
func (l *ledger) writers(bytes run, yield func(*entry)) {
	for _, m := range [...]mode{write, atomicWrite, atomicRead} {
		for at := range l.byBytes[m].All(bytes.Start, bytes.End) {
			if at.Value.releases && overlap([]run{bytes}, at.Value.Runs) {
				yield(at.Value)
			}
		}
	}
}

// read adds to a what a rank of the job learns by an atomic read of these addresses, or by a wait. A put that the
// owner has seen is complete for the owner, though its origin may have yet to learn of that.
func (l *ledger) read(bytes run, reader int, a *answer) {
	a.clock = a.clock.join(l.forgotten)
	var written bool
	l.writers(bytes, func(e *entry) {
		if written = true; e.issued.Rank != reader {
			a.clock = e.releasedTo(a.clock)
		}
		if reader == e.window.checker.rank && e.Mode == write && e.seen == 0 {
			e.seen = l.timeline.next()
			l.makeDue(e)
		}
	})
	if written {
		return
	}
	for _, w := range l.windows { // a store through a mapping leaves no record, so its rank has to be asked
		if len(w.mappers) > 0 && w.holds(bytes.Start) {
			a.mappers = append(a.mappers, w.mappers...)
		}
	}
}

// addMapper notes that the loads and stores of a rank of the job reach w's part.
func (l *ledger) addMapper(w *Window, rank int) {
	if len(w.mappers) == 0 {
		l.withShared(func(s *sharedLedger) { s.mapped++ })
	}
	if !slices.Contains(w.mappers, rank) {
		w.mappers = append(w.mappers, rank)
	}
	l.latest.id.Store(0) // a repeated read has to ask the new mapper
}

// close calls free, and forgets the window. Every later use of its memory follows the collective call that frees it.
func (l *ledger) close(w *Window, free func() error) error {
	l.mu.Lock()
	l.visit(w.checker.rank, nil, nil) // the log's records can be entered only while their memory is there
	l.mu.Unlock()
	defer l.forget(w)
	return free()
}

func (l *ledger) forget(w *Window) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.windows, w.id)
	for at := l.byAge.Front(); at != nil && w.entered; {
		e := at.Value.(*entry)
		if at = at.Next(); e.window == w {
			l.drop(e)
		}
	}
	l.unshare(w)
	maps.DeleteFunc(l.waiting, func(key backlogKey, _ *backlog) bool { return key.window == w })
}

// race words the report of two records that nothing orders. The bytes are offsets in this rank's part.
func (w *Window) race(first, second *record, both run) string {
	if first.Mode.atomic() && second.Mode.atomic() {
		return fmt.Sprintf("%v and %v both touch %s, as elements of %v and of %v that don't coincide, and nothing orders them; "+
			"atomics are atomic only against those of the same type and alignment", first.By, second.By, w.ownPlace(both), first.kind, second.kind)
	}
	return fmt.Sprintf("%v and %v both touch %s, at least one writes, and nothing orders them; %s, or make both atomics; to poll, use win.Load",
		first.By, second.By, w.ownPlace(both), remedy)
}

const remedy = "complete the first with a flush, an unlock or a quiet, and then synchronise with a message, a barrier, a lock or a flag"

func (w *Window) ownPlace(r run) string {
	return fmt.Sprintf("%s (from %s at %s)", w.place(r, w.team.Rank()), w.maker.Call, w.maker.Place)
}
