package epoch

import (
	"cmp"

	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/errs"
)

// SetNoLocks says whether Lock and LockAll are illegal, as the info key no_locks does.
func (r *Rules) SetNoLocks(noLocks bool) { r.noLocks.Store(noLocks) }

func (r *Rules) checkLocksAllowed() error {
	if r.noLocks.Load() {
		return r.refuse("the window's info has no_locks=true; set it to false before taking a lock")
	}
	return r.Check()
}

// Lock opens a passive epoch on rank.
func (r *Rules) Lock(rank int, t LockType, a Assert) error {
	target, locked := &r.Target(rank).state, lockedShared
	if a == NoCheck {
		locked = lockedNoCheck
	} else if t == Exclusive {
		locked = lockedExclusive
	}
	// Fast path: the arguments are good, and the last access epoch had a lock on rank too.
	if t != Shared && t != Exclusive || a&^NoCheck != 0 || r.noLocks.Load() || !target.CompareAndSwap(lockable, locking) {
		if err := r.beginLock(rank, t, a); err != nil {
			return err
		}
	}
	if err := r.protocol.Lock(rank, t, a); err != nil {
		target.Store(outside)
		return err
	}
	// A compare-and-swap would add a fifth to an epoch's time, to cover only a Close between this load and the store.
	if target.Load() != locking {
		return r.giveBack(rank, locked)
	}
	cpu.StoreRelease(target, locked)
	return nil
}

// giveBack releases a lock that was granted after the window had been closed, since others may wait for it.
func (r *Rules) giveBack(rank int, locked uint32) error {
	_ = r.unlock(rank, locked)
	return errFreed
}

// LockBy is Lock with take in place of the Protocol's Lock, for a wait that can be given up.
func (r *Rules) LockBy(rank int, t LockType, take func() error) error {
	err := r.beginLock(rank, t, 0)
	if err != nil {
		return err
	}
	next := lockedShared
	if err = take(); err != nil {
		next = outside
	} else if t == Exclusive {
		next = lockedExclusive
	}
	if !r.Target(rank).state.CompareAndSwap(locking, next) && err == nil {
		return r.giveBack(rank, next)
	}
	return err
}

// CheckLock says why no lock of that type can be taken, in any epoch, if none can.
func (r *Rules) CheckLock(t LockType) error {
	if err := r.checkLocksAllowed(); err != nil || t == Shared || t == Exclusive {
		return err
	}
	return errs.New(errs.LockType, "the lock type is %d; it must be epoch.Exclusive or epoch.Shared", t)
}

// beginLock is the slow path to the state locking.
func (r *Rules) beginLock(rank int, t LockType, a Assert) error {
	if err := cmp.Or(r.CheckLock(t), checkAsserts(a, NoCheck)); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.access.Load() != passive {
		if _, err := r.begin(passive); err != nil {
			return err
		}
	}
	if target := &r.Target(rank).state; !target.CompareAndSwap(outside, locking) && !target.CompareAndSwap(lockable, locking) {
		return r.refuse("rank %d is already locked by this rank; call Unlock first", rank)
	}
	return nil
}

// Unlock closes the passive epoch on rank.
func (r *Rules) Unlock(rank int) error {
	target := &r.Target(rank).state
	locked := target.Load()
	if locked < lockedShared || !target.CompareAndSwap(locked, unlocking) {
		if r.access.Load() >= lockedAll {
			return r.refuse("rank %d was locked by LockAll; call UnlockAll", rank)
		}
		return r.refuse("rank %d is not locked; call Lock first", rank)
	}
	err := r.unlock(rank, locked)
	cpu.StoreRelease(target, lockable)
	return err
}

// unlock releases the lock that a target's state stands for.
func (r *Rules) unlock(rank int, locked uint32) error {
	t, a := Shared, Assert(0) // under NoCheck no lock was taken, so its type does not matter
	switch locked {
	case lockedExclusive:
		t = Exclusive
	case lockedNoCheck:
		a = NoCheck
	}
	return r.protocol.Unlock(rank, t, a)
}

// LockAll opens a passive epoch on every rank.
func (r *Rules) LockAll(a Assert) error {
	if err := cmp.Or(r.checkLocksAllowed(), checkAsserts(a, NoCheck)); err != nil {
		return err
	}
	if _, err := r.lockAndBegin(lockingAll); err != nil {
		return err
	}
	err, next := r.protocol.LockAll(a), lockedAll
	if err != nil {
		next = idle
	} else if a == NoCheck {
		next = lockedAllNoCheck
	}
	if !r.access.CompareAndSwap(lockingAll, next) && err == nil {
		_ = r.unlockAll(next) // as in giveBack
		return errFreed
	}
	return err
}

// UnlockAll closes the epoch of LockAll.
func (r *Rules) UnlockAll() error {
	locked := r.access.Load()
	if locked < lockedAll || !r.access.CompareAndSwap(locked, unlockingAll) {
		return r.refuse("no epoch of LockAll is open; call LockAll first")
	}
	err := r.unlockAll(locked)
	r.access.CompareAndSwap(unlockingAll, idle)
	return err
}

func (r *Rules) unlockAll(locked uint32) error {
	if locked == lockedAllNoCheck {
		return r.protocol.UnlockAll(NoCheck)
	}
	return r.protocol.UnlockAll(0)
}

// Locked reports whether this rank has a lock on that one. It is the one
// question of Flush, FlushLocal and the atomics by value, which change no state.
func (r *Rules) Locked(t *Target) bool {
	return r.access.Load() >= lockedAll || t.state.Load() >= lockedShared
}

// NotLocked is the error of a call for which Locked has reported false.
func (r *Rules) NotLocked(rank int) error {
	return r.refuse("rank %d is not locked, and this call needs a passive epoch; call Lock or LockAll first", rank)
}

// FlushAll completes the operations of a passive epoch at both ends.
func (r *Rules) FlushAll() error { return r.whilePassive(Protocol.FlushAll) }

// FlushLocalAll completes the operations of a passive epoch at the origin.
func (r *Rules) FlushLocalAll() error { return r.whilePassive(Protocol.FlushLocalAll) }

func (r *Rules) whilePassive(flush func(Protocol) error) error {
	if err := r.CheckPassive(); err != nil {
		return err
	}
	return flush(r.protocol)
}

// CheckPassive returns an error unless some rank is locked. Without mu, a look at each
// target in turn could miss a lock that other goroutines pass from one target to another.
func (r *Rules) CheckPassive() error {
	if r.access.Load() < lockedAll {
		r.mu.Lock()
		access := r.currentAccess()
		r.mu.Unlock()
		if access != passive && access < lockedAll {
			return r.refuse("no rank is locked, and this call needs a passive epoch; call Lock or LockAll first")
		}
	}
	return nil
}
