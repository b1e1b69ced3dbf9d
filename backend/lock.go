package backend

// Each rank's part of a region has one reader-writer lock, an rwlock.Lock in that rank's control block.
// The target's program takes no part in locking.
//
// On one node the origin takes the lock itself, in shared memory:
//
//	origin                                   target's control block
//	Lock      compare-and-swap  ---------->  held; if it is busy, the origin waits on its own doorbell
//	operations
//	Unlock    atomic add        ---------->  free; any waiters on the node are woken
//
// Unlock flushes first if the part needs its owner's runtime, as it does on Copy.
//
// Between nodes the target's runtime takes the lock, and waits for it, on the origin's behalf:
//
//	origin                                   target's runtime
//	Lock      lock frame        ---------->  takes the lock, now or later
//	                            <----------  granted
//	operations                  ---------->  applies them
//	Unlock    unlock frame      ---------->  gives up the lock
//	                            <----------  acknowledgement, which completes the operations too
//
// An origin that keeps locking one target gets a lease, and then holds the lock between its epochs too.
// Package wire hides leases from the origin. Here they show only when a waiter has the target recall them.

import (
	"cmp"
	"time"

	"github.com/oriel-rma/oriel/backend/internal/rwlock"
	"github.com/oriel-rma/oriel/backend/internal/wire"
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/wait"
)

var forLock = wait.Reason{Text: wire.ForLock.Text, Mode: wait.Repoll}

func (r *region) Lock(rank int, t epoch.LockType, a epoch.Assert) error {
	// Fast path: there is no lock to take, or the lock is on this node and free.
	if block := r.team.controlBlock(rank); a&epoch.NoCheck != 0 || block != nil && block.lock.Try(t == epoch.Exclusive) {
		r.rt.waiter.Annotator.Sync()
		return nil
	}
	_, err := r.acquire(rank, t == epoch.Exclusive, rwlock.Forever)
	return err
}

// acquire takes rank's lock, unless that takes longer than timeout.
func (r *region) acquire(rank int, exclusive bool, timeout time.Duration) (acquired bool, err error) {
	block, owner := r.team.controlBlock(rank), r.team.members[rank]
	if block == nil {
		return r.wires[rank].Lock(exclusive, timeout)
	}
	if block.lock.Try(exclusive) {
		r.rt.waiter.Annotator.Sync()
		return true, nil
	}
	waiter := block.lock.Join(exclusive, timeout)
	if block.lock.Leased() {
		r.rt.endpoint.Contend(owner, r.parts[rank].id)
	}
	err = r.rt.waiter.Until(forLock, func() int { return owner }, func() (over bool) {
		over, acquired = waiter.Retry()
		return over
	})
	if waiter.Leave() {
		r.wakeLockers(rank)
	}
	return acquired, err
}

// wakeLockers wakes whoever may wait for the lock of rank, which is on this node: the
// node's members, and that rank's progress goroutine if it waits for other nodes.
func (r *region) wakeLockers(rank int) {
	r.team.wakeWaiters()
	if r.team.controlBlock(rank).lock.Proxied.Load() != 0 {
		r.rt.door(r.team.members[rank]).WakeProgress()
	}
}

// Unlock completes the operations on rank and gives up its lock, even if one of them was out of range.
// If the job fails first the lock stays held, because the operations may be incomplete.
func (r *region) Unlock(rank int, t epoch.LockType, a epoch.Assert) (err error) {
	if a&epoch.NoCheck != 0 {
		return r.ports[rank].Flush()
	}
	block, waiter, exclusive := r.team.controlBlock(rank), r.rt.waiter, t == epoch.Exclusive
	if err := r.rt.batch.Flush(); err != nil {
		return err
	}
	// Operations on mapped memory are complete now, and those that share a stream with the unlock frame precede it.
	if r.wires[rank] != nil && (block != nil || r.inOrder(rank) == nil) {
		if err = r.ports[rank].Flush(); r.rt.abandoned() {
			return r.rt.Err()
		}
	}
	if block == nil {
		return cmp.Or(r.wires[rank].Unlock(exclusive), err)
	}
	waiter.Annotator.Sync()
	if block.lock.Release(exclusive) {
		r.wakeLockers(rank)
	}
	if failure := waiter.CompletedAtomic(r.team.doors[r.team.localRanks[rank]]); failure != nil {
		return failure
	}
	if err != nil {
		return err
	}
	return waiter.Polled()
}

// LockAll takes shared locks in rank order. When one is busy it gives back those that it holds before it
// waits, so that it can't deadlock with a rank that takes several exclusive locks. Each further
// attempt waits a little longer for a lock before it gives up, so that it can't starve either.
func (r *region) LockAll(a epoch.Assert) error {
	if a&epoch.NoCheck != 0 {
		r.rt.waiter.Annotator.Sync()
		return nil
	}
	for timeout := time.Duration(0); ; timeout = min(2*timeout+time.Millisecond, time.Second) {
		busy, err := r.acquireAll(timeout)
		if err != nil || busy == len(r.parts) {
			return err
		}
		if err := r.unlockBelow(busy); err != nil {
			return err
		}
		if _, err := r.acquire(busy, false, rwlock.Forever); err != nil {
			return err
		}
		if err := r.Unlock(busy, epoch.Shared, 0); err != nil {
			return err
		}
	}
}

// acquireAll takes shared locks in rank order, and returns how many it got.
func (r *region) acquireAll(timeout time.Duration) (int, error) {
	for rank := range r.parts {
		if acquired, err := r.acquire(rank, false, timeout); !acquired || err != nil {
			return rank, err
		}
	}
	return len(r.parts), nil
}

// unlockBelow gives up the shared locks on the ranks below end.
func (r *region) unlockBelow(end int) (err error) {
	for rank := range end {
		err = cmp.Or(err, r.Unlock(rank, epoch.Shared, 0))
	}
	return err
}

func (r *region) UnlockAll(a epoch.Assert) error {
	err := r.FlushAll()
	if a&epoch.NoCheck != 0 {
		return err
	}
	return cmp.Or(err, r.unlockBelow(len(r.parts)))
}
