package check

import (
	"cmp"

	"github.com/oriel-rma/oriel/epoch"
)

// lockClocks is a set of the clocks that a part keeps of unlocks. The last two are for the whole
// window, and are kept by its rank 0, so that LockAll need not ask every rank.
type lockClocks uint8

const (
	sharedUnlocks lockClocks = 1 << iota
	exclusiveUnlocks
	everyUnlockAll
	everyExclusiveUnlock
)

// unlocks is the clocks of all lockClocks, side by side. They change in place, since they may lie in shared memory.
type unlocks []uint64

const unlockClocks = 4

func (u unlocks) exchange(give, take lockClocks, mine clock) (theirs clock) {
	ranks := len(u) / unlockClocks
	if take != 0 {
		theirs = make(clock, ranks)
	}
	for i := range unlockClocks {
		gives, takes := give&(1<<i) != 0, take&(1<<i) != 0
		if !gives && !takes {
			continue
		}
		kept := u[i*ranks:][:ranks]
		for rank := range kept {
			if gives {
				kept[rank] = max(kept[rank], mine.at(rank))
			}
			if takes {
				theirs[rank] = max(theirs[rank], kept[rank])
			}
		}
	}
	return theirs
}

// exchangeUnlocks serves a query about locks. The caller has the target's lock.
func (w *Window) exchangeUnlocks(q *query) (theirs clock) {
	if w.own.unlocks != noUnlocks {
		w.checker.target.withLedger(func(*ledger) { theirs = w.locks.exchange(q.give, q.take, q.clock) })
		return theirs
	}
	if w.locks == nil {
		w.locks = make(unlocks, unlockClocks*w.checker.ranks)
	}
	return w.locks.exchange(q.give, q.take, q.clock)
}

// Locked follows a lock that has been granted.
func (w *Window) Locked(rank int, t epoch.LockType) error {
	if t == epoch.Shared {
		return w.askLocks(rank, query{take: exclusiveUnlocks}, query{})
	}
	return w.askLocks(rank, query{take: sharedUnlocks | exclusiveUnlocks}, query{take: everyUnlockAll})
}

// Unlocking comes between an unlock's flush and the unlock.
func (w *Window) Unlocking(rank int, t epoch.LockType) error {
	now := w.checker.timeline.release().clock()
	if t == epoch.Shared {
		return w.askLocks(rank, query{give: sharedUnlocks, clock: now}, query{})
	}
	return w.askLocks(rank, query{give: exclusiveUnlocks, clock: now}, query{give: everyExclusiveUnlock, clock: now})
}

// LockedAll is Locked for LockAll.
func (w *Window) LockedAll() error {
	return w.askLocks(root, query{take: everyExclusiveUnlock}, query{})
}

// UnlockingAll is Unlocking for UnlockAll.
func (w *Window) UnlockingAll() error {
	return w.askLocks(root, query{give: everyUnlockAll, clock: w.checker.timeline.release().clock()}, query{})
}

// askLocks sends one query to rank and the other, unless that is empty, to the window's rank 0.
func (w *Window) askLocks(rank int, ofRank, ofRoot query) (err error) {
	c := w.checker
	var theirs clock
	var questions []*question
	begin := func(rank int, q query) {
		if known, ok := w.exchangeShared(rank, &q); ok {
			theirs = theirs.join(known)
			return
		}
		q.window = w.id
		questions = append(questions, c.begin(w.team.Member(rank), &q, atOnce))
	}
	if rank == root {
		ofRank.give, ofRank.take, ofRoot = ofRank.give|ofRoot.give, ofRank.take|ofRoot.take, query{}
	}
	if begin(rank, ofRank); ofRoot.give|ofRoot.take != 0 {
		begin(root, ofRoot)
	}
	for _, asked := range questions {
		a, failure := c.finish(asked)
		theirs, err = theirs.join(a.clock), cmp.Or(err, failure)
	}
	if ofRank.take != 0 {
		c.acquire(theirs)
	}
	return err
}
