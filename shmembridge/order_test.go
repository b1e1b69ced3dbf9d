package shmembridge_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
	"github.com/oriel-rma/oriel/win"
)

func TestOrder(t *testing.T) {
	run(t, 2, []func(*rank){
		signalledChunks, fencedFlag, putThenGet, signals[int32], signals[uint32], signals[int64], signals[uint64],
		wakesForAnyWriter, waitSets, manyGoroutines,
	})
}

func signalledChunks(r *rank) {
	const words = 256 << 10 / 8
	chunks := 8
	if r.Processes && r.Hosts == 1 && r.Mode.Engine != backend.Copy { // 32 MiB, in shared memory and over a network
		chunks = scaled(128)
	}
	data, source := malloc[int64](r, chunks*words), make([]int64, chunks*words*(1-r.me))
	for round, variant := range []struct{ counter, fenced bool }{{false, false}, {true, true}, {true, false}} {
		for i := range source {
			source[i] = int64(i + round + 1)
		}
		signals := malloc[uint64](r, chunks)
		for c := range chunks {
			signal, op, reached := &signals[c], shmem.SignalSet, uint64(1)
			if variant.counter {
				signal, op, reached = &signals[0], shmem.SignalAdd, uint64(c+1)
			}
			if r.me == 0 {
				r.ok(shmem.PutSignalNBI(r.PE, data[c*words:], source[c*words:][:words], signal, 1, op, 1))
				if variant.fenced {
					r.ok(r.Fence())
				}
				continue
			}
			mpi.Must(shmem.SignalWaitUntil(r.PE, signal, shmem.CmpGE, reached))
			for i := (c+1)*words - 1; i >= c*words; i-- {
				if data[i] != int64(i+round+1) {
					require.FailNow(r, "a signal came before its data", "%+v, chunk %d, word %d", variant, c, i)
				}
			}
		}
		r.barrier()
	}
}

func fencedFlag(r *rank) {
	array, flag := malloc[int64](r, 10), &malloc[int64](r, 1)[0]
	zeros, values := make([]int64, 10), make([]int64, 10)
	rounds := scaled(10_000)
	if !auto(r.Mode) { // a round takes several round trips
		rounds = scaled(300)
	}
	for round := range int64(rounds) {
		for i := range values {
			values[i] = 10*round + int64(i) + 1
		}
		if r.me == 0 {
			r.ok(shmem.PutNBI(r.PE, array, zeros, 1))
			r.ok(r.Fence())
			r.ok(shmem.PutNBI(r.PE, array, values, 1))
			r.ok(r.Fence())
			r.ok(shmem.AtomicSet(r.PE, flag, round+1, 1))
		} else if r.ok(shmem.WaitUntil(r.PE, flag, shmem.CmpEQ, round+1)); !slices.Equal(values, array) {
			require.Equal(r, values, array)
		}
		r.barrier()
	}
}

// If both PEs put and then get, they never both read the old value.
func putThenGet(r *rank) {
	if checking() { // it reports the races that this case is made of
		return
	}
	const rounds = 100
	flags, seen := malloc[int32](r, rounds), make([]int32, rounds)
	for i := range flags {
		r.ok(r.SyncAll())
		r.ok(r.IntP(&flags[i], 1, r.me))
		seen[i] = mpi.Must(shmem.G(r.PE, &flags[i], r.right))
	}
	r.ok(shmem.Reduce(r.PE, shmem.TeamWorld, seen, seen, mpi.Sum))
	assert.NotContains(r, seen, int32(0))
}

func signals[S shmem.Signal](r *rank) {
	data, signal := malloc[int](r, 1), &malloc[S](r, 1)[0]
	r.ok(shmem.PutNBI(r.PE, data, []int{42}, r.right))
	r.ok(shmem.SignalOp(r.PE, signal, 5, shmem.SignalSet, r.right))
	r.ok(shmem.PutSignalNBI[int](r.PE, nil, nil, signal, 2, shmem.SignalAdd, r.right))
	assert.Equal(r, S(7), mpi.Must(shmem.SignalWaitUntil(r.PE, signal, shmem.CmpGT, 5)))
	assert.Equal(r, S(7), mpi.Must(shmem.SignalFetch(r.PE, signal)))
	assert.Equal(r, 42, data[0])
}

