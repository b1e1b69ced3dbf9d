package check

import (
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/wait"
)

// owned is a ledger's own use of its shared part. All of it is under the ledger's lock.
type owned struct {
	shared       *sharedLedger // nil if there is none
	location     shm.Location
	spareUnlocks []int
	taken        []byte // scratch space for the log
	waiter       *wait.Waiter
}

// share gives the ledger a shared part, if another process can use one. Race builds
// have no use for it, since their targets move the bytes and so get a query anyway.
func (l *ledger) share(network Network, ranks int) {
	if race.Enabled || ranks > maxSharingRanks {
		return
	}
	location, mem := network.Share(sharedSize)
	if mem == nil {
		return
	}
	l.shared, l.location = newSharedLedger(mem, ranks), location
	l.latest = &l.shared.latest
	for i := range windowsWithUnlocks(ranks) {
		l.spareUnlocks = append(l.spareUnlocks, i)
	}
}

// withShared calls f under the lock of the shared part, unless there is none or the job has failed.
func (l *ledger) withShared(f func(s *sharedLedger)) {
	if s := l.shared; s != nil && s.lock(l.waiter) {
		f(s)
		s.unlock()
	}
}

// open makes a window known.
func (l *ledger) open(w *Window) {
	l.mu.Lock()
	defer l.mu.Unlock()
	insert(&l.windows, w.id, w)
	w.sharing = sharing{location: l.location, unlocks: noUnlocks}
	w.sharing.base, _ = w.memory.Bounds()
	if last := len(l.spareUnlocks) - 1; last >= 0 {
		w.sharing.unlocks, l.spareUnlocks = l.spareUnlocks[last], l.spareUnlocks[:last]
		w.locks = l.shared.unlocksAt(w.sharing.unlocks)
		clear(w.locks)
	}
}

// visit comes before a rank of the job reads the ledger, or enters records for w. It enters those of the log first.
func (l *ledger) visit(from int, w *Window, records []record) {
	if l.shared == nil {
		l.latest.visit(from, records)
		return
	}
	log := l.taken[:0]
	l.withShared(func(s *sharedLedger) {
		log, s.logged = append(log, s.log[:s.logged]...), 0
		s.latest.visit(from, records)
		for i := range records {
			if r := &records[i]; !w.uncovered && !s.add(summaryOf(w.id, w.sharing.base, r), r.issued) {
				w.uncovered = true
				s.uncovered++
			}
		}
	})
	if l.taken = log; len(log) == 0 {
		return
	}
	decodeLogged(log, l.shared.ranks, func(window uint64, r *record) {
		if w := l.windows[window]; w != nil {
			l.enter(w, *r, false)
		}
	})
}

// unshare undoes what a window has done to the shared part. It follows the dropping of the window's entries.
func (l *ledger) unshare(w *Window) {
	l.withShared(func(s *sharedLedger) {
		copy(s.forgotten, l.forgotten)
		if s.drop(w.id); w.uncovered {
			s.uncovered--
		}
		if len(w.mappers) > 0 {
			s.mapped--
		}
	})
	if w.sharing.unlocks != noUnlocks {
		l.spareUnlocks = append(l.spareUnlocks, w.sharing.unlocks)
	}
}
