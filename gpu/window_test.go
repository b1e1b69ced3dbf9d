package gpu_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/gpu"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
	"github.com/oriel-rma/oriel/win"
)

var windowCases = []func(*rank){
	operationsInEveryEpoch, requestsComplete, atomicsByValue, locksExclude, derivedTypesAtBothEnds,
	partsMayDiffer, fetchReadsPastTheOperands, windowsRefuseWhatTheyMust,
}

func TestWindows(t *testing.T) { everywhere(t, 3, windowCases...) }

func TestWindowsWithCheckingOn(t *testing.T) {
	onBothDevices(t, func(t *testing.T, simulated bool) {
		ranktest.Run(t, 3, inTurn(simulated, windowCases...), ranktest.Env("ORIEL_CHECK=1"), ranktest.Only(ranktest.Goroutines))
	})
}

func windowOver[T any](r *rank, s gpu.Slice[T]) *win.Win {
	return mpi.Must(win.Create(s.Buf(), mpi.Must(mpi.TypeOf[T]()).Size(), nil, r.world))
}

// An epoch is a collective way to let each rank reach the next. Its operations are complete everywhere on return.
var everyEpoch = []func(r *rank, w *win.Win, operations func()){byFence, byPostAndStart, byLock, byLockAll}

func byFence(r *rank, w *win.Win, operations func()) {
	r.ok(w.Fence())
	operations()
	r.ok(w.Fence(epoch.NoSucceed))
}

func byPostAndStart(r *rank, w *win.Win, operations func()) {
	r.ok(w.Post(mpi.Must(r.world.Group().Incl(r.previous()))), w.Start(mpi.Must(r.world.Group().Incl(r.next()))))
	operations()
	r.ok(w.Complete(), w.Wait())
}

func byLock(r *rank, w *win.Win, operations func()) {
	r.ok(r.world.Barrier(), w.Lock(r.next(), epoch.Exclusive))
	operations()
	r.ok(w.Unlock(r.next()), r.world.Barrier())
}

func byLockAll(r *rank, w *win.Win, operations func()) {
	r.ok(r.world.Barrier(), w.LockAll())
	operations()
	r.ok(w.UnlockAll(), r.world.Barrier())
}

func operationsInEveryEpoch(r *rank) {
	for _, n := range []int{1, 300_000} {
		s, mine, fetched := malloc[int32](r, n), holding(r, pattern(r.me, n)...), malloc[int32](r, n)
		w, host := windowOver(r, s), make([]int32, n)
		assert.Equal(r, r.p.Engine(r.next()), w.Engine(r.next()))
		times := func(k int32, rank int) []int32 {
			return tabulate(n, func(i int) int32 { return k * (int32(rank<<26+i) + 1) })
		}
		put, summed, found, got := times(1, r.previous()), times(3, r.previous()), times(2, r.me), times(3, r.me)
		own := pattern(r.me, n)
		for _, in := range everyEpoch {
			for _, side := range []struct {
				origin, result mpi.Buffer
				read           func() []int32
			}{
				{mpi.Buf(own), mpi.Buf(host), func() []int32 { return host }},
				{mine.Buf(), fetched.Buf(), func() []int32 { return contents(r, fetched) }},
			} {
				in(r, w, func() { r.ok(w.Put(side.origin, r.next(), 0)) })
				holds(r, s, put...)
				in(r, w, func() {
					r.ok(w.Accumulate(side.origin, r.next(), 0, mpi.Sum), w.GetAccumulate(side.origin, side.result, r.next(), 0, mpi.Sum))
				})
				holds(r, s, summed...)
				same(r, found, side.read())
				in(r, w, func() { r.ok(w.Get(side.result, r.next(), 0)) })
				same(r, got, side.read())
			}
		}
		r.ok(w.Free(), gpu.Free(r.p, s), gpu.Free(r.p, mine), gpu.Free(r.p, fetched))
	}
}

func requestsComplete(r *rank) {
	s := holding(r, pattern(r.me, 4)...)
	w, got := windowOver(r, s), make([]int32, 2)
	byLockAll(r, w, func() {
		one := mpi.Buf([]int32{1})
		r.ok(req.Waitall([]req.Request{
			mpi.Must(w.Rput(one, r.next(), 0)), mpi.Must(w.Rget(mpi.Buf(got[:1]), r.next(), 1)),
			mpi.Must(w.Raccumulate(one, r.next(), 2, mpi.Min)), mpi.Must(w.RgetAccumulate(one, mpi.Buf(got[1:]), r.next(), 3, mpi.Replace)),
		}))
		same(r, []int32{pattern(r.next(), 4)[1], pattern(r.next(), 4)[3]}, got)
		r.ok(w.FlushLocal(r.next()), w.FlushLocalAll(), w.Flush(r.next()), w.FlushAll(), w.Sync())
	})
	holds(r, s, 1, pattern(r.me, 4)[1], 1, 1)
	r.ok(w.Free())
}

