package win_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func TestPassiveTarget(t *testing.T) {
	ranktest.Run(t, 4, ranktest.InTurn(
		onEveryMemory(exclusiveLocksExclude, sharedLocksAreShared, flushesComplete, localFlushesFreeTheBuffer,
			noCheckLocksWork, syncWorksAtAnyTime),
		onBothMemories(lockIsHeldOnReturn, lockAllGivesWayToTwoExclusiveLocks, nobodyStarves),
	))
}

// locker takes a lock that covers the target, and returns what gives it up.
type locker func(r *rank, w *win.Win, target int) (unlock func())

func lockAs(t epoch.LockType) locker {
	return func(r *rank, w *win.Win, target int) func() {
		r.ok(w.Lock(target, t))
		return func() { r.ok(w.Unlock(target)) }
	}
}

func lockAll(r *rank, w *win.Win, _ int) func() {
	r.ok(w.LockAll())
	return func() { r.ok(w.UnlockAll()) }
}

// excluding is each pair of locks that can't be held together.
var excluding = [][2]locker{
	{lockAs(epoch.Exclusive), lockAs(epoch.Exclusive)},
	{lockAs(epoch.Exclusive), lockAs(epoch.Shared)},
	{lockAs(epoch.Shared), lockAs(epoch.Exclusive)},
	{lockAs(epoch.Exclusive), lockAll},
	{lockAll, lockAs(epoch.Exclusive)},
}

func exclusiveLocksExclude(r *rank) {
	const rounds = 10
	w := openWindow[int64](r, 1)
	for range rounds {
		var count int64
		r.ok(w.Lock(1, epoch.Exclusive), w.Get(mpi.Val(&count), 1, w.at(1, 0)), w.Flush(1))
		r.ok(w.Put(scalar(count+1), 1, w.at(1, 0)), w.Unlock(1))
	}
	w.holds(1, int64(rounds*r.size))
	w.free()
}

func sharedLocksAreShared(r *rank) {
	w := openWindow[int64](r, 1)
	for target := range r.size {
		r.ok(w.Lock(target, epoch.Shared))
	}
	r.barrier() // every rank holds every lock
	for target := range r.size {
		r.ok(w.Accumulate(scalar[int64](1), target, w.at(target, 0), mpi.Sum), w.Unlock(target))
	}
	w.holds(r.me, int64(r.size))
	w.free()
}

// The holder makes no operation before the barrier, so a lock that was taken lazily would go to the others.
func lockIsHeldOnReturn(r *rank) {
	w := openWindow[int64](r, 1)
	for i, pair := range excluding {
		target := i % r.size
		if r.me == 0 {
			unlock := pair[0](r, w.Win, target)
			r.barrier()
			dawdle()
			w.store(int64(i+1), target, 0)
			unlock()
		} else {
			r.barrier()
			unlock := pair[1](r, w.Win, target)
			assert.EqualValues(r, i+1, w.load(target, 0), "pair %d", i)
			unlock()
		}
		r.barrier()
	}
	w.free()
}

// A LockAll that kept one lock while it waited for the other would deadlock in one of the two orders.
func lockAllGivesWayToTwoExclusiveLocks(r *rank) {
	w := openWindow[int64](r, 1)
	for i, order := range [][2]int{{3, 0}, {0, 3}, {2, 1}} {
		if r.me == 1 {
			r.ok(w.Lock(order[0], epoch.Exclusive))
			r.barrier()
			dawdle()
			r.ok(w.Lock(order[1], epoch.Exclusive))
			for _, target := range order {
				r.ok(w.Put(scalar(int64(i+1)), target, 0), w.Unlock(target))
			}
		} else {
			r.barrier()
			r.ok(w.LockAll())
			assert.Equal(r, []int64{int64(i + 1), int64(i + 1)}, []int64{w.load(order[0], 0), w.load(order[1], 0)})
			r.ok(w.UnlockAll())
		}
		r.barrier()
	}
	w.free()
}

// Three ranks keep the lock busy until the fourth has had it. If that one starves, the job hangs.
func nobodyStarves(r *rank) {
	const target, served, turns = 1, 0, 0
	for i, pair := range excluding {
		w, count := openWindow[int64](r, 1), openWindow[int64](r, 1)
		r.ok(count.LockAll())
		if r.me == i%r.size {
			until(func() bool { return count.load(target, turns) >= int64(r.size) })
			unlock := pair[1](r, w.Win, target)
			w.store(1, target, served)
			unlock()
		}
		for over := r.me == i%r.size; !over; {
			unlock := pair[0](r, w.Win, target)
			r.ok(errorOf(win.FetchOp[int64](count.Win, 1, target, turns, mpi.Sum)))
			dawdle() // so that shared holders overlap
			over = w.load(target, served) == 1
			unlock()
		}
		r.ok(count.UnlockAll())
		w.holds(target, 1)
		count.free()
		w.free()
	}
}

func flushesComplete(r *rank) {
	w, peer := openWindow[int64](r, 1), r.next()
	byLockAll(r, w.Win, func() {
		for i, flush := range []func() error{func() error { return w.Flush(peer) }, w.FlushAll} {
			r.ok(w.Put(scalar(int64(i+1)), peer, w.at(peer, 0)), flush())
			w.holds(r.me, int64(i+1))
		}
	})
	w.free()
}

func localFlushesFreeTheBuffer(r *rank) {
	n, peer := scaled(32<<10), r.next()
	w := openWindow[int64](r, n)
	for i, flush := range []func() error{func() error { return w.FlushLocal(peer) }, w.FlushLocalAll} {
		byLock(r, w.Win, func() {
			buffer := counting[int64](i, n)
			r.ok(w.Put(mpi.Buf(buffer), peer, w.at(peer, 0)), flush())
			clear(buffer)
			r.ok(w.Flush(peer), w.Get(mpi.Buf(buffer), peer, w.at(peer, 0)), flush())
			assertSame(r, counting[int64](i, n), buffer)
		})
	}
	w.free()
}

func noCheckLocksWork(r *rank) {
	w, peer := openWindow[int64](r, 3), r.next()
	r.ok(w.Lock(peer, epoch.Exclusive, epoch.NoCheck), w.Put(scalar[int64](1), peer, w.at(peer, 0)), w.Unlock(peer))
	w.holds(r.me, 1, 0, 0)
	r.ok(w.LockAll(epoch.NoCheck), w.Put(scalar[int64](2), peer, w.at(peer, 1)), w.UnlockAll())
	byLock(r, w.Win, func() { w.store(3, peer, 2) }) // they must have left the lock as it was
	w.holds(r.me, 1, 2, 3)
	w.free()
}

func syncWorksAtAnyTime(r *rank) {
	w := openWindow[int64](r, 1)
	r.ok(w.Sync())
	for _, during := range everySynchronisation {
		during(r, w.Win, func() { r.ok(w.Accumulate(scalar[int64](1), r.next(), w.at(r.next(), 0), mpi.Sum), w.Sync()) })
	}
	w.holds(r.me, 4)
	w.free()
}
