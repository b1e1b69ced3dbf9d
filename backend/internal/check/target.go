package check

import (
	"maps"
	"slices"
	"sync"

	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/wait"
)

// target is a rank as the owner of a ledger.
type target struct {
	timeline *timeline
	waiter   *wait.Waiter
	ledger   *ledger
	location shm.Location // of the ledger, if that is shared

	mu           sync.Mutex
	windows      map[uint64]*Window
	spareUnlocks []int
	replayer
}

// start makes the ledger. Race builds don't share it, since their targets move the bytes and so get a query anyway.
func (t *target) start(c *Checker) {
	t.timeline, t.waiter = &c.timeline, c.waiter
	var mem []byte
	if !race.Enabled {
		t.location, mem = c.network.Share(sharedSize(c.ranks))
	}
	t.ledger = newLedger(mem, c.rank, c.ranks)
	t.ledger.target = t
	for i := 0; mem != nil && i < windowsWithUnlocks(c.ranks); i++ {
		t.spareUnlocks = append(t.spareUnlocks, i)
	}
}

// withLedger calls f under the ledger's lock, unless the job has failed.
func (t *target) withLedger(f func(l *ledger)) {
	if t.ledger.lock(t.waiter) == nil {
		defer t.ledger.unlock()
		f(t.ledger)
	}
}

// open makes a window known.
func (t *target) open(w *Window) {
	t.mu.Lock()
	defer t.mu.Unlock()
	insert(&t.windows, w.id, w)
	w.own = part{window: w.id, location: t.location, unlocks: noUnlocks}
	w.own.base, _ = w.memory.Bounds()
	t.withLedger(func(l *ledger) { w.opened = l.newest })
	if last := len(t.spareUnlocks) - 1; last >= 0 {
		w.own.unlocks, t.spareUnlocks = t.spareUnlocks[last], t.spareUnlocks[:last]
		w.locks = t.ledger.unlocksAt(w.own.unlocks)
		clear(w.locks)
	}
}

// enter adds the records that a rank of the job has sent for w, and keeps the first race for that rank's next question.
// The caller has both locks, as it has for read.
func (t *target) enter(w *Window, from int, records []record) {
	t.ledger.latest.visit(from, records)
	for i := range records {
		r := &records[i]
		memory := w.memory.Own(r.Runs[0].Start, 1)
		if memory.Ptr == nil {
			continue // it has been detached, which the engine reports
		}
		e, rival := t.ledger.enter(&w.own, r)
		if rival != nil && w.reports[from] == "" {
			insert(&w.reports, from, w.race(rival, r, w.team.Rank()))
		}
		t.await(w, e, r, memory)
	}
}

// read adds to a what a rank of the job learns by an atomic read of these addresses, or by a wait.
func (t *target) read(bytes run, from int, a *answer) {
	r := reader{now: stamp{Rank: from}, learnt: a.clock}
	t.ledger.read(bytes, &r)
	if a.clock = r.learnt; !r.ask {
		return
	}
	for _, w := range t.windows { // a store through a mapping leaves no record, so its rank has to be asked
		if len(w.mappers) > 0 && w.holds(bytes.Start) {
			a.mappers = append(a.mappers, w.mappers...)
		}
	}
}

// saw notes that the owner has seen the value of a put, and returns the first of its ticks that follows that.
func (t *target) saw(e *entry) uint64 {
	t.makeDue(e.id)
	return t.timeline.next()
}

// addMapper notes that the loads and stores of a rank of the job reach w's part.
func (t *target) addMapper(w *Window, rank int) {
	if len(w.mappers) == 0 {
		t.ledger.mapped++
	}
	if !slices.Contains(w.mappers, rank) {
		w.mappers = append(w.mappers, rank)
	}
	t.ledger.latest.id.Store(0) // a repeated read has to ask the new mapper
}

// close forgets a window. Every later use of its memory follows the collective call that frees it.
func (t *target) close(w *Window) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.windows, w.id)
	t.withLedger(func(l *ledger) {
		if l.dropWindow(w.id, w.opened); len(w.mappers) > 0 {
			l.mapped--
		}
	})
	if w.own.unlocks != noUnlocks {
		t.spareUnlocks = append(t.spareUnlocks, w.own.unlocks)
	}
	maps.DeleteFunc(t.waiting, func(key backlogKey, _ *backlog) bool { return key.window == w })
}