func atomicsByValue(r *rank) {
	s := malloc[int64](r, 3)
	w := windowOver(r, s)
	byLockAll(r, w, func() {
		five, nine, old := int64(5), int64(9), []int64{-1, -1}
		r.ok(w.FetchAndOp(mpi.Val(&five), mpi.Val(&old[0]), r.next(), 0, mpi.Sum))
		r.ok(w.CompareAndSwap(mpi.Val(&nine), mpi.Val(&five), mpi.Val(&old[1]), r.next(), 0), w.Flush(r.next()))
		same(r, []int64{0, 5}, old)
		assert.EqualValues(r, 0, mpi.Must(win.FetchOp(w, int64(7), r.next(), 1, mpi.Max)))
		assert.EqualValues(r, 7, mpi.Must(win.CompareSwap[int64](w, 7, 8, r.next(), 1)))

		r.ok(win.Store(w, int64(r.me+1), r.next(), 2))
		for mpi.Must(win.Load[int64](w, r.me, 2)) == 0 { // the store needs nothing more of either rank
			continue
		}
	})
	holds(r, s, 9, 8, int64(r.previous()+1))
	r.ok(w.Free())
}

// Each rank increments a counter with a get and a put, often enough to be given a lease.
func locksExclude(r *rank) {
	const each = 12
	s := malloc[int64](r, 1)
	w := windowOver(r, s)
	for range each {
		var count int64
		r.ok(w.Lock(0, epoch.Exclusive), w.Get(mpi.Val(&count), 0, 0), w.Flush(0))
		count++
		r.ok(w.Put(mpi.Val(&count), 0, 0), w.Unlock(0))
	}
	if r.barrier(); r.me == 0 {
		holds(r, s, int64(each*r.size))
	}
	r.ok(w.Free())
}

func derivedTypesAtBothEnds(r *rank) {
	for _, shape := range []struct{ blocks, length int }{{3, 2}, {40_000, 1}, {5, 70_001}} { // more runs, and more bytes, than a task has
		n, stride := shape.blocks*shape.length, shape.length+3
		spaced := mpi.Must(mpi.Int32.Vector(shape.blocks, shape.length, stride))
		pairs := mpi.Must(mpi.Int32.Vector(n, 1, 2))
		s, origin, result := malloc[int32](r, shape.blocks*stride+1), holding(r, pattern(r.me, 2*n)...), malloc[int32](r, 2*n)
		w := windowOver(r, s)

		byFence(r, w, func() { r.ok(w.Put(origin.Buf().As(1, pairs), r.next(), 1, win.As(1, spaced))) })
		byFence(r, w, func() {
			r.ok(w.GetAccumulate(mpi.Buf(pattern(r.me, 2*n)).As(1, pairs), result.Buf().As(1, pairs), r.next(), 1, mpi.Sum, win.As(1, spaced)))
		})
		packed := make([]int32, n)
		byFence(r, w, func() { r.ok(w.Get(mpi.Buf(packed), r.next(), 1, win.As(1, spaced))) })

		theirs, mine := pattern(r.previous(), 2*n), pattern(r.me, 2*n)
		wantTarget, wantResult, wantPacked := make([]int32, s.Len()), make([]int32, 2*n), make([]int32, n)
		for i := range n {
			wantTarget[1+i/shape.length*stride+i%shape.length] = 2 * theirs[2*i]
			wantResult[2*i], wantPacked[i] = mine[2*i], 2*mine[2*i]
		}
		holds(r, s, wantTarget...)
		holds(r, result, wantResult...)
		same(r, wantPacked, packed)
		r.ok(w.Free(), gpu.Free(r.p, s), gpu.Free(r.p, origin), gpu.Free(r.p, result))
	}
}

