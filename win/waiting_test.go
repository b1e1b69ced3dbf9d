package win_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
	"github.com/oriel-rma/oriel/win"
)

func TestWaitsThatCanBeGivenUp(t *testing.T) {
	ranktest.Run(t, 4, ranktest.InTurn(
		onEveryMemory(requestsOfFlushesComplete, awaitSeesEveryKindOfWrite),
		onBothMemories(goroutinesShareAndTakeTurns, givingUpAtRandomLosesNothing),
		onMemory([]memoryKind{dynamicOrdinary}, requestOfAFlushReportsARange),
		once(readersShareOneEpoch, noReaderJoinsWhileAWriterWaits, givingUpLeavesNothingWaiting, withLockUnlocksHoweverFEnds,
			awaitEndsWithItsContextOrWindow, badArgumentsOfWaitsAreRefused, errorsGiveTheWindowsName, errhandlerCanBeRestored),
	))
}

var background = context.Background()

// briefly is a context that ends once a wait is likely to have begun.
func briefly() context.Context {
	ctx, cancel := context.WithTimeout(background, 3*time.Millisecond)
	_ = cancel // the timeout releases the context
	return ctx
}

func nothing() error { return nil }

func mustNotRun(r *rank) func() error {
	return func() error { assert.Fail(r, "f has run"); return nil }
}

func requestsOfFlushesComplete(r *rank) {
	n, peer := scaled(8<<10), r.next()
	w := openWindow[int64](r, n)
	var last req.Request
	byLockAll(r, w.Win, func() {
		for i, start := range []func() (req.Request, error){func() (req.Request, error) { return w.Rflush(peer) }, w.RflushAll} {
			r.ok(w.Put(mpi.Buf(counting[int64](i+1, n)), peer, w.at(peer, 0)))
			flush := mpi.Must(start())
			<-flush.Done()
			r.ok(flush.WaitContext(background))
			w.holds(r.me, counting[int64](i+1, n)...)

			var got int64
			r.ok(w.Get(mpi.Val(&got), peer, w.at(peer, 0)))
			flush = mpi.Must(start())
			until(func() bool { return mpi.Must(flush.Test()) })
			assert.EqualValues(r, i+1, got)
		}
		finish(r)(w.Rflush(mpi.ProcNull))
		finish(r)(w.Rflush(r.me))
		last = mpi.Must(w.RflushAll())
	})
	r.ok(last.Wait())
	w.free()
}

func requestOfAFlushReportsARange(r *rank) {
	w, peer := openWindow[int64](r, 1), r.next()
	w.SetName("table")
	byLockAll(r, w.Win, func() {
		err := w.Put(scalar[int64](1), peer, w.at(peer, 1<<20))
		flush, startErr := w.Rflush(peer)
		r.refused(errors.Join(err, startErr, flush.Wait()), mpi.ErrRMARange, `window "table"`)
	})
	w.free()
}

func awaitSeesEveryKindOfWrite(r *rank) {
	w := openWindow[int32](r, 2)
	writes := []func(value int32){
		func(value int32) { w.store(value, r.next(), 1) },
		func(value int32) {
			r.ok(w.Accumulate(scalar(value), r.next(), w.at(r.next(), 1), mpi.Max), w.FlushAll())
		},
	}
	for i, write := range writes {
		await := func() {
			assert.EqualValues(r, i+1, mpi.Must(win.Await(background, w.Win, w.at(r.me, 1), func(v int32) bool { return v > int32(i) })))
		}
		if r.me != 0 {
			await()
		}
		dawdle()
		r.ok(w.LockAll())
		write(int32(i + 1))
		if r.ok(w.UnlockAll()); r.me == 0 {
			await()
		}
	}
	w.free()
}

