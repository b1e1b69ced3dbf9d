package epoch

import (
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/errs"
)

// Lock opens a passive epoch on rank.
func (r *Rules) Lock(rank int, t LockType, a Assert) error {
	state := lockedShared
	switch {
	case t != Shared && t != Exclusive:
		return errs.New(errs.LockType, "the lock type is %d; it must be epoch.Exclusive or epoch.Shared", t)
	case a == NoCheck:
		state = lockedNoCheck
	case a != 0:
		return checkAsserts(a, NoCheck)
	case t == Exclusive:
		state = lockedExclusive
	}
	if r.access.Load() != locking {
		if err := r.beginLocking(); err != nil {
			return err
		}
	}
	if !r.ranks[rank].CompareAndSwap(outside, state) {
		return errs.New(errs.RMASync, "rank %d is already locked by this rank; call Unlock first", rank)
	}
	return nil
}

// TryLock is Lock with no assertion, in the usual case. If it reports false, Lock has to decide.
func (r *Rules) TryLock(rank int, t LockType) bool {
	return uint(t-Exclusive) <= 1 && r.access.Load() == locking &&
		r.ranks[rank].CompareAndSwap(outside, lockedExclusive-uint32(t-Exclusive)*step)
}

// TryUnlock is Unlock for a lock with no assertion. If it returns 0, Unlock has to decide.
func (r *Rules) TryUnlock(rank int) LockType {
	state := r.ranks[rank].Load()
	if state < lockedShared {
		return 0
	}
	cpu.StoreRelease(&r.ranks[rank], outside)
	return Exclusive + LockType((lockedExclusive-state)/step)
}

func (r *Rules) beginLocking() error {
	r.enter()
	defer r.leave()
	if access := r.access.Load(); access > fenced && access != locking {
		return stillOpen(access)
	}
	cpu.StoreRelease(&r.access, locking)
	return nil
}

// Unlock closes the passive epoch on rank, and returns how its lock was taken.
// Under NoCheck the type is Shared, whatever it was.
func (r *Rules) Unlock(rank int) (LockType, Assert, error) {
	state := r.ranks[rank].Load()
	if state < lockedNoCheck {
		return 0, 0, r.notLocked(rank)
	}
	cpu.StoreRelease(&r.ranks[rank], outside)
	switch state {
	case lockedExclusive:
		return Exclusive, 0, nil
	case lockedNoCheck:
		return Shared, NoCheck, nil
	}
	return Shared, 0, nil
}

func (r *Rules) notLocked(rank int) error {
	if r.access.Load() >= lockedAll {
		return errs.New(errs.RMASync, "rank %d was locked by LockAll; call UnlockAll", rank)
	}
	return errs.New(errs.RMASync, "rank %d is not locked; call Lock first", rank)
}

// LockAll opens a passive epoch on every rank.
func (r *Rules) LockAll(a Assert) error {
	if err := checkAsserts(a, NoCheck); err != nil {
		return err
	}
	r.enter()
	defer r.leave()
	if access := r.epoch(); access > fenced {
		return stillOpen(access)
	}
	if a == NoCheck {
		cpu.StoreRelease(&r.access, lockedAllNoCheck)
	} else {
		cpu.StoreRelease(&r.access, lockedAll)
	}
	return nil
}

// UnlockAll closes the epoch of LockAll, and returns what that was promised.
func (r *Rules) UnlockAll() (Assert, error) {
	r.enter()
	defer r.leave()
	access := r.access.Load()
	if access < lockedAll {
		return 0, errs.New(errs.RMASync, "no epoch of LockAll is open; call LockAll first")
	}
	cpu.StoreRelease(&r.access, none)
	if access == lockedAllNoCheck {
		return NoCheck, nil
	}
	return 0, nil
}