// The window's ranks are in reverse, and give different parts of different objects, one of them empty.
func partsMayDiffer(r *rank) {
	a, b := malloc[int16](r, 4), malloc[int16](r, 1<<21)
	reversed := mpi.Must(r.world.Split(0, -r.me))
	w := mpi.Must(win.Create([]gpu.Slice[int16]{a.Slice(1, 4), a.Slice(4, 4), b.Slice(7, 9)}[r.me].Buf(), 2, nil, reversed))
	r.ok(reversed.Free())
	assert.Equal(r, []int{4, 0, 6}, []int{w.Size(0), w.Size(1), w.Size(2)})
	byFence(r, w, func() {
		one := mpi.Buf([]int16{1})
		r.ok(w.Accumulate(one, 0, 1, mpi.Sum), w.Accumulate(one, 2, r.me, mpi.Sum))
		r.refused(w.Put(one, 1, 0), mpi.ErrRMARange)
		r.refused(w.Put(one, 0, 2), mpi.ErrRMARange)
	})
	holds(r, a, [][]int16{{0, 1, 1, 1}, {0, 0, 0, 0}, {0, 0, 0, 0}}[r.me]...)
	holds(r, b.Slice(6, 10), [][]int16{{0, 0, 0, 0}, {0, 0, 0, 0}, {0, 0, 3, 0}}[r.me]...)
	r.ok(w.Free(), gpu.Free(r.p, b))
}

func fetchReadsPastTheOperands(r *rank) {
	s := holding[float64](r, 1, 2, 3)
	w, old, now := windowOver(r, s), make([]float64, 3), make([]float64, 3)
	byLock(r, w, func() {
		r.ok(w.GetAccumulate(mpi.Buf([]float64{10}), mpi.Buf(old), r.next(), 0, mpi.Prod, win.As(3, mpi.Float64)))
		r.ok(w.GetAccumulate(mpi.Buffer{}, mpi.Buf(now), r.next(), 0, mpi.NoOp))
	})
	same(r, []float64{1, 2, 3, 10, 2, 3}, slices.Concat(old, now))
	r.ok(w.Free())
}

func windowsRefuseWhatTheyMust(r *rank) {
	s, freed := holding[int64](r, 1, 2), malloc[int64](r, 1)
	r.ok(gpu.Free(r.p, freed))
	create := func(mem mpi.Buffer) error {
		_, err := win.Create(mem, 8, nil, r.world)
		return err
	}
	r.refused(create([]mpi.Buffer{mpi.Buf([]int64{0}), s.Buf(), s.Buf()}[r.me]), mpi.ErrBuffer, "rank 1 gives device memory and rank 0 does not")
	r.refused(create([]mpi.Buffer{s.Buf(), freed.Buf(), s.Buf()}[r.me]), mpi.ErrBuffer, "freed")

	w, onHost, dynamic := windowOver(r, s), mpi.Must(win.Allocate(16, 8, nil, r.world)), mpi.Must(win.CreateDynamic(nil, r.world))
	value := mpi.Buf([]int64{7})
	r.refused(w.Put(value, r.next(), 0), mpi.ErrRMASync)
	r.ok(w.LockAll(), onHost.LockAll())
	r.refused(w.Put(s.Buf(), r.next(), 1), mpi.ErrRMARange)
	r.refused(w.Put(freed.Buf(), r.next(), 0), mpi.ErrBuffer, "freed")
	r.refused(w.Put(s.At(1).Buf().As(2, mpi.Int64), r.next(), 0), mpi.ErrBuffer, "outside their buffer")
	r.refused(w.Accumulate(s.Buf(), r.next(), 0, mpi.Sum, win.As(2, mpi.Float64)), mpi.ErrType)
	for _, err := range []error{
		onHost.Put(s.Buf(), r.next(), 0), onHost.Get(s.Buf(), r.next(), 0), onHost.Accumulate(s.At(0).Buf(), r.next(), 0, mpi.Sum),
		w.FetchAndOp(s.At(0).Buf(), value, r.next(), 0, mpi.Sum), w.CompareAndSwap(value, value, s.At(0).Buf(), r.next(), 0),
		dynamic.Attach(s.Buf()),
	} {
		r.refused(err, mpi.ErrBuffer, "device memory", "needs host memory")
	}
	r.ok(w.UnlockAll(), onHost.UnlockAll())

	mem, _, err := w.SharedQuery(r.me)
	assert.Empty(r, mem)
	assert.Nil(r, w.Memory())
	r.refused(gpu.Free(r.p, s), mpi.ErrWin, "free the window first")
	r.refused(r.p.Close(), mpi.ErrWin, "free the window first")
	r.ok(err, w.Free(), onHost.Free(), dynamic.Free())
	holds(r, s, 1, 2)
	r.ok(gpu.Free(r.p, s))
}
