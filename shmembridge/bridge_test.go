package shmembridge_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
	"github.com/oriel-rma/oriel/win"
)

func TestBridgeAndLocks(t *testing.T) {
	run(t, 4, []func(*rank){
		oneCounter, fromWindow, fromEmptyWindow, fromWindowErrors,
		remotePtr, structs,
		exclusion, testLock, firstComeFirstServed,
	})
}

func oneCounter(r *rank) {
	sym := malloc[int64](r, 64)
	created := mpi.Must(win.Create(mpi.Buf(sym), 8, nil, r.world))
	assert.Equal(r, r.Engine(0), created.Engine(0))
	hammer(r, created, sym)

	allocated := mpi.Must(win.Allocate(64*8, 8, nil, r.world))
	hammer(r, allocated, mpi.Must(shmem.FromWindow[int64](r.PE, allocated)))
}

func hammer(r *rank, w *win.Win, sym []int64) {
	const goroutines, rounds = 3, 50
	ones := make([]int64, len(sym))
	for i := range ones {
		ones[i] = 1
	}
	r.ok(w.LockAll())
	together(goroutines, func(int) {
		for range rounds {
			r.ok(w.Accumulate(mpi.Buf(ones), 0, 0, mpi.Sum))
			r.ok(shmem.AtomicInc(r.PE, &sym[5], 0))
			r.ok(w.Accumulate(mpi.Buf(ones[:1]), 0, 5, mpi.Sum))
			mpi.Must(shmem.AtomicFetchAdd(r.PE, &sym[5], 1, 0))
		}
	})
	r.ok(w.UnlockAll())
	r.barrier()
	assert.EqualValues(r, 4*r.n*goroutines*rounds, mpi.Must(shmem.AtomicFetch(r.PE, &sym[5], 0)))
	r.ok(w.Free())
}

func fromWindow(r *rank) {
	reversed := mpi.Must(r.world.Split(0, -r.me))
	for _, comm := range []*mpi.Comm{r.world, reversed} {
		w := mpi.Must(win.Allocate(16, 1, nil, comm))
		sym := mpi.Must(shmem.FromWindow[int32](r.PE, w))
		assert.Equal(r, address(w.Memory()), address(sym))
		assert.Len(r, mpi.Must(shmem.FromWindow[int64](r.PE, w)), 2)
		r.ok(shmem.PutNBI(r.PE, sym[3:], []int32{int32(r.me)}, r.right))
		r.barrier()
		assert.Equal(r, []int32{0, 0, 0, int32(r.left)}, sym)
		r.refused(mpi.ErrRMARange, shmem.Put(r.PE, sym, make([]int32, 5), 0))
		r.refused(mpi.ErrBuffer, shmem.Free(r.PE, sym))

		r.ok(w.Free())
		r.refused(mpi.ErrBuffer, shmem.P(r.PE, &sym[0], 1, 0))
		r.refused(mpi.ErrWin, errorOf(shmem.FromWindow[int32](r.PE, w)))
		r.ok(r.QuietPE(0))
	}
}

func fromEmptyWindow(r *rank) {
	w := mpi.Must(win.Allocate(0, 1, nil, r.world))
	assert.Empty(r, mpi.Must(shmem.FromWindow[int64](r.PE, w)))
	r.refused(mpi.ErrComm, errorOf(w.RegionFor(nil))) // all that a program outside the module could pass
	r.ok(w.Free())
	r.refused(mpi.ErrWin, errorOf(shmem.FromWindow[int64](r.PE, w)))
}

func fromWindowErrors(r *rank) {
	refuse := func(class mpi.Class, w *win.Win) {
		r.refused(class, errorOf(shmem.FromWindow[int64](r.PE, w)))
		r.refused(mpi.ErrType, errorOf(shmem.FromWindow[string](r.PE, w)))
		r.ok(w.Free())
	}
	refuse(mpi.ErrSize, mpi.Must(win.Allocate(8*r.me, 1, nil, r.world)))
	refuse(mpi.ErrGroup, mpi.Must(win.Allocate(8, 1, nil, r.world.Self())))
	refuse(mpi.ErrRMAFlavor, mpi.Must(win.CreateDynamic(nil, r.world)))
	if r.Hosts == 1 {
		refuse(mpi.ErrBuffer, mpi.Must(win.AllocateShared(12, 1, nil, r.world)))
	}
	r.refused(mpi.ErrWin, errorOf(shmem.FromWindow[int64](r.PE, nil)))
}

