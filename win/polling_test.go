package win_test

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

// A polling loop that makes no progress hangs its job.
var pollingLoops = ranktest.InTurn(
	onEveryMemory(pollsWithLoad, pollsWithNoOp, pollsARemoteWord, pollsWithTest),
	once(pollsSharedMemoryInADynamicWindow),
)

func TestPollingOnOneP(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	ranktest.Run(t, 4, pollingLoops, ranktest.Env("GOMAXPROCS=1"))
}

func TestPollingWithMoreRanksThanCores(t *testing.T) {
	ranktest.Run(t, min(runtime.NumCPU()+2, 18), pollingLoops)
}

func TestPollingWithPlainLoads(t *testing.T) {
	skipIfChecking(t, "may report a window that is read while it is written")
	if race.Enabled {
		t.Skip("plain loads that poll a window are a race to the detector")
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	ranktest.Run(t, 3, onEveryMemory(func(r *rank) {
		relay(r, func(w *window[int64]) int64 { r.ok(w.Sync()); return w.mem[0] })
		relay(r, func(w *window[int64]) int64 { r.ok(w.Flush(r.me)); return w.mem[0] })
	}), ranktest.Env("GOMAXPROCS=1"))
}

// relay passes a count round the ranks, each of which polls its own part for its turn.
func relay(r *rank, poll func(w *window[int64]) int64) {
	const laps = 3
	w := openWindow[int64](r, 1)
	byLockAll(r, w.Win, func() {
		for turn := int64(r.me); turn < int64(laps*r.size); turn += int64(r.size) {
			until(func() bool { return poll(w) == turn })
			w.store(turn+1, r.next(), 0)
		}
	})
	w.holds(0, int64(laps*r.size))
	w.free()
}

func pollsWithLoad(r *rank) { relay(r, func(w *window[int64]) int64 { return w.load(r.me, 0) }) }

func pollsWithNoOp(r *rank) {
	relay(r, func(w *window[int64]) (value int64) {
		r.ok(w.FetchAndOp(mpi.Buffer{}, mpi.Val(&value), r.me, w.at(r.me, 0), mpi.NoOp), w.FlushLocal(r.me))
		return value
	})
}

func pollsARemoteWord(r *rank) {
	w := openWindow[int64](r, 1)
	byLockAll(r, w.Win, func() {
		until(func() bool { return w.load(0, 0) == int64(r.size-1-r.me) })
		w.store(int64(r.size-r.me), 0, 0)
	})
	w.holds(0, int64(r.size))
	w.free()
}

func pollsWithTest(r *rank) {
	w, peer, got := openHolding(r, int64(r.me)), r.next(), int64(-1)
	r.ok(w.Post(r.group(r.previous())), w.Start(r.group(peer)))
	request := mpi.Must(w.Rget(mpi.Val(&got), peer, w.at(peer, 0)))
	until(func() bool { return mpi.Must(request.Test()) })
	assert.EqualValues(r, peer, got)
	r.ok(w.Complete())
	until(func() bool { return mpi.Must(w.Test()) })
	w.free()
}

func pollsSharedMemoryInADynamicWindow(r *rank) {
	backing, counter, err := win.AllocateSharedOf[int64](1, nil, mpi.Must(r.world.SplitShared(0)))
	r.ok(err)
	w := mpi.Must(win.CreateDynamic(nil, r.world))
	r.ok(w.Attach(mpi.Buf(counter)))
	at := mpi.Must(mpi.BcastValue(r.world, mpi.Address(mpi.Buf(counter)), 0))
	byLockAll(r, w, func() {
		if r.me != 0 {
			r.ok(w.Accumulate(scalar[int64](1), 0, at, mpi.Sum), w.Flush(0))
			return
		}
		for count := int64(0); count != int64(r.size-1); {
			r.ok(w.FetchAndOp(mpi.Buffer{}, mpi.Val(&count), 0, at, mpi.NoOp), w.FlushLocal(0))
		}
	})
	r.ok(w.Free(), backing.Free())
}