func wakesForAnyWriter(r *rank) {
	p, flag := r.PE, malloc[int64](r, 1)
	w := mpi.Must(win.Create(mpi.Buf(flag), 8, nil, r.world))
	r.ok(w.LockAll())
	writers := []func(v int64) error{
		func(v int64) error { return shmem.P(p, &flag[0], v, 1) },
		func(v int64) error { return shmem.Put(p, flag, []int64{v}, 1) },
		func(int64) error { return shmem.AtomicInc(p, &flag[0], 1) },
		func(v int64) error { r.ok(w.Put(mpi.Val(&v), 1, 0)); return w.Flush(1) },
		func(v int64) error { return win.Store(w, v, 1, 0) },
	}
	if r.Engine(r.right) == backend.Direct {
		writers = append(writers, func(v int64) error { mpi.Must(shmem.RemotePtr(p, flag, 1))[0] = v; return nil })
	}
	for i, write := range writers {
		if v := int64(i + 1); r.me == 0 {
			time.Sleep(2 * time.Millisecond) // for the waiter to fall asleep
			r.ok(write(v))
		} else {
			r.ok(shmem.WaitUntil(p, &flag[0], shmem.CmpEQ, v))
		}
		r.barrier()
	}
	r.ok(w.UnlockAll())
	r.ok(w.Free())

	r.ok(shmem.AtomicSet(p, &flag[0], -1, r.right))
	for done := false; !done; {
		done = mpi.Must(shmem.Test(p, &flag[0], shmem.CmpLT, 0))
	}
}

func waitSets(r *rank) {
	p, sym := r.PE, malloc[float64](r, 3)
	for _, ivars := range [][]float64{nil, sym} {
		none := []int{1, 1, 1}[:len(ivars)]
		r.ok(shmem.WaitUntilAll(p, ivars, none, shmem.CmpEQ, 1))
		assert.Equal(r, -1, mpi.Must(shmem.WaitUntilAny(p, ivars, none, shmem.CmpEQ, 1)))
		assert.Empty(r, mpi.Must(shmem.WaitUntilSome(p, ivars, none, shmem.CmpEQ, 1)))
		assert.True(r, mpi.Must(shmem.TestAll(p, ivars, none, shmem.CmpEQ, 1)))
	}
	returned := map[int]bool{}
	for range 200 {
		returned[mpi.Must(shmem.WaitUntilAny(p, sym, nil, shmem.CmpEQ, 0))] = true
	}
	assert.Len(r, returned, 3, "no element may be starved")

	sym[0], sym[1] = math.NaN(), math.Copysign(0, -1)
	assert.Equal(r, []int{1, 2}, mpi.Must(shmem.TestSome(p, sym, nil, shmem.CmpLE, 0)))
	assert.Equal(r, []int{0}, mpi.Must(shmem.TestSome(p, sym, nil, shmem.CmpNE, 0)))
}

func manyGoroutines(r *rank) {
	const goroutines, rounds = 8, 20
	data, signal := malloc[int](r, goroutines*rounds), &malloc[int64](r, 1)[0]
	together(goroutines, func(g int) {
		for i := g * rounds; i < (g+1)*rounds; i++ {
			r.ok(shmem.PutSignalNBI(r.PE, data[i:], []int{i + 1}, signal, 1, shmem.SignalAdd, r.right))
			r.ok(r.Quiet())
			assert.Equal(r, i+1, mpi.Must(shmem.G(r.PE, &data[i], r.right)))
		}
		r.ok(shmem.WaitUntil(r.PE, signal, shmem.CmpEQ, goroutines*rounds))
		assert.NotContains(r, data, 0)
	})
}

func TestSignalFollowsAHugePut(t *testing.T) {
	if race.Enabled || checking() || testing.Short() {
		t.Skip("the race detector and the checker would need several times its 256 MiB")
	}
	const size, step = 256<<20 + 4096, 4096
	run(t, 2, []func(*rank){func(r *rank) {
		data, signal := malloc[byte](r, size), &malloc[int32](r, 1)[0]
		if r.me == 0 {
			source := make([]byte, size)
			source[0], source[size-step-1], source[size-1] = 1, 2, 3
			r.ok(shmem.PutSignalNBI(r.PE, data, source, signal, 1, shmem.SignalSet, 1))
			return
		}
		r.ok(shmem.Wait(r.PE, signal, 0))
		assert.Equal(r, []byte{3, 2, 1}, []byte{data[size-1], data[size-step-1], data[0]})
	}}, ranktest.Only(func(m ranktest.Mode) bool { return m.Processes && m.Engine == backend.TCP }))
}
