package win_test

import (
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
)

// Direct batches operations only if they are far apart, and several come before their flush. These tests issue such operations.
const farApart, scatteredCount = 64, 150

// scatteredAt is the ith of scatteredCount elements, in a window of scatteredCount*farApart.
func scatteredAt(i int) int { return i * 7 % scatteredCount * farApart }

func TestScatteredOperations(t *testing.T) {
	ranktest.Run(t, 3, ranktest.InTurn(
		onEveryMemory(everyEpochCompletesScatteredOperations, scatteredAtomicsKeepTheirOrder),
		onBothMemories(everyFlushCompletesScatteredGets, goroutinesScatterAgainstBulkSums),
	))
}

func everyEpochCompletesScatteredOperations(r *rank) {
	w, peer := openHolding(r, counting[int64](1000*r.me, scatteredCount*farApart)...), r.next()
	for round, synchronise := range everySynchronisation {
		got := make([][3]int64, scatteredCount)
		synchronise(r, w.Win, func() {
			for i := range scatteredCount {
				r.ok(w.Accumulate(scalar[int64](1), peer, w.at(peer, scatteredAt(i)), mpi.Sum))
			}
			for i := range got {
				r.ok(w.Get(mpi.Buf(got[i][:]), peer, w.at(peer, scatteredAt(i)+1)))
			}
		})
		for i := range scatteredCount {
			first := int64(1000*peer + scatteredAt(i) + 1)
			assert.Equal(r, [3]int64{first, first + 1, first + 2}, got[i])
			assert.EqualValues(r, 1000*r.me+scatteredAt(i)+round+1, w.mem[scatteredAt(i)])
		}
	}
	w.free()
}

func everyFlushCompletesScatteredGets(r *rank) {
	w, peer := openHolding(r, counting[int64](1, scatteredCount*farApart)...), r.next()
	requests := make([]req.Request, scatteredCount)
	r.ok(w.LockAll())
	for _, complete := range []func() error{
		func() error { return w.Flush(peer) }, func() error { return w.FlushLocal(peer) }, w.FlushAll, w.FlushLocalAll,
		func() error { return requests[scatteredCount-1].Wait() },
		func() error { <-requests[scatteredCount-1].Done(); return nil },
	} {
		got := make([]int64, scatteredCount)
		for i := range got {
			requests[i] = mpi.Must(w.Rget(mpi.Val(&got[i]), peer, scatteredAt(i)))
		}
		r.ok(complete())
		assert.EqualValues(r, scatteredAt(scatteredCount-1)+1, got[scatteredCount-1])
		r.ok(req.Waitall(requests))
		assertSame(r, tabulate(scatteredCount, func(i int) int64 { return int64(scatteredAt(i) + 1) }), got)
	}
	r.ok(w.UnlockAll())
	w.free()
}

// The ops don't commute, and every other kind of atomic comes between them, so any change of order shows.
func scatteredAtomicsKeepTheirOrder(r *rank) {
	const calls, places = 1500, 5
	w, peer, random := openWindow[int64](r, places*farApart), r.next(), rand.New(rand.NewPCG(1, uint64(r.me)))
	model, fetched, want := make([]int64, places*farApart), make([]int64, calls), make([]int64, calls)
	byLock(r, w.Win, func() {
		for call := range calls {
			i, n := random.IntN(places)*farApart, random.Int64N(100)
			switch at := w.at(peer, i); random.IntN(40) {
			case 0:
				r.ok(w.FetchAndOp(scalar(n), mpi.Val(&fetched[call]), peer, at, mpi.Replace))
				want[call], model[i] = model[i], n
			case 1:
				assert.Equal(r, model[i], w.load(peer, i))
			case 2:
				r.ok(w.Accumulate(mpi.Buf([]int64{3, 1}), peer, at, mpi.Prod))
				model[i] *= 3
			case 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15:
				r.ok(w.Accumulate(scalar(n), peer, at, mpi.Bxor))
				model[i] ^= n
			default:
				r.ok(w.Accumulate(scalar(n), peer, at, mpi.Sum))
				model[i] += n
			}
		}
	})
	assertSame(r, want, fetched)
	got := make([]int64, len(model))
	byLock(r, w.Win, func() { r.ok(w.Get(mpi.Buf(got), peer, w.at(peer, 0))) })
	assertSame(r, model, got)
	w.free()
}

func goroutinesScatterAgainstBulkSums(r *rank) {
	const goroutines, rounds = 3, 4
	w, ones := openWindow[int64](r, scatteredCount*farApart), tabulate(scatteredCount*farApart, func(int) int64 { return 1 })
	r.ok(w.Lock(0, epoch.Shared))
	var all sync.WaitGroup
	for range goroutines {
		all.Go(func() {
			for range rounds {
				for i := range scatteredCount {
					assert.NoError(r, w.Accumulate(mpi.Buf(ones[:1]), 0, scatteredAt(i), mpi.Sum))
				}
				assert.NoError(r, w.Accumulate(mpi.Buf(ones), 0, 0, mpi.Sum))
				assert.NoError(r, w.Flush(0))
			}
		})
	}
	all.Wait()
	r.ok(w.Unlock(0))
	w.holds(0, tabulate(len(ones), func(i int) int64 {
		if i%farApart == 0 {
			return int64(2 * goroutines * rounds * r.size)
		}
		return int64(goroutines * rounds * r.size)
	})...)
	w.free()
}
