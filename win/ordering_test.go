package win_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

// TestStoreBuffering is the litmus test for a full fence: of two ranks that each
// write, complete and read what the other writes, at least one reads the new value.
func TestStoreBuffering(t *testing.T) {
	skipIfChecking(t, "reports the conflicts that this test is made of")
	if race.Enabled {
		t.Skip("the put and the get race on purpose")
	}
	ranktest.Run(t, 2, ranktest.InTurn(onBothMemories(flushesAndUnlocksAreFences), onMemory([]memoryKind{shared}, syncIsAFence)))
}

// neverBothOld gives each round two cells on rank 0, a cache line apart. The step sets one to 1 and reads the other.
func neverBothOld(r *rank, cheap bool, step func(w *win.Win, mine, theirs int, seen *int64)) {
	rounds := 30
	if cheap {
		rounds = 3000 // the processor's own reordering is rare
	}
	dispOf := func(round, rank int) int { return 8 * (2*round + rank) }
	w, seen := openWindow[int64](r, dispOf(rounds, 0)), make([]int64, rounds)
	r.ok(w.Lock(0, epoch.Shared))
	for round := range rounds {
		r.barrier()
		step(w.Win, dispOf(round, r.me), dispOf(round, r.next()), &seen[round])
	}
	r.ok(w.Unlock(0), r.world.Allreduce(mpi.InPlace(), mpi.Buf(seen), mpi.Sum))
	assert.Equal(r, -1, slices.Index(seen, 0), "the round in which both read the old value")
	w.free()
}

func flushesAndUnlocksAreFences(r *rank) {
	one := scalar[int64](1)
	for _, complete := range []func(*win.Win){
		func(w *win.Win) { r.ok(w.Flush(0)) },
		func(w *win.Win) { r.ok(w.FlushAll()) },
		func(w *win.Win) { r.ok(w.Unlock(0), w.Lock(0, epoch.Shared, epoch.NoCheck)) },
	} {
		neverBothOld(r, engineTo(r, r.next()) == backend.Direct, func(w *win.Win, mine, theirs int, seen *int64) {
			r.ok(w.Put(one, 0, mine))
			complete(w)
			r.ok(w.Get(mpi.Val(seen), 0, theirs), w.Flush(0))
		})
	}
}

func syncIsAFence(r *rank) {
	neverBothOld(r, r.Engine == backend.Auto, func(w *win.Win, mine, theirs int, seen *int64) {
		cells := mpi.View[int64](query(r, w, 0))
		cells[mine] = 1
		r.ok(w.Sync())
		*seen = cells[theirs]
	})
}
