package win_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func TestAtomicity(t *testing.T) {
	ranktest.Run(t, 4, ranktest.InTurn(
		onBothMemories(ownerAndPeersShareACounter, wideElementsAreNeverTorn, neighbouringBytesAreLeftAlone, misalignedCounterIsAtomic),
		onEveryMemory(everyCallIsAtomicAgainstTheOthers, ticketsAreUnique),
	))
}

func ownerAndPeersShareACounter(r *rank) {
	for _, info := range []mpi.Info{nil, {"accumulate_ops": "same_op", "accumulate_ordering": "none"}} {
		w, fetched := openWithInfo[int64](r, 1, info), make([]int64, scaled(1000))
		byLockAll(r, w.Win, func() {
			for i := range fetched {
				if r.me == 0 {
					r.ok(errorOf(win.FetchOp[int64](w.Win, -5, 0, 0, mpi.Sum)), errorOf(win.FetchOp[int64](w.Win, 5, 0, 0, mpi.Sum)))
				} else if r.ok(w.FetchAndOp(scalar[int64](1), mpi.Val(&fetched[i]), 0, 0, mpi.Sum)); i%20 == 0 {
					r.ok(w.Flush(0))
				}
			}
		})
		w.holds(0, int64(3*len(fetched)))
		w.free()
	}
}

// Each round, each rank adds 1 to element 0 in five ways, and makes two changes that change nothing.
func everyCallIsAtomicAgainstTheOthers(r *rank) {
	const n = 64
	w, rounds := openWindow[int64](r, n), scaled(24)
	at, ones := w.at(0, 0), slices.Repeat([]int64{1}, n)
	evens := win.As(1, mpi.Must(mpi.Int64.Vector(n/2, 1, 2)))
	byLockAll(r, w.Win, func() {
		for range rounds {
			r.ok(w.Accumulate(mpi.Buf(ones), 0, at, mpi.Sum))
			r.ok(w.Accumulate(mpi.Buf(ones), 0, at, mpi.Prod))
			r.ok(w.Accumulate(mpi.Buf(ones[:1]), 0, at, mpi.Sum))
			r.ok(w.Accumulate(mpi.Buf(ones[:1]), 0, at, mpi.Max))
			r.ok(w.GetAccumulate(mpi.Buf(ones[:n/2]), mpi.Buf(make([]int64, n/2)), 0, at, mpi.Sum, evens))
			guess := mpi.Must(win.FetchOp[int64](w.Win, 1, 0, at, mpi.Sum)) + 1
			for old := int64(-1); old != guess; {
				old, guess = guess, mpi.Must(win.CompareSwap(w.Win, guess, guess+1, 0, at))
			}
		}
	})
	want := slices.Repeat([]int64{int64(2 * rounds * r.size), int64(rounds * r.size)}, n/2)
	want[0] = int64(5 * rounds * r.size)
	w.holds(0, want...)
	w.free()
}

func ticketsAreUnique(r *rank) {
	w, tickets := openWindow[int32](r, 1), make([]int32, 50)
	byLockAll(r, w.Win, func() {
		for i := range tickets {
			r.ok(w.FetchAndOp(scalar[int32](1), mpi.Val(&tickets[i]), 1, w.at(1, 0), mpi.Sum))
		}
	})
	all := slices.Concat(mpi.Must(mpi.AllgatherValue(r.world, tickets))...)
	slices.Sort(all)
	assert.Equal(r, counting[int32](0, 50*r.size), all)
	w.free()
}

func wideElementsAreNeverTorn(r *rank) {
	w, seen := openWindow[complex128](r, 2), make([]complex128, scaled(400))
	byLockAll(r, w.Win, func() {
		for i := range seen {
			r.ok(w.Accumulate(mpi.Buf(slices.Repeat([]complex128{1 + 1i}, 1+i%2)), 0, 0, mpi.Sum))
			r.ok(w.FetchAndOp(mpi.Buffer{}, mpi.Val(&seen[i]), 0, 0, mpi.NoOp))
		}
	})
	assert.Equal(r, -1, slices.IndexFunc(seen, func(c complex128) bool { return real(c) != imag(c) }), "a torn read")
	total := float64(len(seen) * r.size)
	w.holds(0, complex(total, total), complex(total/2, total/2))
	w.free()
}

// The owner's plain stores go to the same word as the others' atomics.
func neighbouringBytesAreLeftAlone(r *rank) {
	w := openWindow[uint8](r, r.size)
	byLockAll(r, w.Win, func() {
		for range 200 {
			if r.me == 0 {
				w.mem[0]++
				r.ok(w.Sync())
			} else {
				r.ok(w.Accumulate(scalar[uint8](1), 0, r.me, mpi.Sum))
			}
		}
	})
	w.holds(0, 200, 200, 200, 200)
	w.free()
}

func misalignedCounterIsAtomic(r *rank) {
	w, rounds := openWindow[byte](r, 128), scaled(400)
	byLockAll(r, w.Win, func() {
		for range rounds {
			r.ok(w.Accumulate(scalar[int64](1<<32+1), 0, 61, mpi.Sum))
		}
	})
	byLockAll(r, w.Win, func() {
		assert.EqualValues(r, rounds*r.size*(1<<32+1), mpi.Must(win.Load[int64](w.Win, 0, 61)))
	})
	w.free()
}
