package win_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func TestGoroutines(t *testing.T) {
	ranktest.Run(t, 2, ranktest.InTurn(
		onEveryMemory(goroutinesShareAWindow, flushCoversOtherGoroutines),
		onBothMemories(windowsSynchroniseOnTheirOwn),
	))
}

func concurrently(n int, f func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { f(i) })
	}
	all.Wait()
}

func goroutinesShareAWindow(r *rank) {
	const workers, rounds = 4, 20
	w, peer := openWindow[int64](r, workers+1), r.next()
	byLockAll(r, w.Win, func() {
		concurrently(workers, func(i int) {
			for round := int64(1); round <= rounds; round++ {
				var got int64
				r.ok(w.Accumulate(scalar[int64](1), peer, w.at(peer, workers), mpi.Sum))
				r.ok(w.Put(scalar(round), peer, w.at(peer, i)), w.Flush(peer))
				r.ok(w.Get(mpi.Val(&got), peer, w.at(peer, i)), w.FlushLocalAll())
				assert.Equal(r, round, got)
			}
		})
	})
	w.holds(r.me, rounds, rounds, rounds, rounds, workers*rounds)
	w.free()
}

func flushCoversOtherGoroutines(r *rank) {
	w, peer := openWindow[int64](r, 8), r.next()
	byLockAll(r, w.Win, func() {
		concurrently(8, func(i int) { r.ok(w.Put(scalar(int64(i+1)), peer, w.at(peer, i))) })
		r.ok(w.Flush(peer))
		w.holds(r.me, counting[int64](1, 8)...)
	})
	w.free()
}

// Each goroutine has its own communicator and window. A round puts and accumulates
// into one half of the window, and gets what the round before left in the other.
func windowsSynchroniseOnTheirOwn(r *rank) {
	const n, half = 16, 4 << 10
	comms := []*mpi.Comm{mpi.Must(r.world.Dup()), mpi.Must(r.world.Dup())}
	layouts := []win.Layout{win.As(n, mpi.Int64), win.As(1, mpi.Must(mpi.Int64.Vector(n/2, 2, 100)))}
	concurrently(len(comms), func(i int) {
		r := r.over(comms[i])
		w, peer, want := openWindow[int64](r, 2*half), r.next(), make([]int64, 2*n)
		for round := range scaled(100) {
			sent, got := counting[int64](i<<20+round<<8, 2*n), make([]int64, 2*n)
			this, last := round%2, (round+1)%2
			everySynchronisation[round%len(everySynchronisation)](r, w.Win, func() {
				r.ok(w.Put(mpi.Buf(sent[:n]), peer, this*half, layouts[this]))
				r.ok(w.Accumulate(mpi.Buf(sent[n:]), peer, this*half+half/2, mpi.Max, layouts[this]))
				r.ok(w.Get(mpi.Buf(got[:n]), peer, last*half, layouts[last]))
				r.ok(w.Get(mpi.Buf(got[n:]), peer, last*half+half/2, layouts[last]))
			})
			assert.True(r, slices.Equal(want, got), "round %d: want %v, got %v", round, want, got)
			want = sent
		}
		w.free()
		r.ok(comms[i].Free())
	})
}