// A writer leaves two counts unequal for a moment, and loses an increment if it is not alone.
func updateOrRead(ctx context.Context, r *rank, w *window[int64], t epoch.LockType, writes *atomic.Int64) error {
	const target = 2
	return w.WithLock(ctx, target, t, func() error {
		counts := make([]int64, 2)
		r.ok(w.Get(mpi.Buf(counts), target, 0), w.Flush(target))
		if assert.Equal(r, counts[0], counts[1]); t == epoch.Shared {
			return nil
		}
		writes.Add(1)
		return errors.Join(w.Put(scalar(counts[0]+1), target, 0), w.Flush(target), w.Put(scalar(counts[0]+1), target, 1))
	})
}

func mixLocks(r *rank, call func(w *window[int64], t epoch.LockType, writes *atomic.Int64)) {
	w := openWindow[int64](r, 2)
	var writes, calls atomic.Int64
	inGoroutines(8, func() {
		call(w, []epoch.LockType{epoch.Exclusive, epoch.Shared, epoch.Shared}[calls.Add(1)%3], &writes)
	})
	lockAll(r, w.Win, 0)()
	total := mpi.Must(mpi.AllreduceValue(r.world, writes.Load(), mpi.Sum))
	w.holds(2, total, total)
	lockAs(epoch.Exclusive)(r, w.Win, 2)()
	w.free()
}

func goroutinesShareAndTakeTurns(r *rank) {
	mixLocks(r, func(w *window[int64], t epoch.LockType, writes *atomic.Int64) {
		r.ok(updateOrRead(background, r, w, t, writes))
	})
}

func givingUpAtRandomLosesNothing(r *rank) {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(3, uint64(r.me)))
	mixLocks(r, func(w *window[int64], t epoch.LockType, writes *atomic.Int64) {
		mu.Lock()
		ctx, cancel := context.WithTimeout(background, time.Microsecond<<random.IntN(13))
		mu.Unlock()
		defer cancel()
		if err := updateOrRead(ctx, r, w, t, writes); err != nil {
			assert.Equal(r, context.DeadlineExceeded, err)
		}
	})
}

// Each reader stays until all three are inside. One that leaves early has still completed its operation.
func readersShareOneEpoch(r *rank) {
	w, peer := openWindow[int64](r, 1), r.next()
	var inside sync.WaitGroup
	inside.Add(3)
	inGoroutines(1, func() {
		earlier := int64(-1)
		r.ok(w.WithLock(background, peer, epoch.Shared, func() error {
			inside.Done()
			inside.Wait()
			return w.FetchAndOp(scalar[int64](1), mpi.Val(&earlier), peer, 0, mpi.Sum)
		}))
		assert.Contains(r, []int64{0, 1, 2}, earlier)
	})
	w.holds(r.me, 3)
	w.free()
}

// The writer is on the reader's rank, on its host, on the target's host, or the target. The later rounds have leases.
func noReaderJoinsWhileAWriterWaits(r *rank) {
	const reader, target = 0, 3
	w := openWindow[int64](r, 1)
	for writer := range r.size {
		ctx, giveUp := context.WithCancel(background)
		var writing sync.WaitGroup
		write := func() {
			writing.Go(func() { assert.Equal(r, context.Canceled, w.WithLock(ctx, target, epoch.Exclusive, mustNotRun(r))) })
		}
		withdraw := func() { r.barrier(); giveUp(); writing.Wait() }
		if r.me != reader {
			if r.barrier(); r.me == writer {
				write()
			}
			withdraw()
		} else {
			relock(r, w, lockAs(epoch.Shared), target)
			r.ok(w.WithLock(background, target, epoch.Shared, func() error {
				if r.barrier(); r.me == writer {
					write()
				}
				for keptOut := 0; keptOut < 3; {
					if w.WithLock(briefly(), target, epoch.Shared, nothing) == nil {
						keptOut = 0
					} else {
						keptOut++
					}
				}
				withdraw()
				return w.WithLock(background, target, epoch.Shared, nothing) // joins once more, although the epoch has not ended
			}))
		}
		r.barrier()
	}
	w.free()
}

