package win_test

import (
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func TestCallsThatRace(t *testing.T) {
	ranktest.Run(t, 2, onBothMemories(oneOfEachCallSucceeds, freeRefusesOthersAtOnce, lockIsNotHeldUntilGranted,
		fenceAdmitsNothingUntilItReturns, completeEndsAWaitForThePost))
}

func TestGoroutinesShareTest(t *testing.T) {
	ranktest.Run(t, 4, onBothMemories(oneGoroutineSeesTheExposureEnd))
}

func TestFailedOperationOpensNoEpoch(t *testing.T) {
	ranktest.Run(t, 2, onMemory([]memoryKind{dynamicAllocated, dynamicOrdinary}, unattachedAddressAfterAFence))
}

// together makes the call in several goroutines, which spin until all are ready, and returns their errors.
func together(n int, call func() error) []error {
	var ready atomic.Int32
	errs := make([]error, n)
	concurrently(n, func(i int) {
		ready.Add(1)
		for spins := 1; int(ready.Load()) < n; spins++ {
			if spins%1024 == 0 {
				runtime.Gosched()
			}
		}
		errs[i] = call()
	})
	return errs
}

// meanwhile makes a call that blocks on the other rank, which is in a barrier. It runs f while the call is under way, and then joins that barrier.
func meanwhile(r *rank, call func() error, underWay func() bool, f func()) {
	var calling sync.WaitGroup
	calling.Go(func() { assert.NoError(r, call()) })
	for !underWay() {
		runtime.Gosched()
	}
	f()
	r.barrier()
	calling.Wait()
}

func oneOfEachCallSucceeds(r *rank) {
	w, peer := openWindow[int64](r, 1), r.next()
	origins, targets := r.group(r.previous()), r.group(peer)
	for range scaled(80) {
		for _, call := range []func() error{
			func() error { return w.Lock(peer, epoch.Exclusive) },
			func() error { return w.Unlock(peer) },
			func() error { return w.LockAll() },
			w.UnlockAll,
			func() error { return w.Post(origins) },
			func() error { return w.Start(targets) },
			w.Complete,
			w.Wait,
		} {
			successes := 0
			for _, err := range together(2, call) {
				if err == nil {
					successes++
				} else {
					r.refused(err, mpi.ErrRMASync)
				}
			}
			require.Equal(r, 1, successes)
		}
	}
	passesRound(w)
	errs := together(2, w.Free)
	assert.Contains(r, errs, nil)
	r.refused(errors.Join(errs...), mpi.ErrWin, "freed")
}

func freeRefusesOthersAtOnce(r *rank) {
	w := openWindow[int64](r, 1)
	if r.me == 0 {
		r.ok(w.Lock(1, epoch.Shared), w.Unlock(1)) // so that the next Lock could take the fast path
		freed := func() bool { return w.Sync() != nil }
		meanwhile(r, w.Free, freed, func() { r.allRefused(everyCall(w.Win), mpi.ErrWin, "freed") })
	} else {
		r.barrier()
		w.free()
	}
	next := openHolding[int64](r, 5)
	r.refused(w.Put(scalar[int64](9), r.next(), 0), mpi.ErrWin, "freed")
	next.holds(r.me, 5)
	next.free()
}

func lockIsNotHeldUntilGranted(r *rank) {
	w := openHolding[int64](r, 5)
	if r.me == 1 {
		r.ok(w.Lock(1, epoch.Exclusive), r.world.Barrier(), r.world.Barrier(), w.Unlock(1))
	} else {
		r.barrier()
		asking := func() bool { return w.FlushLocalAll() == nil }
		meanwhile(r, func() error { return w.Lock(1, epoch.Exclusive) }, asking, func() {
			noOperationReaches(w, 1)
			r.outOfTurn("rank 1", w.Unlock(1), w.Flush(1), w.Lock(1, epoch.Shared))
			r.outOfTurn("call Unlock", w.Fence(), w.Free(), w.LockAll())
		})
		r.ok(w.Unlock(1))
	}
	w.holds(r.me, 5)
	w.free()
}

func fenceAdmitsNothingUntilItReturns(r *rank) {
	w := openHolding[int64](r, 5)
	if r.me == 1 {
		r.ok(r.world.Barrier(), w.Fence())
	} else {
		const advice = "another goroutine is in Fence"
		put := func() error { return w.Put(scalar[int64](9), 1, 0) }
		fencing := func() bool { return strings.Contains(put().Error(), advice) }
		meanwhile(r, func() error { return w.Fence() }, fencing, func() {
			r.outOfTurn(advice, w.Fence(), w.Free(), w.Lock(1, epoch.Shared), w.LockAll(), w.Start(r.group(1)), w.Post(r.group(1)))
		})
	}
	w.holds(r.me, 5)
	w.free()
}

// The put waits for a Post that comes only when Complete has begun, so it finds its epoch over.
func completeEndsAWaitForThePost(r *rank) {
	w := openHolding[int64](r, 5)
	if r.me == 1 {
		r.ok(r.world.Barrier(), w.Post(r.group(0)), w.Wait())
	} else {
		r.ok(w.Start(r.group(1)))
		var putting sync.WaitGroup
		putting.Go(func() { r.refused(w.Put(scalar[int64](9), 1, 0), mpi.ErrRMASync) })
		dawdle()
		completing := func() bool { return strings.Contains(w.LockAll().Error(), "another goroutine is in Complete") }
		meanwhile(r, w.Complete, completing, func() {})
		putting.Wait()
	}
	w.holds(r.me, 5)
	w.free()
}

func oneGoroutineSeesTheExposureEnd(r *rank) {
	w := openWindow[int64](r, r.size)
	for round := range int64(10) {
		if r.me != 0 {
			r.ok(w.Start(r.group(0)), w.Put(scalar(round+1), 0, r.me), w.Complete())
			continue
		}
		r.ok(w.Post(r.group(1, 2, 3)))
		var ends atomic.Int32
		concurrently(4, func(int) {
			done, err := w.Test()
			for !done && err == nil {
				done, err = w.Test()
			}
			if !done {
				r.refused(err, mpi.ErrRMASync, "call Post")
				return
			}
			ends.Add(1)
			assert.NoError(r, err)
			assert.Equal(r, []int64{0, round + 1, round + 1, round + 1}, w.mem)
		})
		require.EqualValues(r, 1, ends.Load())
	}
	w.free()
}

// Only on Direct is the fault sure to be found by the operation's own call. If it is not, that call has succeeded.
func unattachedAddressAfterAFence(r *rank) {
	w := openHolding[int64](r, 5)
	one, got := scalar[int64](1), scalar[int64](0)
	for _, target := range []int{r.me, r.next()} {
		disp := w.at(target, 1<<20)
		for _, operation := range []func() error{
			func() error { return w.Put(one, target, disp) },
			func() error { return w.Put(one, target, disp, win.As(1, mpi.Int64)) },
			func() error { return w.Get(got, target, disp) },
			func() error { return w.Get(got, target, disp, win.As(1, mpi.Int64)) },
			func() error { return w.Accumulate(one, target, disp, mpi.Sum) },
			func() error { return w.Accumulate(nines(2), target, disp, mpi.Sum) },
			func() error { return w.GetAccumulate(one, got, target, disp, mpi.Sum) },
			func() error { return w.FetchAndOp(one, got, target, disp, mpi.Sum) },
			func() error { return w.CompareAndSwap(one, one, got, target, disp) },
		} {
			r.ok(w.Fence())
			err := errors.Join(operation(), operation())
			if err != nil {
				r.ok(w.Lock(target, epoch.Shared), w.Unlock(target))
			} else {
				assert.NotEqual(r, backend.Direct, w.Engine(target))
				r.outOfTurn("another Fence", w.Lock(target, epoch.Shared))
			}
			r.refused(errors.Join(err, w.Fence()), mpi.ErrRMARange)

			// A failure takes back only its own operation.
			r.ok(w.Get(got, r.me, w.at(r.me, 0)))
			r.refused(w.Put(one, r.me, w.at(r.me, 1<<20)), mpi.ErrRMARange)
			r.outOfTurn("another Fence", w.Lock(target, epoch.Shared))
		}
	}
	r.ok(w.Fence())
	w.holds(r.me, 5)
	w.free()
}
