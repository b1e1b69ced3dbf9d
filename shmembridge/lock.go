package shmembridge

import (
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/mpi/queuelock"
)

// tailOf is one PE's copy of lock, which is the tail of its queue. Neighbouring locks have theirs on different PEs, to spread the load.
func (p *PE) tailOf(lock *int64) (t queuelock.Tail, err error) {
	if _, t.Offset, err = p.heap().Resolve(addressOf(lock), 8, p.MyPE()); err == nil {
		t.Home, _, err = p.heap().Resolve(addressOf(lock), 8, t.Offset/8%p.NPEs())
	}
	return t, err
}

// SetLock returns once the caller holds lock, a symmetric int64 that starts as
// zero and is used for nothing else. Waiters, be they PEs or goroutines, get it in the order they came.
func (p *PE) SetLock(lock *int64) error {
	tail, err := p.tailOf(lock)
	if err == nil {
		err = p.locks.Lock(tail)
	}
	return p.fail("SetLock", err)
}

// TestLock takes lock if nobody holds it, and never waits for one who does.
func (p *PE) TestLock(lock *int64) (acquired bool, err error) {
	tail, err := p.tailOf(lock)
	if err == nil {
		acquired, err = p.locks.TryLock(tail)
	}
	return acquired, p.fail("TestLock", err)
}

// ClearLock completes this PE's earlier operations, and then releases lock, which one of its goroutines must hold.
func (p *PE) ClearLock(lock *int64) error {
	tail, err := p.tailOf(lock)
	if err != nil {
		return p.report("ClearLock", err)
	}
	held, err := p.locks.Unlock(tail, p.heap().FlushAll)
	if !held {
		err = errs.New(errs.RMASync, "this PE does not hold the lock at %#x; take it with SetLock or TestLock", addressOf(lock))
	}
	return p.fail("ClearLock", err)
}