// After the others have given up, rank 0 takes what a wait that was left behind would keep it from: their kind of lock twice.
func givingUpLeavesNothingWaiting(r *rank) {
	const target = 3
	for _, held := range []locker{lockAs(epoch.Exclusive), lockAs(epoch.Shared), lockAll} {
		w := openWindow[int64](r, 1)
		w.SetErrhandler(mpi.ErrorsAreFatal)
		if r.me == 0 {
			unlock := held(r, w.Win, target)
			r.barrier()
			r.barrier()
			unlock()
		} else {
			r.barrier()
			inGoroutines(1, func() {
				assert.Equal(r, context.DeadlineExceeded, w.WithLock(briefly(), target, epoch.Exclusive, mustNotRun(r)))
			})
			r.barrier()
		}
		for _, lock := range []locker{lockAll, lockAs(epoch.Exclusive), lockAs(epoch.Shared)} {
			lock(r, w.Win, target)()
		}
		r.barrier()
		passesRound(w)
		w.free()
	}
}

func withLockUnlocksHoweverFEnds(r *rank) {
	w, peer, own := openWindow[int64](r, 1), r.next(), errors.New("f's own")
	w.SetErrhandler(mpi.ErrorsAreFatal)
	add := func() { r.ok(w.Accumulate(scalar[int64](1), peer, 0, mpi.Sum)) }
	for _, t := range []epoch.LockType{epoch.Exclusive, epoch.Shared} {
		assert.Equal(r, own, w.WithLock(background, peer, t, func() error { add(); return own }))
		assert.PanicsWithValue(r, own, func() { _ = w.WithLock(background, peer, t, func() error { add(); panic(own) }) })
	}
	assert.Equal(r, own, w.WithLock(background, mpi.ProcNull, epoch.Shared, func() error { return own }))
	ended, cancel := context.WithCancel(background)
	cancel()
	assert.Equal(r, context.Canceled, w.WithLock(ended, peer, epoch.Shared, mustNotRun(r)))
	w.holds(r.me, 4)
	w.free()
}

func awaitEndsWithItsContextOrWindow(r *rank) {
	w, never := mpi.Must(win.New[float64](1, nil, r.world)), func(v float64) bool { return v < 0 }
	w.Local()[0] = 2.5
	last, err := w.Await(briefly(), 0, never)
	assert.Equal(r, context.DeadlineExceeded, err)
	assert.InDelta(r, 2.5, last, 0)
	var waits sync.WaitGroup
	for range 8 { // so many that they watch their element, and not the doorbell
		waits.Go(func() { r.refused(errorOf(w.Await(background, 0, never)), mpi.ErrWin, "win.Await") })
	}
	<-briefly().Done()
	r.ok(w.Free())
	waits.Wait()
}

func badArgumentsOfWaitsAreRefused(r *rank) {
	var noContext context.Context
	w, f, always := openWindow[int64](r, 1), mustNotRun(r), func(int64) bool { return true }
	r.refused(w.WithLock(noContext, 0, epoch.Shared, f), mpi.ErrArg, "win.WithLock", "context")
	r.refused(w.WithLock(background, 0, epoch.Shared, nil), mpi.ErrArg, "function")
	r.refused(w.WithLock(background, r.size, epoch.Shared, f), mpi.ErrRank)
	r.refused(w.WithLock(background, 0, 7, f), mpi.ErrLockType)
	r.refused(errorOf(w.Rflush(0)), mpi.ErrRMASync, "win.Rflush", "not locked")
	r.refused(errorOf(w.Rflush(r.size)), mpi.ErrRank)
	r.refused(errorOf(w.RflushAll()), mpi.ErrRMASync, "win.RflushAll")
	r.refused(errorOf(win.Await(noContext, w.Win, 0, always)), mpi.ErrArg, "win.Await")
	r.refused(errorOf(win.Await[int64](background, w.Win, 0, nil)), mpi.ErrArg)
	r.refused(errorOf(win.Await(background, w.Win, -1, always)), mpi.ErrDisp)
	r.refused(errorOf(win.Await(background, w.Win, 1, always)), mpi.ErrRMARange)
	r.refused(errorOf(win.Await(background, w.Win, 0, func(string) bool { return true })), mpi.ErrType)
	for _, lock := range []locker{lockAll, lockAs(epoch.Shared)} {
		unlock := lock(r, w.Win, 0)
		r.refused(w.WithLock(background, 0, epoch.Shared, f), mpi.ErrRMASync)
		unlock()
	}
	r.ok(w.WithLock(background, 0, epoch.Shared, nothing))
	w.free()
	for _, w := range []*win.Win{w.Win, nil, {}} {
		for _, err := range []error{
			w.WithLock(background, 0, epoch.Shared, f), errorOf(w.Rflush(0)), errorOf(w.RflushAll()), errorOf(win.Await(background, w, 0, always)),
		} {
			r.refused(err, mpi.ErrWin)
		}
	}
}

