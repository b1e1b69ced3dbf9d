package gpu_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/gpu"
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
)

func TestHostCalls(t *testing.T) {
	everywhere(t, 3, enginesAreAsForced, objectsAreZeroAndApart, putsAndGetsOfAnySize, signalFollowsItsData,
		atomicsOnEveryWidth, goroutinesShareOneCounter, pesOfASubset, badCallsAreRefused, heapCallsFailTogether)
}

func TestOnePE(t *testing.T) {
	everywhere(t, 1, objectsAreZeroAndApart, putsAndGetsOfAnySize, signalFollowsItsData)
}

func enginesAreAsForced(r *rank) {
	for pe := range r.size {
		want := r.Engine
		switch {
		case pe == r.me:
			want = backend.Direct
		case r.Hosts > 1 && (pe < (r.size+1)/2) != (r.me < (r.size+1)/2):
			want = backend.TCP
		case want == backend.Auto && r.simulated && r.Processes:
			want = backend.Copy
		case want == backend.Auto:
			want = backend.Direct
		}
		assert.Equal(r, want, r.p.Engine(pe), "PE %d", pe)
	}
	assert.Equal(r, []int{r.me, r.size}, []int{r.p.MyPE(), r.p.NPEs()})
}

func objectsAreZeroAndApart(r *rank) {
	for range 2 { // the second round gets memory that the first has used
		var objects []gpu.Slice[int32]
		for i, n := range []int{1, 65, 300_000, 1 << 20, 7, 0} {
			s := malloc[int32](r, n)
			holds(r, s, make([]int32, n)...)
			r.barrier()
			r.ok(gpu.Put(r.p, s, pattern(r.me+i, n), r.next()))
			objects = append(objects, s)
		}
		r.barrier()
		for i, s := range objects {
			holds(r, s, pattern(r.previous()+i, s.Len())...)
			r.ok(gpu.Free(r.p, s))
		}
	}
}

func putsAndGetsOfAnySize(r *rank) {
	for _, n := range []int{1, 3, 9000, 700_001} { // the last fills more than two staging buffers
		source, dest, back := holding(r, pattern(r.me, n)...), malloc[int32](r, n+2), malloc[int32](r, n)
		r.ok(gpu.Put(r.p, dest.Slice(1, n+1), source, r.next()), gpu.Get(r.p, back, dest.Slice(1, n+1), r.next()))
		holds(r, back, pattern(r.me, n)...)
		r.barrier()
		holds(r, dest, slices.Concat([]int32{0}, pattern(r.previous(), n), []int32{0})...)

		host := make([]int32, n)
		r.ok(gpu.Get(r.p, host, source, r.next()))
		same(r, pattern(r.next(), n), host)
		r.ok(gpu.Free(r.p, source), gpu.Free(r.p, dest), gpu.Free(r.p, back))
	}
}

func signalFollowsItsData(r *rank) {
	const n = 400_000
	inbox, signals := malloc[int32](r, n), malloc[uint64](r, 2)
	for round := range uint64(3) {
		r.ok(gpu.PutSignal(r.p, inbox, pattern(r.me+int(round), n), signals.At(0), round+1, shmem.SignalSet, r.next()))
		assert.Equal(r, round+1, mpi.Must(gpu.WaitUntil(r.p, signals.At(0), shmem.CmpGT, round)))
		holds(r, inbox, pattern(r.previous()+int(round), n)...)
		r.ok(gpu.SignalOp(r.p, signals.At(1), 10, shmem.SignalAdd, r.previous()))
		assert.Equal(r, 10*(round+1), mpi.Must(gpu.WaitUntil(r.p, signals.At(1), shmem.CmpEQ, 10*(round+1))))
	}
}

func atomicsOnEveryWidth(r *rank) {
	atomicsOn[int8](r, 5, -3, 2)
	atomicsOn[uint16](r, 60000, 6000, 464)
	atomicsOn[int32](r, 1<<30, -1, 1<<30-1)
	atomicsOn[uint64](r, 1<<63, 1<<40, 1<<63+1<<40)
	atomicsOn[float32](r, 1.5, 2.25, 3.75)
	atomicsOn(r, 1e300, 1e300, 2e300)
	atomicsOn(r, mpi.HalfFrom(1.5), mpi.HalfFrom(2), mpi.HalfFrom(3.5))
	atomicsOn(r, mpi.BFloatFrom(-1), mpi.BFloatFrom(256), mpi.BFloatFrom(255))

	bits := holding[uint8](r, 0b1100)
	assert.EqualValues(r, 0b1100, mpi.Must(gpu.AtomicFetchOp(r.p, bits, 0b0110, mpi.Bxor, r.next())))
	r.barrier()
	holds(r, bits, 0b1010)
}

// atomicsOn works on the middle one of three elements, and must leave its neighbours alone.
func atomicsOn[T shmem.Number](r *rank, a, b, sum T) {
	var zero T
	s := holding(r, b, zero, b)
	x := s.At(1)
	assert.Equal(r, []T{zero, a, sum, sum, b}, []T{
		mpi.Must(gpu.AtomicSwap(r.p, x, a, r.next())),
		mpi.Must(gpu.AtomicFetchAdd(r.p, x, b, r.next())),
		mpi.Must(gpu.AtomicCompareSwap(r.p, x, a, zero, r.next())),
		mpi.Must(gpu.AtomicCompareSwap(r.p, x, sum, b, r.next())),
		mpi.Must(gpu.AtomicFetch(r.p, x, r.next())),
	})
	r.barrier()
	holds(r, s, b, b, b)
	assert.Equal(r, b, mpi.Must(gpu.WaitUntil(r.p, x, shmem.CmpNE, zero)))
}

