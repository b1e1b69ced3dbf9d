package win_test

import (
	"errors"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
)

// Between hosts, a rank that keeps taking one lock holds on to it between its epochs. No program may notice.
func TestRepeatedLocks(t *testing.T) {
	ranktest.Run(t, 4, onBothMemories(everyRankGetsALockThatAnotherKeptTaking, emptyEpochsStarveNobody,
		burstsOfLocksExclude, goroutinesTakeTurnsAtALock, everyUnlockCompletes))
}

func relock(r *rank, w *window[int64], lock locker, target int) {
	for range 8 {
		lock(r, w.Win, target)()
	}
}

// The second rank is the target itself, one on its host or one on another, and comes between epochs or during one.
func everyRankGetsALockThatAnotherKeptTaking(r *rank) {
	const first, target = 0, 3
	for i, pair := range excluding {
		for second := 1; second < r.size; second++ {
			w, during := openWindow[int64](r, 1), (i+second)%2 == 0
			if r.me == first {
				relock(r, w, pair[0], target)
				unlock := pair[0](r, w.Win, target)
				if during {
					r.barrier()
					dawdle()
				}
				r.ok(w.Put(scalar[int64](7), target, 0))
				unlock()
			}
			if r.me != first || !during {
				r.barrier()
			}
			if r.me == second {
				unlock := pair[1](r, w.Win, target)
				assert.EqualValues(r, 7, w.load(target, 0), "pair %d, rank %d", i, second)
				unlock()
			}
			w.free()
		}
	}
}

func everyUnlockCompletes(r *rank) {
	w, peer := openWindow[int64](r, 1), r.next()
	for round := range int64(8) {
		earlier := int64(-1)
		r.ok(w.Lock(peer, epoch.Exclusive), w.FetchAndOp(scalar[int64](1), mpi.Val(&earlier), peer, 0, mpi.Sum), w.Unlock(peer))
		assert.Equal(r, round, earlier)
	}
	w.free()
}

func emptyEpochsStarveNobody(r *rank) {
	w := openWindow[int64](r, 1)
	if r.me == 0 {
		relock(r, w, lockAs(epoch.Exclusive), 3)
	}
	r.barrier()
	if r.me != 0 {
		lockAs(epoch.Exclusive)(r, w.Win, 3)()
	}
	served := mpi.Must(r.world.Ibarrier())
	until(func() bool {
		relock(r, w, lockAs(epoch.Exclusive), 3)
		return mpi.Must(served.Test())
	})
	w.free()
}

// A writer leaves two counts unequal for a moment, and loses an increment if it is not alone.
func burstsOfLocksExclude(r *rank) {
	const target = 2
	random := rand.New(rand.NewPCG(1, uint64(r.me)))
	for range 4 {
		w, writes, counts := openWindow[int64](r, 2), int64(0), make([]int64, 2)
		for range 6 {
			lock := random.IntN(3)
			for range random.IntN(8) {
				unlock := []locker{lockAs(epoch.Exclusive), lockAs(epoch.Shared), lockAll}[lock](r, w.Win, target)
				r.ok(w.Get(mpi.Buf(counts), target, 0), w.Flush(target))
				if assert.Equal(r, counts[0], counts[1]); lock == 0 {
					r.ok(w.Put(scalar(counts[0]+1), target, 0), w.Flush(target), w.Put(scalar(counts[0]+1), target, 1))
					writes++
				}
				unlock()
			}
			dawdle()
		}
		writes = mpi.Must(mpi.AllreduceValue(r.world, writes, mpi.Sum))
		w.holds(target, writes, writes)
		w.free()
	}
}

// One goroutine's Lock can begin before another's Unlock has returned. A hold that got lost would hang the last lock.
func goroutinesTakeTurnsAtALock(r *rank) {
	const target, turns = 3, 20
	w := openWindow[int64](r, 1)
	if r.me == 0 {
		var workers sync.WaitGroup
		for _, t := range []epoch.LockType{epoch.Shared, epoch.Shared, epoch.Exclusive} {
			workers.Go(func() {
				for taken := 0; taken < turns; {
					if err := w.Lock(target, t); errors.Is(err, mpi.ErrRMASync) {
						dawdle()
					} else {
						r.ok(err, w.Accumulate(scalar[int64](1), target, 0, mpi.Sum), w.Unlock(target))
						taken++
					}
				}
			})
		}
		workers.Wait()
	}
	r.barrier()
	unlock := lockAs(epoch.Exclusive)(r, w.Win, target)
	assert.EqualValues(r, 3*turns, w.load(target, 0))
	unlock()
	w.free()
}
