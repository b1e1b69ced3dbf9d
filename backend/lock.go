package backend

import (
	"cmp"
	"time"

	"github.com/oriel-rma/oriel/backend/internal/rwlock"
	"github.com/oriel-rma/oriel/backend/internal/wire"
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/wait"
)

var forLock = wait.Reason{Text: wire.ForLock.Text, Mode: wait.Repoll}

func (r *region) Lock(rank int, t epoch.LockType, a epoch.Assert) error {
	if c := r.team.controlBlock(rank); a&epoch.NoCheck != 0 || c != nil && c.lock.Try(t == epoch.Exclusive) {
		r.rt.waiter.Annotator.Sync()
		return nil
	}
	_, err := r.acquire(rank, t == epoch.Exclusive, rwlock.Forever)
	return err
}

func (r *region) acquire(rank int, exclusive bool, patience time.Duration) (acquired bool, err error) {
	c := r.team.controlBlock(rank)
	switch {
	case c == nil:
		return r.requests[rank].Lock(exclusive, patience)
	case c.lock.Try(exclusive):
		r.rt.waiter.Annotator.Sync()
		return true, nil
	}
	waiter := c.lock.Join(exclusive, patience)
	if c.lock.Leased() {
		r.rt.endpoint.Contend(r.team.members[rank], r.parts[rank].id)
	}
	err = r.rt.waiter.Until(forLock, func() int { return r.team.members[rank] }, func() (over bool) {
		over, acquired = waiter.Retry()
		return over
	})
	if waiter.Leave() {
		r.wakeLockers(rank)
	}
	return acquired, err
}

func (r *region) wakeLockers(rank int) {
	r.team.ring()
	if r.team.controlBlock(rank).lock.Proxied.Load() != 0 {
		r.rt.door(r.team.members[rank]).WakeProgress()
	}
}

func (r *region) Unlock(rank int, t epoch.LockType, a epoch.Assert) error {
	if a&epoch.NoCheck != 0 {
		return r.ports[rank].Flush()
	}
	return r.unlock(rank, t == epoch.Exclusive)
}

// unlock completes the operations on rank and gives up its lock, even if one of them was refused.
func (r *region) unlock(rank int, exclusive bool) (err error) {
	c := r.team.controlBlock(rank)
	if c == nil {
		return r.unlockRemote(rank, exclusive)
	}
	if r.requests[rank] != nil {
		if err = r.ports[rank].Flush(); r.rt.abandoned() {
			return r.rt.Err()
		}
	}
	r.rt.waiter.Annotator.Sync()
	if c.lock.Release(exclusive) {
		r.wakeLockers(rank)
	}
	cpu.FenceAfterAtomic()
	r.team.doors[r.team.localRanks[rank]].WakeWatchers()
	if rank == r.team.rank || r.rt.waiter.Shares() {
		return cmp.Or(err, r.rt.waiter.Tick())
	}
	return err
}

func (r *region) unlockRemote(rank int, exclusive bool) (err error) {
	if r.inOrder(rank) == nil {
		err = r.ports[rank].Flush()
	}
	if r.rt.abandoned() {
		return r.rt.Err()
	}
	return cmp.Or(r.requests[rank].Unlock(exclusive), err, r.rt.waiter.Tick())
}

// LockAll gives back what it holds before it waits, so that it can't deadlock
// with a rank that takes several exclusive locks. Each further attempt waits a
// little longer for a lock before it does so, so that it can't starve either.
func (r *region) LockAll(a epoch.Assert) error {
	if a&epoch.NoCheck != 0 {
		r.rt.waiter.Annotator.Sync()
		return nil
	}
	for patience := time.Duration(0); ; patience = min(2*patience+time.Millisecond, time.Second) {
		busy, err := r.acquireAll(patience)
		if err != nil || busy == len(r.parts) {
			return err
		}
		if err := r.unlockBelow(busy); err != nil {
			return err
		}
		if _, err := r.acquire(busy, false, rwlock.Forever); err != nil {
			return err
		}
		if err := r.unlock(busy, false); err != nil {
			return err
		}
	}
}

// acquireAll takes shared locks in rank order, and returns how many it got.
func (r *region) acquireAll(patience time.Duration) (int, error) {
	for rank := range r.parts {
		if acquired, err := r.acquire(rank, false, patience); !acquired || err != nil {
			return rank, err
		}
	}
	return len(r.parts), nil
}

func (r *region) unlockBelow(end int) (err error) {
	for rank := range end {
		err = cmp.Or(err, r.unlock(rank, false))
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