func errorsGiveTheWindowsName(r *rank) {
	w := openWindow[int64](r, 1)
	unnamed := w.Unlock(0).Error()
	w.SetName("halo\n%d")
	r.refused(w.Unlock(0), mpi.ErrRMASync, "win.Unlock: rank ", `: window "halo\n%d": rank 0 is not locked`)
	w.SetName("")
	assert.EqualError(r, w.Unlock(0), unnamed)
	w.SetName("halo")
	w.free()
	r.refused(w.Fence(), mpi.ErrWin, `window "halo"`)
}

func errhandlerCanBeRestored(r *rank) {
	w, marked := openWindow[int64](r, 1), errors.New("marked")
	before := w.Errhandler()
	w.SetErrhandler(func(error) error { return marked })
	assert.Equal(r, marked, w.Errhandler()(mpi.ErrOther))
	w.SetErrhandler(before)
	r.refused(w.Unlock(0), mpi.ErrRMASync)
	assert.Equal(r, marked, (*win.Win)(nil).Errhandler()(marked))
	w.free()
}

// Rank 2 fails while it holds what the others wait for.
func TestWaitsEndWhenAPeerFails(t *testing.T) {
	ranktest.Each(t, 3, func(t *testing.T, mode ranktest.Mode) {
		gaveUp := errors.New("rank 2 gives up")
		result := ranktest.Job(t, mode, 3, func(world *mpi.Comm) error {
			locked, all := mpi.Must(win.New[int](1, nil, world)), mpi.Must(win.New[int](1, nil, world))
			m, c := mpi.Must(win.NewMutex(world)), mpi.Must(win.NewCounter(world))
			if world.Rank() == 2 {
				assert.NoError(t, errors.Join(locked.Lock(1, epoch.Exclusive), all.LockAll(), m.Lock(), world.Barrier()))
				<-briefly().Done()
				return gaveUp
			}
			_ = world.Barrier() // the failure may come first
			f := func() error { t.Error("f has run"); return nil }
			var calls sync.WaitGroup
			for name, call := range map[string]func() error{
				"a shared lock":     func() error { return locked.WithLock(background, 1, epoch.Shared, f) },
				"an exclusive lock": func() error { return locked.WithLock(background, 1, epoch.Exclusive, f) },
				"behind LockAll":    func() error { return all.WithLock(background, 0, epoch.Exclusive, f) },
				"Await":             func() error { return errorOf(all.Await(background, 0, func(v int) bool { return v != 0 })) },
				"Mutex":             m.Lock,
			} {
				calls.Go(func() { assert.ErrorIs(t, call(), mpi.ErrProcFailed, name) })
			}
			calls.Wait()
			assert.NoError(t, locked.Lock(2, epoch.Shared, epoch.NoCheck))
			for i, err := range []error{errorOf(locked.Rflush(2)), errorOf(locked.RflushAll()), errorOf(c.Add(0)), m.Free()} {
				assert.ErrorIs(t, err, mpi.ErrProcFailed, "call %d on rank %d", i, world.Rank())
			}
			return nil
		})
		assert.ErrorIs(t, result.Err, gaveUp)
	}, ranktest.Only(ranktest.Goroutines)) // a process would be ended before it could check
}
