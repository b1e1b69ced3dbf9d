package shmembridge

import (
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/mpi/queuelock"
)

// tailOf is one PE's copy of lock, which is the tail of its queue. Neighbouring locks have theirs on different PEs, to spread the load.
// A lock is the PE's, and is one for all of TeamWorld, so every handle reaches it through the default context.
func (p *PE) tailOf(lock *int64) (t queuelock.Tail, err error) {
	if err := p.check(); err != nil {
		return t, err
	}
	world := p.symmetric.Default()
	if _, t.Offset, err = world.Resolve(addressOf(lock), 8, world.Rank()); err == nil {
		t.Home, _, err = world.Resolve(addressOf(lock), 8, t.Offset/8%world.Size())
	}
	return t, err
}

// SetLock returns once the caller holds lock, a symmetric int64 that starts as
// zero and is used for nothing else. Waiters, be they PEs or goroutines, get it in the order they came.
func (p *PE) SetLock(lock *int64) error {
	tail, err := p.tailOf(lock)
	switch {
	case err != nil:
	case p.block != nil:
		err = p.block.grid.awaitLock(p.locks, tail)
	default:
		err = p.locks.Lock(tail)
	}
	return p.fail("SetLock", err)
}

// awaitLock is a block's wait for a lock, which the failure of its launch ends. A claim can't
// leave the lock's queue, so a goroutine keeps the block's place, and then hands the lock on.
func (g *grid) awaitLock(locks *queuelock.Locks, tail queuelock.Tail) error {
	if acquired, err := locks.TryLock(tail); acquired || err != nil {
		return err
	}
	granted := make(chan error)
	go func() {
		defer g.host.waiter.Recover()
		err := locks.Lock(tail)
		select {
		case granted <- err:
		case <-g.failed:
			if err == nil {
				_, _ = locks.Unlock(tail, func() error { return nil }) // it fails only if the job has, or the PE is closed
			}
		}
	}()
	select {
	case err := <-granted:
		return err
	case <-g.failed:
		return *g.failure.Load()
	}
}

// TestLock takes lock if nobody holds it, and never waits for one who does.
func (p *PE) TestLock(lock *int64) (acquired bool, err error) {
	tail, err := p.tailOf(lock)
	if err == nil {
		acquired, err = p.locks.TryLock(tail)
	}
	if err == nil && !acquired {
		err = p.interruption()
	}
	return acquired, p.fail("TestLock", err)
}

// ClearLock completes the earlier operations of p's context, and then releases lock, which one of the PE's goroutines must hold.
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
