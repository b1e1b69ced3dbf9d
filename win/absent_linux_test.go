package win_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
)

// In these tests rank 1 leaves the library, and comes back only when rank 0 has
// done its work. So work that needs a call by rank 1 hangs, and nothing is timed.

func TestAbsentTarget(t *testing.T) {
	ranktest.Run(t, 2, ranktest.InTurn(
		onEveryMemory(targetDelaysNobody(asleep), targetDelaysNobody(inSystemCall)),
		onBothMemories(targetDelaysNobody(computing), testNeverBlocks(asleep)),
		onBothMemories(formerHolderDelaysNobody(asleep), formerHolderDelaysNobody(computing)),
		onMemory([]memoryKind{ordinary}, getsFromATargetWithEveryPBusy),
	))
}

func TestStoppedTarget(t *testing.T) {
	ranktest.Run(t, 2, onBothMemories(testNeverBlocks(stopped)), ranktest.Only(ranktest.Processes))
}

func TestBatchesLeave(t *testing.T) {
	skipIfChecking(t, "holds operations back until they are flushed")
	ranktest.Run(t, 2, onEveryMemory(batchLeavesWithNoFurtherCall, batchLeavesWhenItsRankWaits, scatteredAtomicsLeaveWithNoFurtherCall))
}

// absence is a way to stay out of the library.
type absence int

const (
	asleep absence = iota
	computing
	everyPBusy
	inSystemCall
	stopped
)

// whileAway is collective: rank 0 works while rank 1 is absent, after any last calls
// of its own. They signal with files.
func whileAway(r *rank, how absence, work func(), lastCalls ...func()) {
	var dir string
	if r.me == 0 {
		dir = mpi.Must(os.MkdirTemp("", "oriel-test-"))
		defer os.RemoveAll(dir)
		r.ok(syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	}
	dir = mpi.Must(mpi.BcastValue(r.world, dir, 0))
	pid := mpi.Must(mpi.BcastValue(r.world, os.Getpid(), 1))
	gone, done, pipe := filepath.Join(dir, "gone"), filepath.Join(dir, "done"), filepath.Join(dir, "pipe")
	if r.me == 1 {
		for _, call := range lastCalls {
			call()
		}
		r.ok(os.WriteFile(gone, nil, 0o600))
		stayAway(r, how, done, pipe)
		r.barrier()
		return
	}
	sleepUntil(func() bool { return exists(gone) && (how != stopped || isStopped(pid)) })
	work()
	switch how {
	case inSystemCall:
		r.ok(os.WriteFile(pipe, nil, 0o600))
	case stopped:
		r.ok(syscall.Kill(pid, syscall.SIGCONT))
	default:
		r.ok(os.WriteFile(done, nil, 0o600))
	}
	r.barrier()
}

func stayAway(r *rank, how absence, done, pipe string) {
	switch how {
	case asleep:
		sleepUntil(func() bool { return exists(done) })
	case inSystemCall:
		r.ok(errorOf(os.ReadFile(pipe)))
	case stopped:
		r.ok(syscall.Kill(os.Getpid(), syscall.SIGSTOP))
	case computing:
		until(func() bool { return exists(done) })
	case everyPBusy:
		var over atomic.Bool
		var spinners sync.WaitGroup
		for range runtime.GOMAXPROCS(0) {
			spinners.Go(func() { until(over.Load) })
		}
		sleepUntil(func() bool { return exists(done) })
		over.Store(true)
		spinners.Wait()
	}
}

func sleepUntil(done func() bool) {
	for !done() {
		time.Sleep(100 * time.Microsecond)
	}
}

func exists(path string) bool { return errorOf(os.Stat(path)) == nil }

func isStopped(pid int) bool {
	return strings.Contains(string(mpi.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))), "(stopped)")
}

func formerHolderDelaysNobody(how absence) func(*rank) {
	return func(r *rank) {
		w, lock := openWindow[int64](r, 1), lockAs(epoch.Exclusive)
		whileAway(r, how, func() {
			unlock := lock(r, w.Win, 0)
			assert.EqualValues(r, 7, w.load(0, 0))
			unlock()
		}, func() {
			relock(r, w, lock, 0)
			r.ok(w.Lock(0, epoch.Exclusive), w.Put(scalar[int64](7), 0, 0), w.Unlock(0))
		})
		w.free()
	}
}