func remotePtr(r *rank) {
	sym := malloc[int](r, 5)
	assert.Equal(r, address(sym), address(mpi.Must(shmem.RemotePtr(r.PE, sym, r.me))))
	pe := r.me ^ 1
	theirs, err := shmem.RemotePtr(r.PE, sym[1:], pe)
	neighbours := mpi.Must(r.TeamComm(shmem.TeamWorld).SplitShared(0))
	assert.Equal(r, mpi.Must(mpi.AllgatherValue(neighbours, r.me)), pesOf(r, shmem.TeamShared))
	if r.Engine(pe) != backend.Direct {
		r.refused(mpi.ErrUnsupported, err)
		return
	}
	r.ok(err)
	theirs[0] = 1
	r.ok(shmem.P(r.PE, &theirs[1], 2, pe))
	r.ok(shmem.Put(r.PE, theirs[2:], []int{3}, pe))
	r.ok(shmem.AtomicAdd(r.PE, &theirs[3], 4, pe))
	r.refused(mpi.ErrRMARange, shmem.Put(r.PE, theirs, make([]int, 5), pe))
	r.refused(mpi.ErrBuffer, shmem.P(r.PE, &theirs[0], 9, r.me))
	r.barrier()
	assert.Equal(r, []int{0, 1, 2, 3, 4}, sym)
}

func structs(r *rank) {
	type particle struct {
		Kind     byte
		Position [3]float64
	}
	oneValue(r, particle{1, [3]float64{2, 3, 4}})
	oneValue(r, [3]byte{1, 2, 3})
	oneValue(r, complex(1, 2))
	oneValue(r, true)
}

func oneValue[T any](r *rank, value T) {
	var zero T
	sym := malloc[T](r, 3)
	r.ok(shmem.P(r.PE, &sym[1], value, r.right))
	assert.Equal(r, value, mpi.Must(shmem.G(r.PE, &sym[1], r.right)))
	r.barrier()
	assert.Equal(r, []T{zero, value, zero}, sym)
}

func exclusion(r *rank) {
	const goroutines, rounds = 3, 10
	locks, counters := malloc[int64](r, 2), malloc[int](r, 2)
	together(goroutines, func(int) {
		for i := range rounds {
			r.ok(r.SetLock(&locks[i%2]))
			count := mpi.Must(shmem.G(r.PE, &counters[i%2], 3))
			r.ok(shmem.PutNBI(r.PE, counters[i%2:], []int{count + 1}, 3)) // ClearLock completes it
			r.ok(r.ClearLock(&locks[i%2]))
		}
	})
	r.barrier()
	for i := range counters {
		assert.Equal(r, r.n*goroutines*rounds/2, mpi.Must(shmem.G(r.PE, &counters[i], 3)))
	}
	assert.Equal(r, []int64{0, 0}, locks)
}

func testLock(r *rank) {
	lock := &malloc[int64](r, 1)[0]
	acquired := mpi.Must(r.TestLock(lock))
	winners := []int{0}
	if acquired {
		winners[0] = 1
	}
	assert.False(r, acquired && mpi.Must(r.TestLock(lock)))
	r.ok(shmem.Reduce(r.PE, shmem.TeamWorld, winners, winners, mpi.Sum))
	assert.Equal(r, 1, winners[0])
	if acquired {
		r.ok(r.ClearLock(lock))
	}
	r.refused(mpi.ErrRMASync, r.ClearLock(lock))

	r.barrier()
	*lock = -7
	r.barrier()
	if r.me == 1 {
		r.refused(mpi.ErrArg, r.SetLock(lock))
	}
}

// Each waiter joins once the one before it is seen to have changed the lock's word.
func firstComeFirstServed(r *rank) {
	lock, turn := &malloc[int64](r, 1)[0], &malloc[int](r, 1)[0]
	word := func() (sum int64) {
		for pe := range r.n {
			sum += mpi.Must(shmem.AtomicFetch(r.PE, lock, pe))
		}
		return sum
	}
	if r.me == 0 {
		r.ok(r.SetLock(lock))
	}
	arrivals := []int{2, 3, 2, 0, 1, 2}
	served := make(chan struct{}, len(arrivals))
	for place, pe := range arrivals {
		if r.barrier(); pe != r.me {
			served <- struct{}{}
			continue
		}
		before := word()
		go func() {
			defer func() { served <- struct{}{} }()
			r.ok(r.SetLock(lock))
			assert.Equal(r, place, mpi.Must(shmem.AtomicFetchInc(r.PE, turn, 1)))
			r.ok(r.ClearLock(lock))
		}()
		for now := before; now == before; {
			now = word()
		}
	}
	if r.barrier(); r.me == 0 {
		r.ok(r.ClearLock(lock))
	}
	for range arrivals {
		<-served
	}
}
