package win_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
	"github.com/oriel-rma/oriel/win"
)

func TestDynamicWindows(t *testing.T) {
	ranktest.Run(t, 2, onMemory([]memoryKind{dynamicAllocated, dynamicOrdinary},
		operationsSpanTouchingAttachments, eachFetchHasItsOwnError, stridesMayJumpGaps, overlapIsRefused, detachedMemoryIsOutOfRange, piecesDetachInAnyOrder))
}

// openDetached is a dynamic window under LockAll, whose ranks each have 0, 1, ... n-1 and have attached none of it.
func openDetached(r *rank, n int) *window[int64] {
	w := openHolding(r, counting[int64](0, n)...)
	r.ok(w.Detach(mpi.Buf(w.mem)), w.LockAll())
	return w
}

// read gets n elements from the next rank. The flush may be what reports a bad range.
func read(w *window[int64], first, n int, target ...win.Layout) ([]int64, error) {
	got, peer := slices.Repeat([]int64{-1}, n), w.r.next()
	return got, cmp.Or(w.Get(mpi.Buf(got), peer, w.at(peer, first), target...), w.Flush(peer))
}

func operationsSpanTouchingAttachments(r *rank) {
	w, peer := openDetached(r, 6), r.next()
	r.ok(w.Attach(mpi.Buf(w.mem[4:])), w.Attach(mpi.Buf(w.mem[:2])), w.Attach(mpi.Buf(w.mem[2:4])))
	w.settle()
	r.ok(w.Put(mpi.Buf([]int64{10, 20, 30, 40}), peer, w.at(peer, 1)), w.Flush(peer))
	r.ok(w.Accumulate(mpi.Buf(counting[int64](1, 6)), peer, w.at(peer, 0), mpi.Sum), w.Flush(peer))
	assert.Equal(r, []int64{1, 12, 23, 34, 45, 11}, mpi.Must(read(w, 0, 6)))
	r.ok(w.UnlockAll())
	w.free()
}

func stridesMayJumpGaps(r *rank) {
	w, peer := openDetached(r, 6), r.next()
	r.ok(w.Attach(mpi.Buf(w.mem[:2])), w.Attach(mpi.Buf(w.mem[4:])))
	w.settle()
	assert.Equal(r, []int64{0, 1, 4, 5}, mpi.Must(read(w, 0, 4, win.As(1, mpi.Must(mpi.Int64.Vector(2, 2, 4))))))

	sevens := mpi.Buf(slices.Repeat([]int64{7}, 6))
	r.refused(cmp.Or(w.Put(sevens, peer, w.at(peer, 0)), w.Flush(peer)), mpi.ErrRMARange, fmt.Sprint("rank ", peer))
	r.refused(cmp.Or(w.Accumulate(sevens, peer, w.at(peer, 0), mpi.Sum), w.Flush(peer)), mpi.ErrRMARange)
	r.ok(w.UnlockAll())
	w.holds(r.me, 0, 1, 2, 3, 4, 5)
	w.free()
}

func overlapIsRefused(r *rank) {
	w := openDetached(r, 8)
	r.ok(w.Attach(mpi.Buf(w.mem[2:6])), w.Attach(mpi.Buffer{}))
	for _, piece := range [][]int64{w.mem[2:6], w.mem[:3], w.mem[5:], w.mem[3:4], w.mem} {
		r.refused(w.Attach(mpi.Buf(piece)), mpi.ErrRMAAttach,
			fmt.Sprintf("%#x", mpi.Address(mpi.Buf(piece))), fmt.Sprintf("%#x", w.at(r.me, 2)))
	}
	r.refused(w.Detach(mpi.Buf(w.mem[3:])), mpi.ErrRMAAttach, fmt.Sprintf("%#x", w.at(r.me, 3)))
	r.refused(w.Attach(mpi.Buf(make([]*int, 1))), mpi.ErrType, "*int")
	w.settle()
	assert.Equal(r, []int64{2, 3, 4, 5}, mpi.Must(read(w, 2, 4)))
	for _, outside := range []int{1, 6} {
		_, err := read(w, outside, 1)
		r.refused(err, mpi.ErrRMARange)
	}
	r.ok(w.UnlockAll())
	w.free()
}

func detachedMemoryIsOutOfRange(r *rank) {
	w := openDetached(r, 2)
	for range 2 {
		r.ok(w.Attach(mpi.Buf(w.mem)))
		w.settle()
		assert.Equal(r, []int64{0, 1}, mpi.Must(read(w, 0, 2)))
		w.settle()
		r.ok(w.Detach(mpi.Buf(w.mem)))
		r.refused(w.Detach(mpi.Buf(w.mem)), mpi.ErrRMAAttach)
		w.settle()
		got, err := read(w, 0, 2)
		r.refused(err, mpi.ErrRMARange, fmt.Sprintf("%#x", w.at(r.next(), 0)))
		assert.Equal(r, []int64{-1, -1}, got)
		_, err = win.Load[int64](w.Win, r.next(), w.at(r.next(), 0))
		r.refused(err, mpi.ErrRMARange)
		w.settle()
	}
	r.ok(w.UnlockAll())
	w.free()
}

func piecesDetachInAnyOrder(r *rank) {
	const pieces, length, batch = 300, 3, 60
	w := openDetached(r, pieces*length)
	piece := func(i int) mpi.Buffer { return mpi.Buf(w.mem[i*length:][:length]) }
	for i := range pieces {
		r.ok(w.Attach(piece(i)))
	}
	r.refused(w.Attach(mpi.Buf(w.mem[4:8])), mpi.ErrRMAAttach)
	for left := rand.New(rand.NewPCG(1, 2)).Perm(pieces); len(left) > 0; left = left[batch:] {
		w.settle()
		var want []int64
		got := make([]int64, len(left)*length)
		for n, i := range left {
			want = append(want, counting[int64](i*length, length)...)
			r.ok(w.Get(mpi.Buf(got[n*length:][:length]), r.next(), w.at(r.next(), i*length)))
		}
		r.ok(w.FlushAll())
		assertSame(r, want, got)
		w.settle()
		for _, i := range left[:batch] {
			r.ok(w.Detach(piece(i)))
		}
	}
	r.ok(w.UnlockAll())
	w.free()
}

func eachFetchHasItsOwnError(r *rank) {
	w, peer := openHolding[int64](r, 7), r.next()
	byLockAll(r, w.Win, func() {
		var got [3]int64
		var requests [3]req.Request
		var errs [3]error
		for i, at := range []int{w.at(peer, 1), w.at(peer, 0), w.at(peer, 2)} {
			requests[i], errs[i] = w.Rget(mpi.Val(&got[i]), peer, at)
		}
		assert.Equal(r, int64(7), w.load(peer, 0))
		for _, i := range []int{1, 2, 0} {
			errs[i] = cmp.Or(errs[i], requests[i].Wait())
		}
		r.refused(errs[0], mpi.ErrRMARange)
		r.ok(errs[1])
		r.refused(errs[2], mpi.ErrRMARange)
		assert.Equal(r, int64(7), got[1])
	})
	w.free()
}
