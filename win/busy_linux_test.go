package win_test

import (
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

// A stopped process stands for one that keeps every P busy: an operation that needs its runtime hangs, so nothing is timed.
func TestBusyTargetOnThisHost(t *testing.T) {
	skipIfChecking(t, "needs the target's runtime")
	if race.Enabled {
		t.Skip("a build with the race detector does not use process_vm_readv")
	}
	if detail := backend.Survey()[1].Detail; !strings.Contains(detail, "reaches a busy target") {
		t.Skip(detail)
	}
	ranktest.Run(t, 2, onBothMemories(everyReadReachesAStoppedTarget, writesFollowAReadToAStoppedTarget, atomicsSurviveATargetThatComesAndGoes),
		ranktest.Only(func(m ranktest.Mode) bool {
			return m.Processes && m.Hosts == 1 && (m.Engine == backend.Auto || m.Engine == backend.Copy)
		}))
}

func everyReadReachesAStoppedTarget(r *rank) {
	const n = 1 << 16
	column := win.As(1, mpi.Must(mpi.Int64.Vector(100, 1, 3)))
	for _, read := range []func(w *window[int64]){
		func(w *window[int64]) { assert.EqualValues(r, 8, w.load(1, 7)) },
		func(w *window[int64]) {
			got := make([]int64, 300)
			for i := range got {
				r.ok(w.Get(mpi.Val(&got[i]), 1, i))
			}
			r.ok(w.FlushLocal(1))
			assertSame(r, counting[int64](1, len(got)), got)
		},
		func(w *window[int64]) {
			got := make([]int64, 100)
			request := mpi.Must(w.Rget(mpi.Buf(got), 1, 2, column))
			r.ok(request.Wait())
			assertSame(r, tabulate(len(got), func(i int) int64 { return int64(3 + 3*i) }), got)
		},
		func(w *window[int64]) {
			got := make([]int64, n)
			r.ok(w.Get(mpi.Buf(got), 1, 0), w.Flush(1))
			assertSame(r, counting[int64](1, n), got)
		},
	} {
		w := openHolding(r, counting[int64](1, n)...)
		byLockAll(r, w.Win, func() { whileAway(r, stopped, func() { read(w) }) })
		passesRound(w) // the replies that come late must disturb nothing
		w.free()
	}
}

func writesFollowAReadToAStoppedTarget(r *rank) {
	w := openHolding[int32](r, 1, 2, 3, 4, 5, 6)
	byLockAll(r, w.Win, func() {
		whileAway(r, stopped, func() {
			var first, swapped int32
			earlier := make([]int32, 3)
			r.ok(w.Get(mpi.Val(&first), 1, 0), w.Flush(1))
			r.ok(w.Put(scalar[int32](10), 1, 0), w.CompareAndSwap(scalar[int32](20), scalar[int32](2), mpi.Val(&swapped), 1, 1))
			r.ok(w.GetAccumulate(mpi.Buf([]int32{30, 40}), mpi.Buf(earlier), 1, 2, mpi.Sum, win.As(3, mpi.Int32)), w.Flush(1))
			assert.Equal(r, []int32{1, 2, 3, 4, 5}, append([]int32{first, swapped}, earlier...))
			assert.EqualValues(r, 6, mpi.Must(win.FetchOp[int32](w.Win, 7, 1, 5, mpi.Prod)))
		})
	})
	w.holds(1, 10, 20, 33, 44, 5, 42)
	w.free()
}

// Rank 0 changes between the ring and the bypass again and again, while the owner adds to the same counter.
func atomicsSurviveATargetThatComesAndGoes(r *rank) {
	const counter, sequence, over, stops = 0, 1, 2, 10
	w, pid := openWindow[int64](r, 3), mpi.Must(mpi.BcastValue(r.world, os.Getpid(), 1))
	var added int64
	byLockAll(r, w.Win, func() {
		if r.me == 1 {
			for ; w.load(1, over) == 0; added++ {
				mpi.Must(win.FetchOp[int64](w.Win, 1, 1, counter, mpi.Sum))
			}
			return
		}
		var finished atomic.Bool
		var stopper sync.WaitGroup
		stopper.Go(func() {
			for i := range 2 * stops {
				assert.NoError(r, syscall.Kill(pid, []syscall.Signal{syscall.SIGSTOP, syscall.SIGCONT}[i%2]))
				time.Sleep(4 * time.Millisecond)
			}
			finished.Store(true)
		})
		for ; !finished.Load(); added++ {
			var before int64
			r.ok(w.FetchAndOp(mpi.Buffer{}, mpi.Val(&before), 1, sequence, mpi.NoOp))
			r.ok(w.Accumulate(scalar[int64](1), 1, counter, mpi.Sum), w.Accumulate(scalar(added+1), 1, sequence, mpi.Replace))
			assert.Equal(r, added+1, w.load(1, sequence))
			r.ok(w.Flush(1))
			assert.Equal(r, added, before)
		}
		stopper.Wait()
		w.store(1, 1, over)
	})
	total := mpi.Must(mpi.AllreduceValue(r.world, added, mpi.Sum))
	assert.True(r, r.me == 0 || w.mem[counter] == total, "the counter is %d after %d additions", w.mem[counter], total)
	w.free()
}
