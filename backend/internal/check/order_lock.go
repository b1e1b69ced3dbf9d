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

type unlocks [4]clock

func (u *unlocks) exchange(give, take lockClocks, mine clock) (theirs clock) {
	for i := range u {
		if give&(1<<i) != 0 {
			u[i] = u[i].join(mine)
		}
		if take&(1<<i) != 0 {
			theirs = theirs.join(u[i])
		}
	}
	return theirs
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
func (w *Window) askLocks(rank int, ofRank, ofRoot query) error {
	c := w.checker
	ofRank.window, ofRoot.window = w.id, w.id
	asked := c.begin(w.team.Member(rank), &ofRank)
	var second answer
	var failure error
	if ofRoot.give|ofRoot.take != 0 {
		second, failure = c.ask(w.team.Member(root), &ofRoot)
	}
	first, err := c.finish(asked)
	if ofRank.take != 0 {
		c.acquire(first.clock.join(second.clock))
	}
	return cmp.Or(err, failure)
}
