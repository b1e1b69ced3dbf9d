package win_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func TestSteadyStateAllocatesNothing(t *testing.T) {
	skipIfChecking(t, "keeps a record of each operation")
	if race.Enabled {
		t.Skip("the race detector allocates")
	}
	ranktest.Run(t, 2, onMemory([]memoryKind{allocated, ordinary, dynamicAllocated, dynamicOrdinary},
		operationsAllocateNothing, epochsAllocateNothing, typedCallsAllocateNothing))
}

// allocatesNothing is collective: both ranks repeat the step. The count is the
// process's, and so includes what it takes to serve the other.
func allocatesNothing(r *rank, name string, step func()) {
	const runs = 64 // the Go runtime allocates about eight objects for each thread that it starts, once
	step()
	r.barrier()
	if r.Processes || r.me == 0 {
		assert.Zero(r, testing.AllocsPerRun(runs, step), name)
	} else {
		for range 1 + runs {
			step()
		}
	}
	r.barrier()
}

func operationsAllocateNothing(r *rank) {
	const n = 512
	w, peer, wait := openWindow[int64](r, n), r.next(), finish(r)
	at, data, result := w.at(peer, 0), make([]int64, n), make([]int64, n)
	column := mpi.Must(mpi.Int64.Vector(8, 1, 8))
	byLockAll(r, w.Win, func() {
		for _, c := range []struct {
			name string
			call func()
		}{
			{"Put", func() { r.ok(w.Put(mpi.Val(&data[0]), peer, at)) }},
			{"a long Put", func() { r.ok(w.Put(mpi.Buf(data), peer, at)) }},
			{"a strided Put", func() { r.ok(w.Put(mpi.Buf(data[:8]), peer, at, win.As(1, column))) }},
			{"Get", func() { r.ok(w.Get(mpi.Buf(result), peer, at)) }},
			{"a strided Get", func() { r.ok(w.Get(mpi.Buf(result).As(1, column), peer, at)) }},
			{"Accumulate", func() { r.ok(w.Accumulate(mpi.Buf(data), peer, at, mpi.Sum)) }},
			{"GetAccumulate", func() { r.ok(w.GetAccumulate(mpi.Buf(data), mpi.Buf(result), peer, at, mpi.Max)) }},
			{"FetchAndOp", func() { r.ok(w.FetchAndOp(mpi.Val(&data[0]), mpi.Val(&result[0]), peer, at, mpi.Sum)) }},
			{"CompareAndSwap", func() { r.ok(w.CompareAndSwap(mpi.Val(&data[0]), mpi.Val(&data[1]), mpi.Val(&result[0]), peer, at)) }},
			{"Rput", func() { wait(w.Rput(mpi.Buf(data), peer, at)) }},
			{"Rget", func() { wait(w.Rget(mpi.Buf(result), peer, at)) }},
			{"Load and Store", func() { w.store(w.load(peer, 0), peer, 0) }},
			{"FetchOp", func() { r.ok(errorOf(win.FetchOp[int64](w.Win, 1, peer, at, mpi.Sum))) }},
			{"CompareSwap", func() { r.ok(errorOf(win.CompareSwap[int64](w.Win, 0, 1, peer, at))) }},
			{"flushes and Sync", func() { r.ok(w.FlushAll(), w.FlushLocalAll(), w.FlushLocal(peer), w.Sync()) }},
		} {
			allocatesNothing(r, c.name, func() { c.call(); r.ok(w.Flush(peer)) })
		}
	})
	w.free()
}

func typedCallsAllocateNothing(r *rank) {
	if r.kind.dynamic() {
		return
	}
	w, peer, wait, data := mpi.Must(newTyped[float32](r, 2)), r.next(), finish(r), make([]float32, 2)
	c, m := mpi.Must(win.NewCounter(r.world)), mpi.Must(win.NewMutex(r.world))
	byLockAll(r, w.Win, func() {
		allocatesNothing(r, "Of", func() {
			r.ok(w.Put(data, peer, 0), w.Flush(peer), w.Accumulate(data, peer, 0, mpi.Sum), errorOf(w.FetchOp(1, peer, 0, mpi.Min)))
			wait(w.Rget(data[:len(w.Local())], peer, 0))
		})
	})
	allocatesNothing(r, "Counter and Mutex", func() { r.ok(m.Lock(), errorOf(c.Add(1)), m.Unlock()) })
	r.ok(w.Free(), c.Free(), m.Free())
}

func epochsAllocateNothing(r *rank) {
	w, peer, one := openWindow[int64](r, 1), r.next(), scalar[int64](1)
	other := r.group(peer)
	put := func() error { return w.Put(one, peer, w.at(peer, 0)) }
	allocatesNothing(r, "Fence", func() { r.ok(w.Fence(), put(), w.Fence(epoch.NoSucceed)) })
	allocatesNothing(r, "Post and Start", func() { r.ok(w.Post(other), w.Start(other), put(), w.Complete(), w.Wait()) })
	allocatesNothing(r, "Lock", func() { r.ok(w.Lock(peer, epoch.Exclusive), put(), w.Unlock(peer)) })
	allocatesNothing(r, "LockAll", func() { r.ok(w.LockAll(), put(), w.UnlockAll()) })
	w.free()
}