func targetDelaysNobody(how absence) func(*rank) {
	return func(r *rank) {
		w := openHolding[int64](r, 7, 0, 0)
		whileAway(r, how, func() {
			var got int64
			r.ok(w.Lock(1, epoch.Exclusive), w.Get(mpi.Val(&got), 1, w.at(1, 0)), w.Flush(1))
			assert.EqualValues(r, 7, got)
			r.ok(w.Put(scalar[int64](8), 1, w.at(1, 1)), w.Accumulate(scalar[int64](9), 1, w.at(1, 2), mpi.Sum), w.Unlock(1))
		})
		w.holds(1, 7, 8, 9)
		w.free()
	}
}

func getsFromATargetWithEveryPBusy(r *rank) {
	w := openHolding[int64](r, 7)
	r.ok(w.LockAll())
	whileAway(r, everyPBusy, func() { assert.EqualValues(r, 7, w.load(1, 0)) })
	r.ok(w.UnlockAll())
	w.free()
}

// The put is more than any ring or socket holds.
func testNeverBlocks(how absence) func(*rank) {
	return func(r *rank) {
		n := scaled(1 << 20)
		w, sent := openWindow[int64](r, r.me*n), counting[int64](1, n)
		r.ok(w.LockAll())
		test := func() bool { return true }
		whileAway(r, how, func() {
			request := mpi.Must(w.Rput(mpi.Buf(sent), 1, 0))
			test = func() bool { return mpi.Must(request.Test()) }
			for range 100 {
				test()
			}
			if how != stopped {
				until(test)
			}
		})
		until(test)
		r.ok(w.UnlockAll())
		w.settle()
		assert.True(r, r.me == 0 || slices.Equal(sent, w.mem), "the data must arrive")
		w.free()
	}
}

// signalRankZero sends 1 to each of rank 0's two elements, and does not flush.
func signalRankZero(w *window[int64]) {
	w.r.ok(w.Accumulate(scalar[int64](1), 0, w.at(0, 0), mpi.Sum))
	if race.Enabled { // a put is a plain store, which races with any poll
		w.r.ok(w.Accumulate(scalar[int64](1), 0, w.at(0, 1), mpi.Replace))
	} else {
		w.r.ok(w.Put(scalar[int64](1), 0, w.at(0, 1)))
	}
}

func awaitSignal(w *window[int64]) {
	until(func() bool { return w.load(0, 0) == 1 && w.load(0, 1) == 1 })
}

func batchLeavesWithNoFurtherCall(r *rank) {
	w := openWindow[int64](r, 2)
	byLockAll(r, w.Win, func() {
		whileAway(r, asleep, func() { awaitSignal(w) }, func() { signalRankZero(w) })
	})
	w.holds(0, 1, 1)
	w.free()
}

func scatteredAtomicsLeaveWithNoFurtherCall(r *rank) {
	w := openWindow[int64](r, scatteredCount*farApart)
	byLockAll(r, w.Win, func() {
		whileAway(r, asleep, func() { until(func() bool { return w.load(0, scatteredAt(scatteredCount-1)) == 1 }) }, func() {
			for i := range scatteredCount {
				r.ok(w.Accumulate(scalar[int64](1), 0, w.at(0, scatteredAt(i)), mpi.Sum))
			}
		})
	})
	w.free()
}

func batchLeavesWhenItsRankWaits(r *rank) {
	w := openWindow[int64](r, 2)
	byLockAll(r, w.Win, func() {
		if r.me == 0 {
			awaitSignal(w)
			r.ok(r.world.Send(mpi.Buffer{}, 1, 0))
		} else {
			signalRankZero(w)
			r.ok(errorOf(r.world.Recv(mpi.Buffer{}, 0, 0)))
		}
	})
	w.holds(0, 1, 1)
	w.free()
}
