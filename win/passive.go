package win

import (
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/errs"
)

func joined(asserts []epoch.Assert) (all epoch.Assert) {
	for _, a := range asserts {
		all |= a
	}
	return all
}

func (w *Win) checkLockable() error {
	if w.noLocks.Load() {
		return errs.New(errs.RMASync, "the window's info has no_locks=true; set it to false before taking a lock")
	}
	return nil
}

// Lock opens a passive epoch on rank, and holds the lock when it returns. Locks on several ranks may be held at once.
func (w *Win) Lock(rank int, t epoch.LockType, asserts ...epoch.Assert) error {
	a := joined(asserts)
	if !w.has(rank) || a != 0 || w.noLocks.Load() || !w.rules.TryLock(rank, t) {
		if proceed, err := w.openLock(rank, t, a); !proceed {
			return w.fail("Lock", err)
		}
	}
	if err := w.region.Lock(rank, t, a); err != nil {
		_, _, _ = w.rules.Unlock(rank)
		return w.report("Lock", err)
	}
	return nil
}

func (w *Win) openLock(rank int, t epoch.LockType, a epoch.Assert) (proceed bool, err error) {
	if proceed, err = w.checkRank(rank); !proceed {
		return false, err
	}
	if err = w.checkLockable(); err == nil {
		err = w.rules.Lock(rank, t, a)
	}
	return err == nil, err
}

// Unlock completes this rank's operations on rank, at both ends, and releases the lock.
func (w *Win) Unlock(rank int) error {
	if w.has(rank) {
		if t := w.rules.TryUnlock(rank); t != 0 {
			return w.fail("Unlock", w.region.Unlock(rank, t, 0))
		}
	}
	proceed, err := w.checkRank(rank)
	if proceed {
		err = w.unlock(rank)
	}
	return w.fail("Unlock", err)
}

func (w *Win) unlock(rank int) error {
	t, a, err := w.rules.Unlock(rank)
	if err != nil {
		return err
	}
	return w.region.Unlock(rank, t, a)
}

// LockAll opens a passive epoch with a shared lock on every rank. It is not collective.
func (w *Win) LockAll(asserts ...epoch.Assert) error {
	a, err := joined(asserts), w.check()
	if err == nil {
		err = w.checkLockable()
	}
	if err == nil {
		err = w.rules.LockAll(a)
	}
	if err == nil {
		if err = w.region.LockAll(a); err != nil {
			_, _ = w.rules.UnlockAll()
		}
	}
	return w.fail("LockAll", err)
}

// UnlockAll completes this rank's operations, at both ends, and ends the epoch of LockAll.
func (w *Win) UnlockAll() error {
	if err := w.check(); err != nil {
		return w.fail("UnlockAll", err)
	}
	a, err := w.rules.UnlockAll()
	if err == nil {
		err = w.region.UnlockAll(a)
	}
	return w.fail("UnlockAll", err)
}

// Flush completes this rank's operations on rank, at both ends.
func (w *Win) Flush(rank int) error {
	if !w.has(rank) || !w.rules.Locked(rank) {
		return w.fail("Flush", w.checkLocked(rank))
	}
	return w.fail("Flush", w.targets[rank].Flush())
}

// FlushLocal completes this rank's operations on rank at the origin, so that their buffers may be reused.
func (w *Win) FlushLocal(rank int) error {
	if !w.has(rank) || !w.rules.Locked(rank) {
		return w.fail("FlushLocal", w.checkLocked(rank))
	}
	return w.fail("FlushLocal", w.targets[rank].FlushLocal())
}

func (w *Win) checkLocked(rank int) error {
	if proceed, err := w.checkRank(rank); !proceed {
		return err
	}
	return w.rules.CheckLocked(rank)
}

func (w *Win) checkPassive() error {
	if err := w.check(); err != nil {
		return err
	}
	return w.rules.CheckPassive()
}

// FlushAll is Flush for every rank.
func (w *Win) FlushAll() error {
	err := w.checkPassive()
	if err == nil {
		err = w.region.FlushAll()
	}
	return w.fail("FlushAll", err)
}

// FlushLocalAll is FlushLocal for every rank.
func (w *Win) FlushLocalAll() error {
	err := w.checkPassive()
	if err == nil {
		err = w.region.FlushLocalAll()
	}
	return w.fail("FlushLocalAll", err)
}

// Sync orders this rank's loads and stores against what others do to the window.
// It completes no operation, and works at any time.
func (w *Win) Sync() error {
	err := w.check()
	if err == nil {
		err = w.region.Sync()
	}
	return w.fail("Sync", err)
}
