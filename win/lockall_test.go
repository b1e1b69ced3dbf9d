package win_test

import (
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
)

func TestLockAllAndExclusiveLocks(t *testing.T) {
	ranktest.Run(t, 5, once(lockAllWaitsOneStepOfEachWorker, exclusiveLockWaitsOneStepOfEachReader, goroutinesCannotKeepLockAllOut,
		holdersMayWaitForRanksThatFairnessKeepsOut, sharedHolderMayWaitForALockAll, transfersKeepTheirSum))
}

// A step outlasts the first interval in which waiters may overtake.
const step = 60 * time.Millisecond

// Besides the step that is under way, a worker may take one while the other mode's request travels, and one when it overtakes.
// Where its rank has other workers, it may follow the first and the last of these with a nested lock.
const maxSteps, maxNestedSteps = 3, 5

// work takes steps under a lock, the first of them out of phase, until target's element is set. It calls begun within the first.
func work(r *rank, w *window[int64], lock locker, target, limit int, begun func()) {
	steps := 0
	for over := false; !over; steps++ {
		unlock := lock(r, w.Win, target)
		if over = w.load(target, 0) != 0; steps == 0 {
			begun()
			time.Sleep(step * time.Duration(target+1) / time.Duration(r.size))
		} else if !over {
			time.Sleep(step)
		}
		unlock()
	}
	assert.LessOrEqual(r, steps-1, limit, "steps on rank %d, with the one that was under way", target)
}

func stopWorkers(r *rank, w *window[int64]) {
	r.barrier()
	r.ok(w.LockAll())
	for target := range r.size {
		w.store(1, target, 0)
	}
	r.ok(w.UnlockAll())
}

func lockAllWaitsOneStepOfEachWorker(r *rank) {
	w := openWindow[int64](r, 1)
	if r.me == 3 {
		stopWorkers(r, w)
	} else {
		work(r, w, lockAs(epoch.Exclusive), r.me, maxSteps, r.barrier)
	}
	w.free()
}

func exclusiveLockWaitsOneStepOfEachReader(r *rank) {
	const target = 4
	w := openWindow[int64](r, 1)
	if r.me == 1 {
		r.barrier()
		r.ok(w.Lock(target, epoch.Exclusive), w.Put(scalar[int64](1), target, 0), w.Unlock(target))
	} else {
		work(r, w, lockAll, target, maxSteps, func() { r.barrier(); time.Sleep(step * time.Duration(r.me) / 10) })
	}
	w.free()
}

// Rank 0 holds some exclusive lock at all times, and a rank that holds one may take another.
func goroutinesCannotKeepLockAllOut(r *rank) {
	w := openWindow[int64](r, 1)
	switch r.me {
	case 0:
		var begun, workers sync.WaitGroup
		for _, target := range []int{0, 2, 4} {
			begun.Add(1)
			workers.Go(func() { work(r, w, lockAs(epoch.Exclusive), target, maxNestedSteps, begun.Done) })
		}
		begun.Wait()
		r.barrier()
		workers.Wait()
	case 3:
		stopWorkers(r, w)
	default:
		r.barrier()
	}
	w.free()
}

// Rank 1 holds its lock until rank 4 has had one of the same kind, which rank 2 waits to exclude.
func holdersMayWaitForRanksThatFairnessKeepsOut(r *rank) {
	for _, pair := range [][2]locker{{lockAll, lockAs(epoch.Exclusive)}, {lockAs(epoch.Exclusive), lockAll}} {
		w := openWindow[int64](r, 1)
		if r.me == 1 {
			unlock := pair[0](r, w.Win, r.me)
			r.barrier()
			r.ok(errorOf(r.world.Recv(mpi.Buffer{}, 4, 0)))
			unlock()
		} else {
			r.barrier()
		}
		switch r.me {
		case 2:
			pair[1](r, w.Win, r.me)()
		case 4:
			time.Sleep(step / 4)
			pair[0](r, w.Win, r.me)()
			r.ok(r.world.Send(mpi.Buffer{}, 1, 0))
		}
		w.free()
	}
}

// Ranks 1 and 4 wait for an exclusive lock behind rank 0's shared one, which lasts until rank 2 has had LockAll.
func sharedHolderMayWaitForALockAll(r *rank) {
	w := openWindow[int64](r, 1)
	if r.me == 0 {
		r.ok(w.Lock(0, epoch.Shared))
	}
	r.barrier()
	switch r.me {
	case 0:
		r.ok(errorOf(r.world.Recv(mpi.Buffer{}, 2, 0)), w.Unlock(0))
	case 1, 4:
		r.ok(w.Lock(0, epoch.Exclusive), w.Accumulate(scalar[int64](1), 0, 0, mpi.Sum), w.Unlock(0))
	case 2:
		time.Sleep(step / 4)
		r.ok(w.LockAll(), r.world.Send(mpi.Buffer{}, 0, 0))
		assert.Zero(r, w.load(0, 0))
		r.ok(w.UnlockAll())
	}
	w.holds(0, 2)
	w.free()
}

// A transfer holds two exclusive locks, and leaves the sum wrong for a moment.
func transfersKeepTheirSum(r *rank) {
	w, random := openWindow[int64](r, 1), rand.New(rand.NewPCG(2, uint64(r.me)))
	for range 30 {
		if random.IntN(3) == 0 {
			var sum int64
			r.ok(w.LockAll())
			for target := range r.size {
				sum += w.load(target, 0)
			}
			r.ok(w.UnlockAll())
			assert.Zero(r, sum)
			continue
		}
		from := random.IntN(r.size - 1)
		to := from + 1 + random.IntN(r.size-1-from)
		r.ok(w.Lock(from, epoch.Exclusive))
		w.store(w.load(from, 0)-1, from, 0)
		r.ok(w.Lock(to, epoch.Exclusive))
		w.store(w.load(to, 0)+1, to, 0)
		r.ok(w.Unlock(from), w.Unlock(to))
	}
	w.free()
}