func goroutinesShareOneCounter(r *rank) {
	const goroutines, each = 6, 10 // more than a PE has staging buffers
	counter, drawn := malloc[int64](r, 1), make([]int64, goroutines*each)
	var group sync.WaitGroup
	for g := range goroutines {
		group.Go(func() {
			for i := range each {
				var err error
				drawn[g*each+i], err = gpu.AtomicFetchAdd(r.p, counter, 1, 0)
				assert.NoError(r, err)
			}
		})
	}
	group.Wait()
	all := make([]int64, r.size*len(drawn))
	r.ok(r.world.Allgather(mpi.Buf(drawn), mpi.Buf(all)))
	slices.Sort(all)
	same(r, tabulate(len(all), func(i int) int64 { return int64(i) }), all)
}

func pesOfASubset(r *rank) {
	half := mpi.Must(r.world.Split(r.me%2, -r.me))
	p := mpi.Must(opener(r.simulated)(half))
	last := mpi.Must(mpi.AllgatherValue(half, r.me))[half.Size()-1]
	r.ok(half.Free())
	s := mpi.Must(gpu.Malloc[int](p, 1))
	if p.MyPE() == p.NPEs()-1 {
		r.ok(gpu.Put(p, s, []int{100 + r.me}, 0))
	}
	if r.ok(p.BarrierAll()); p.MyPE() == 0 {
		holds(r, s, 100+last)
	}
	r.refused(gpu.Put(r.p, s, []int{1}, 0), mpi.ErrBuffer, "another PE")
	r.ok(p.Close())
	r.refused(p.BarrierAll(), mpi.ErrComm, "closed")
	r.refused(s.CopyTo([]int{0}), mpi.ErrComm, "closed")
}

func badCallsAreRefused(r *rank) {
	s, freed, two := holding[int32](r, 1, 2), malloc[int32](r, 2), []int32{8, 9}
	r.ok(gpu.Free(r.p, freed))
	second := func(_ int32, err error) error { return err }

	r.refused(gpu.Put(r.p, s, two, r.size), mpi.ErrRank, "gpu.Put", "no PE 3")
	r.refused(gpu.Put(r.p, s.At(1), two, r.next()), mpi.ErrRMARange, "8 bytes", "only 4")
	r.refused(gpu.Get(r.p, two, gpu.Slice[int32]{}, r.next()), mpi.ErrRMARange)
	r.refused(gpu.Slice[int32]{}.CopyFrom(two), mpi.ErrRMARange)
	r.refused(gpu.Put(r.p, freed, two, r.next()), mpi.ErrBuffer, "freed")
	r.refused(gpu.Put(r.p, s, freed, r.next()), mpi.ErrBuffer, "freed")
	r.refused(gpu.Put(nil, s, two, 0), mpi.ErrComm, "nil")
	r.refused(gpu.PutSignal(r.p, s, two, s.At(0), 1, 7, r.next()), mpi.ErrArg, "SignalSet")
	r.refused(gpu.PutSignal(r.p, s, two, s, 1, shmem.SignalSet, r.next()), mpi.ErrCount)
	r.refused(gpu.SignalOp(r.p, s.At(0), 1, -1, r.next()), mpi.ErrArg)
	r.refused(second(gpu.AtomicFetch(r.p, s, 0)), mpi.ErrCount, "2 elements")
	r.refused(second(gpu.AtomicFetchOp(r.p, s.At(0), 1, mpi.MinLoc, 0)), mpi.ErrOp, "MinLoc")
	r.refused(second(gpu.WaitUntil(r.p, s.At(0), 6, 1)), mpi.ErrArg, "CmpEQ")
	r.refused((*gpu.Kernel)(nil).Launch(gpu.Grid{}), mpi.ErrArg, "nil")
	assert.PanicsWithValue(r, "gpu: slice bounds [2:3] are out of range for a length of 2", func() { s.At(2) })

	r.refused(r.world.Send(s.Buf(), r.next(), 0), mpi.ErrBuffer, "device memory", "needs host memory")
	r.refused(r.world.Bcast(s.Buf().As(1, mpi.Int64), 0), mpi.ErrBuffer, "device memory")
	r.barrier()
	holds(r, s, 1, 2)
}

func heapCallsFailTogether(r *rank) {
	a, b := holding[int32](r, 1, 2), malloc[int32](r, 2)
	refusal := func(n int) error {
		_, err := gpu.Malloc[byte](r.p, n)
		return err
	}
	r.refused(refusal(8+r.me), mpi.ErrSize, "PE 1 for 9")
	r.refused(refusal(r.me-1), mpi.ErrSize, "negative")
	r.refused(refusal(1<<50), mpi.ErrNoMem, "no room")
	r.refused(refusal(1<<62), mpi.ErrNoMem)
	_, err := gpu.Malloc[*int](r.p, 1)
	r.refused(err, mpi.ErrType, "pointers")

	r.refused(gpu.Free(r.p, []gpu.Slice[int32]{a, b, a}[r.me]), mpi.ErrBuffer, "different objects")
	r.refused(gpu.Free(r.p, a.At(0)), mpi.ErrBuffer, "1 of an object's 2")
	r.ok(gpu.Free(r.p, b))
	r.refused(gpu.Free(r.p, b), mpi.ErrBuffer, "freed")
	holds(r, a, 1, 2)
}
