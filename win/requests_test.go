package win_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
	"github.com/oriel-rma/oriel/win"
)

func TestRequests(t *testing.T) {
	ranktest.Run(t, 2, onEveryMemory(requestsWorkInAnyEpoch, stridedGetIsWholeAfterWait, requestsOutliveTheirEpoch,
		requestOutlivesItsWindow, anyNumberMayBeOutstanding))
}

func finish(r *rank) func(req.Request, error) {
	return func(request req.Request, err error) { r.ok(err, request.Wait()) }
}

// Each buffer is overwritten or read as soon as its request is finished.
func requestsWorkInAnyEpoch(r *rank) {
	for i, during := range everySynchronisation {
		n, peer, wait := []int{1, scaled(8 << 10)}[i%2], r.next(), finish(r)
		w := openHolding(r, counting[int64](0, 4*n)...)
		during(r, w.Win, func() {
			buffer := counting[int64](-7, n)
			wait(w.Rput(mpi.Buf(buffer), peer, w.at(peer, 0)))
			wait(w.Rget(mpi.Buf(buffer), peer, w.at(peer, n)))
			assertSame(r, counting[int64](n, n), buffer)
			wait(w.Raccumulate(mpi.Buf(buffer), peer, w.at(peer, 2*n), mpi.Replace))
			clear(buffer)
			wait(w.RgetAccumulate(mpi.Buf(counting[int64](9, n)), mpi.Buf(buffer), peer, w.at(peer, 3*n), mpi.Replace))
			assertSame(r, counting[int64](3*n, n), buffer)
		})
		w.holds(r.me, slices.Concat(counting[int64](-7, n), counting[int64](n, n), counting[int64](n, n), counting[int64](9, n))...)
		w.free()
	}
}

func stridedGetIsWholeAfterWait(r *rank) {
	w, peer := openHolding(r, counting[float64](0, 64)...), r.next()
	strided, dense := mpi.Must(mpi.Float64.Vector(16, 2, 4)), mpi.Must(mpi.Float64.Contiguous(32))
	place := func(t mpi.Datatype, i int) int {
		if t == strided {
			return i/2*4 + i%2
		}
		return i
	}
	byLockAll(r, w.Win, func() {
		for _, sides := range [][2]mpi.Datatype{{strided, dense}, {dense, strided}, {strided, strided}} {
			got, want := slices.Repeat([]float64{-1}, 64), slices.Repeat([]float64{-1}, 64)
			for i := range 32 {
				want[place(sides[0], i)] = float64(place(sides[1], i))
			}
			finish(r)(w.Rget(mpi.Buf(got).As(1, sides[0]), peer, w.at(peer, 0), win.As(1, sides[1])))
			assert.Equal(r, want, got)
		}
	})
	w.free()
}

func requestsOutliveTheirEpoch(r *rank) {
	for _, unlockFirst := range []bool{true, false} {
		w, peer := openHolding(r, counting[int64](0, 48)...), r.next()
		got, sent := make([]int64, 16), counting[int64](100, 16)
		r.ok(w.Lock(peer, epoch.Exclusive))
		requests := []req.Request{
			mpi.Must(w.Rget(mpi.Buf(got), peer, w.at(peer, 0))),
			mpi.Must(w.Rput(mpi.Buf(sent), peer, w.at(peer, 16))),
			mpi.Must(w.Raccumulate(mpi.Buf(sent), peer, w.at(peer, 32), mpi.Max)),
		}
		r.ok(map[bool]func(int) error{true: w.Unlock, false: w.Flush}[unlockFirst](peer))
		assert.Equal(r, counting[int64](0, 16), got)
		for _, request := range requests {
			assert.True(r, request.Active())
			select {
			case <-request.Done():
				r.ok(request.Wait())
			default:
				assert.Fail(r, "the request is not done, though its operation is complete")
			}
		}
		if !unlockFirst {
			r.ok(w.Unlock(peer))
		}
		w.holds(r.me, slices.Concat(counting[int64](0, 16), sent, sent)...)
		w.free()
	}
}

func requestOutlivesItsWindow(r *rank) {
	w, peer, got := openHolding[int64](r, 6), r.next(), int64(0)
	var request req.Request
	byFence(r, w.Win, func() { request = mpi.Must(w.Rget(mpi.Val(&got), peer, w.at(peer, 0))) })
	w.free()
	r.ok(request.Wait())
	assert.EqualValues(r, 6, got)
}

func anyNumberMayBeOutstanding(r *rank) {
	n, peer := scaled(3000), r.next()
	w, got := openHolding(r, counting[int64](1, n)...), make([]int64, n)
	byLockAll(r, w.Win, func() {
		requests := tabulate(n, func(i int) req.Request { return mpi.Must(w.Rget(mpi.Val(&got[i]), peer, w.at(peer, i))) })
		slices.Reverse(requests)
		r.ok(req.Waitall(requests))
		assertSame(r, counting[int64](1, n), got)
	})
	w.free()
}
