package win_test

import (
	"math"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func TestTypedWindowsCounterAndMutex(t *testing.T) {
	ranktest.Run(t, 3, ranktest.InTurn(
		onMemory([]memoryKind{allocated, ordinary, shared}, typedOperationsWork, typedWindowsHoldStructs, badIndicesAreRefused, badTypesFailOnEveryRank),
		once(nilAndFreedHandlesAreRefused, counterGivesEachValueOnce, mutexExcludesRanksAndGoroutines, tryLockNeverWaits),
	))
}

func newTyped[T any](r *rank, n int) (*win.Of[T], error) {
	switch r.kind {
	case allocated:
		return win.New[T](n, nil, r.world)
	case shared:
		return win.NewShared[T](n, nil, r.world)
	default:
		return win.Over(make([]T, n), nil, r.world)
	}
}

func typedOperationsWork(r *rank) {
	w, peer, wait := mpi.Must(newTyped[int32](r, 8+r.me)), r.next(), finish(r)
	assert.Equal(r, []int{8 + r.me, 8 + peer, 0}, []int{len(w.Local()), w.Len(peer), w.Len(r.size)})
	got, everyOther := make([]int32, 2), win.As(1, mpi.Must(mpi.Int32.Vector(2, 1, 2)))
	byLockAll(r, w.Win, func() {
		r.ok(w.Put([]int32{1, 3}, peer, 0, everyOther))
		wait(w.Rput([]int32{2}, peer, 1))
		r.ok(w.Flush(peer), w.Accumulate([]int32{10, 20}, peer, 0, mpi.Sum))
		wait(w.Raccumulate([]int32{2}, peer, 2, mpi.Prod))
		r.ok(w.GetAccumulate([]int32{5, 5}, got, peer, 2, mpi.Max), w.Flush(peer))
		assert.Equal(r, []int32{6, 0}, got)
		wait(w.RgetAccumulate(nil, got, peer, 0, mpi.NoOp))
		assert.Equal(r, []int32{11, 22}, got)
		r.ok(w.Get(got, peer, 1, everyOther), w.Flush(peer))
		assert.Equal(r, []int32{22, 5}, got)
		wait(w.Rget(got, peer, 2))
		assert.Equal(r, []int32{6, 5}, got)

		r.ok(w.Store(7, peer, 7))
		assert.EqualValues(r, 7, mpi.Must(w.FetchOp(1, peer, 7, mpi.Sum)))
		assert.EqualValues(r, 8, mpi.Must(w.CompareSwap(8, 9, peer, 7)))
		assert.EqualValues(r, 9, mpi.Must(w.Load(peer, 7)))
	})
	want := []int32{11, 22, 6, 5, 0, 0, 0, 9}
	assert.Equal(r, want, w.Local()[:8])
	if theirs := mpi.Must(w.Shared(peer)); r.kind == shared || len(theirs) > 0 {
		assert.Equal(r, append(want, make([]int32, peer)...), theirs)
	}
	r.ok(w.Free())
}

func typedWindowsHoldStructs(r *rank) {
	type padded struct {
		Tag   byte
		Value float64
	}
	w := mpi.Must(newTyped[padded](r, 3))
	byLockAll(r, w.Win, func() {
		r.ok(w.Put([]padded{{1, 0.5}, {2, 1.5}}, r.next(), 1))
		r.refused(errorOf(w.Load(r.next(), 0)), mpi.ErrType, "basic type")
	})
	assert.Equal(r, []padded{{}, {1, 0.5}, {2, 1.5}}, w.Local())
	r.ok(w.Free())
}

func badIndicesAreRefused(r *rank) {
	w, peer, two := mpi.Must(newTyped[float64](r, 4)), r.next(), []float64{1, 1}
	byLockAll(r, w.Win, func() {
		for index, class := range map[int]mpi.Class{-1: mpi.ErrDisp, 4: mpi.ErrRMARange, 1 << 61: mpi.ErrRMARange, math.MaxInt: mpi.ErrRMARange} {
			for _, err := range []error{
				w.Put(two, peer, index), w.Get(two, peer, index), w.Accumulate(two, peer, index, mpi.Sum),
				w.GetAccumulate(nil, two, peer, index, mpi.NoOp), errorOf(w.Rput(two, peer, index)), errorOf(w.Rget(two, peer, index)),
				w.Store(1, peer, index), errorOf(w.Load(peer, index)), errorOf(w.FetchOp(1, peer, index, mpi.Sum)),
			} {
				r.refused(err, class)
			}
		}
		r.refused(w.Put(two, peer, 3), mpi.ErrRMARange, "24..40", "32 bytes", "disp 3")
		r.refused(w.Put(two, r.size, 0), mpi.ErrRank)
		r.refused(errorOf(w.Shared(r.size)), mpi.ErrRank, "win.Shared")
		r.refused(errorOf(w.CompareSwap(0, 1, peer, 0)), mpi.ErrType)
	})
	assert.Equal(r, make([]float64, 4), w.Local())
	r.ok(w.Free())
}

func badTypesFailOnEveryRank(r *rank) {
	if r.me == 1 {
		r.refused(errorOf(newTyped[int32](r, 1)), mpi.ErrType, "8 bytes on rank 0 and 4 on rank 1")
		r.refused(errorOf(newTyped[string](r, 0)), mpi.ErrType)
		r.refused(errorOf(newTyped[struct{}](r, 1)), mpi.ErrDisp)
	} else {
		r.refused(errorOf(newTyped[int64](r, 1)), mpi.ErrType, "8 bytes on rank 0 and 4 on rank 1")
		r.refused(errorOf(newTyped[int64](r, 1)), mpi.ErrType)
		r.refused(errorOf(newTyped[int64](r, 1)), mpi.ErrDisp)
	}
	if r.kind != ordinary {
		r.refused(errorOf(newTyped[int64](r, 1-r.me)), mpi.ErrSize, "win.New")
		r.refused(errorOf(newTyped[int64](r, r.me%2*math.MaxInt)), mpi.ErrNoMem)
	}
	r.ok(mpi.Must(newTyped[int64](r, r.me)).Free())
}

func nilAndFreedHandlesAreRefused(r *rank) {
	w, c, m := mpi.Must(newTyped[int](r, 1)), mpi.Must(win.NewCounter(r.world)), mpi.Must(win.NewMutex(r.world))
	r.ok(w.Free(), c.Free(), m.Free())
	for _, w := range []*win.Of[int]{nil, {}, w} {
		r.refused(w.Put([]int{1}, 0, 0), mpi.ErrWin)
		r.refused(errorOf(w.Load(0, 0)), mpi.ErrWin)
		r.refused(errorOf(w.Shared(0)), mpi.ErrWin)
		assert.Empty(r, w.Local())
	}
	for _, c := range []*win.Counter{nil, {}, c} {
		r.refused(errorOf(c.Add(1)), mpi.ErrWin, "win.Counter.Add", "the Counter")
		r.refused(c.Free(), mpi.ErrWin)
	}
	for _, m := range []*win.Mutex{nil, {}, m} {
		for _, err := range []error{m.Lock(), errorOf(m.TryLock()), m.Unlock(), m.Free()} {
			r.refused(err, mpi.ErrWin, "the Mutex")
		}
	}
	r.refused(errorOf(win.NewCounter(nil)), mpi.ErrComm, "win.NewCounter")
	r.refused(errorOf(win.NewMutex(nil)), mpi.ErrComm, "win.NewMutex")
}

// inGoroutines calls f in each of three goroutines, that many times.
func inGoroutines(times int, f func()) (calls int64) {
	var workers sync.WaitGroup
	for range 3 {
		workers.Go(func() {
			for range times {
				f()
			}
		})
	}
	workers.Wait()
	return int64(3 * times)
}

func counterGivesEachValueOnce(r *rank) {
	c := mpi.Must(win.NewCounter(r.world))
	drawn := make(chan int64, 64)
	total := int64(r.size) * inGoroutines(10, func() { drawn <- mpi.Must(c.Add(1)) })
	close(drawn)
	times := make([]int64, total)
	for value := range drawn {
		times[value]++
	}
	r.ok(r.world.Allreduce(mpi.InPlace(), mpi.Buf(times), mpi.Sum))
	assert.Equal(r, tabulate(len(times), func(int) int64 { return 1 }), times)
	r.ok(errorOf(c.Add(-2)))
	r.barrier()
	assert.Equal(r, total-2*int64(r.size), mpi.Must(c.Add(0)))
	r.ok(c.Free())
}

func mutexExcludesRanksAndGoroutines(r *rank) {
	m, w := mpi.Must(win.NewMutex(r.world)), openWindow[int64](r, 1)
	var turns int64
	byLockAll(r, w.Win, func() {
		turns = inGoroutines(10, func() {
			r.ok(m.Lock())
			w.store(w.load(2, 0)+1, 2, 0)
			r.ok(m.Unlock())
		})
	})
	w.holds(2, turns*int64(r.size))
	w.free()
	r.ok(m.Free())
}

func tryLockNeverWaits(r *rank) {
	m := mpi.Must(win.NewMutex(r.world))
	r.refused(m.Unlock(), mpi.ErrRMASync, "win.Mutex.Unlock", "does not hold")
	for holder := range r.size {
		if r.me == holder {
			assert.True(r, mpi.Must(m.TryLock()))
			r.refused(m.Free(), mpi.ErrRMASync, "Unlock first")
		}
		r.barrier()
		assert.False(r, mpi.Must(m.TryLock()))
		if r.barrier(); r.me == holder {
			r.ok(m.Unlock())
		}
		r.barrier()
	}
	r.ok(m.Free())
}
