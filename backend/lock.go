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
//
// An exclusive lock also holds the region's group lock, which keeps LockAll out. Usually that costs one load: a hold that
// is taken at once on the origin's node is signed, and the group lock finds it by that signature. Any other is counted.

import (
	"cmp"
	"context"
	"time"

	"github.com/oriel-rma/oriel/backend/internal/grouplock"
	"github.com/oriel-rma/oriel/backend/internal/rwlock"
	"github.com/oriel-rma/oriel/backend/internal/wire"
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Interruptible is the part of a Region whose waits can be given up.
type Interruptible interface {
	// LockContext is Lock, or returns ctx's error. The lock is then neither held nor waited for.
	LockContext(ctx context.Context, rank int, t epoch.LockType) error
	// Contended reports whether anyone waits for the lock on rank, which the caller holds. Calls for one rank must not overlap.
	Contended(ctx context.Context, rank int) (bool, error)
	// StartFlush and StartFlushAll are flushes with a request.
	StartFlush(rank int) (request.Request, error)
	StartFlushAll() (request.Request, error)
}

var forLock = wait.Reason{Text: wire.ForLock.Text, Mode: wait.Repoll}

func (r *region) Lock(rank int, t epoch.LockType, a epoch.Assert) error {
	// Fast path: there is no lock to take, or the lock is on this node and free.
	switch block := r.peer(rank).block; {
	case a&epoch.NoCheck != 0:
	case block == nil, t == epoch.Shared && !block.lock.Try(false), t != epoch.Shared && !block.lock.TrySigned(r.signature):
		return r.LockContext(context.Background(), rank, t)
	case t != epoch.Shared && !r.group.Admits(grouplock.Exclusive):
		r.releaseLock(rank, block, true)
		r.group.Left()
		return r.LockContext(context.Background(), rank, t)
	}
	r.rt.waiter.Annotator.Sync()
	return nil
}

func (r *region) LockContext(ctx context.Context, rank int, t epoch.LockType) error {
	if t == epoch.Shared {
		return r.acquire(ctx, rank, false, func() {})
	}
	for patience := grouplock.Standstill; ; patience *= grouplock.BackOff {
		if acquired, err := r.acquireExclusive(ctx, rank, patience); acquired || err != nil {
			return err
		}
	}
}

// acquireExclusive takes the group lock, and then rank's. A shared holder of that may itself be waiting for a LockAll.
// So once a LockAll has been kept waiting for longer than patience, this wait goes on without the group lock. If it can't then have
// that back at once it gives up rank's lock too, because to hold that would keep out shared locks that a LockAll does not.
func (r *region) acquireExclusive(ctx context.Context, rank int, patience time.Duration) (acquired bool, err error) {
	if err := r.group.Enter(ctx, grouplock.Exclusive, rank); err != nil {
		return false, err
	}
	inGroup := true
	var closedAt time.Time
	var timeout wait.Timeout
	defer timeout.Set(r.rt.waiter, false)
	err = r.acquire(ctx, rank, true, func() {
		inTheWay := inGroup && r.group.Closed()
		switch timeout.Set(r.rt.waiter, inTheWay); {
		case !inTheWay:
		case closedAt.IsZero():
			closedAt = time.Now()
		case time.Since(closedAt) >= patience:
			inGroup = false
			r.group.Leave(grouplock.Exclusive, rank)
		}
	})
	switch block := r.team.controlBlock(rank); {
	case err != nil && inGroup:
		r.group.Leave(grouplock.Exclusive, rank)
	case err != nil:
	case inGroup || r.group.TryEnter(grouplock.Exclusive, rank):
		r.rt.waiter.Annotator.Sync()
		return true, nil
	case block == nil:
		r.peer(rank).wire.GiveBack()
	default:
		r.releaseLock(rank, block, true)
	}
	return false, err
}

// acquire takes rank's own lock. It calls meanwhile now and then while it waits.
func (r *region) acquire(ctx context.Context, rank int, exclusive bool, meanwhile func()) error {
	block, owner := r.team.controlBlock(rank), r.team.members.At(rank)
	if block == nil {
		return r.peer(rank).wire.Lock(ctx, exclusive, meanwhile)
	}
	if block.lock.Try(exclusive) || !block.lock.Leased() && r.spinFor(&block.lock, exclusive) {
		r.rt.waiter.Annotator.Sync()
		return nil
	}
	waiter := block.lock.Join(exclusive)
	if block.lock.Leased() {
		r.rt.endpoint.Contend(owner, r.parts.at(rank).id)
	}
	var overtaking wait.Timeout
	defer overtaking.Set(r.rt.waiter, false)
	err := r.rt.waiter.UntilContext(ctx, forLock, func() int { return owner }, func() bool {
		meanwhile()
		overtaking.Set(r.rt.waiter, waiter.MayOvertake())
		return waiter.Retry()
	})
	if waiter.Leave() {
		r.wakeLockers(rank)
	}
	return err
}

// spinFor tries for a busy lock for some microseconds, at growing intervals. Each look takes the
// lock's cache line from its holder, and so lengthens the very epoch that it waits for.
func (r *region) spinFor(lock *rwlock.Lock, exclusive bool) bool {
	rounds, nextLook := 0, 16
	return r.rt.waiter.Spin(func() bool {
		if rounds++; rounds < nextLook {
			return false
		}
		nextLook += min(nextLook, 64)
		return lock.Try(exclusive)
	})
}

func (r *region) Contended(ctx context.Context, rank int) (bool, error) {
	if block := r.team.controlBlock(rank); block != nil {
		return block.lock.Contended(), nil
	}
	return r.peer(rank).wire.Contended(ctx)
}

func (r *region) releaseLock(rank int, block *controlBlock, exclusive bool) {
	if block.lock.Release(exclusive) {
		r.wakeLockers(rank)
	}
}

// wakeLockers wakes whoever may wait for the lock of rank, which is on this node: the
// node's members, and that rank's progress goroutine if it waits for other nodes.
func (r *region) wakeLockers(rank int) {
	r.team.wakeWaiters()
	if r.team.controlBlock(rank).lock.Proxied.Load() != 0 {
		r.rt.door(r.team.members.At(rank)).WakeProgress()
	}
}

// Unlock completes the operations on rank and gives up its lock, even if one of them was out of range.
// If the job fails first the lock stays held, because the operations may be incomplete.
func (r *region) Unlock(rank int, t epoch.LockType, a epoch.Assert) (err error) {
	if a&epoch.NoCheck != 0 {
		return r.peer(rank).port.Flush()
	}
	p := r.peer(rank)
	block, waiter, exclusive := p.block, r.rt.waiter, t == epoch.Exclusive
	if err := r.rt.batch.Flush(); err != nil {
		return err
	}
	// Operations on mapped memory are complete now, and those that share a stream with the unlock frame precede it.
	if p.wire != nil && (block != nil || r.inOrder(rank) == nil) {
		if err = p.port.Flush(); r.rt.abandoned() {
			return r.rt.Err()
		}
	}
	if block == nil {
		if err = cmp.Or(p.wire.Unlock(exclusive), err); exclusive && (err == nil || !r.rt.abandoned()) {
			waiter.Annotator.Sync()
			r.group.Leave(grouplock.Exclusive, rank)
		}
		return err
	}
	waiter.Annotator.Sync()
	var wake, signed bool
	if !exclusive {
		wake = block.lock.Release(false)
	} else if wake, signed = block.lock.ReleaseExclusive(); !signed {
		r.group.Leave(grouplock.Exclusive, rank)
	} else {
		r.group.Left()
	}
	if wake {
		r.wakeLockers(rank)
	}
	if failure := waiter.CompletedAtomic(p.door); failure != nil {
		return failure
	}
	if err != nil {
		return err
	}
	return waiter.Polled()
}
