package win_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func TestActiveTarget(t *testing.T) {
	ranktest.Run(t, 3, onEveryMemory(anyEpochMayFollowAFence, fenceTakesTrueAssertions, nothingArrivesBeforeTheFence,
		nothingArrivesBeforeThePost, postAndCompleteDoNotWait, waitNeedsEveryOrigin, groupsMayBeSelfOrNobody, noCheckSkipsTheHandshake))
}

func TestLargeTransfersEndWithTheirEpoch(t *testing.T) {
	ranktest.Run(t, 3, onBothMemories(fenceCompletesAPutForEveryRank, targetMayStoreOnceTheEpochIsOver))
}

// The third rank learns of the fence from the origin, not from the target, which is still at work on the put.
func fenceCompletesAPutForEveryRank(r *rank) {
	n := scaled(1 << 16)
	w, src, everyOther := openWindow[int64](r, 2*n), make([]int64, n), mpi.Must(mpi.Int64.Vector(n, 1, 2))
	r.ok(w.Fence())
	for round := range 12 {
		origin, target, got := round%3, (round+1)%3, int64(0)
		if src[n-1] = int64(round + 1); r.me == origin {
			r.ok(w.Put(mpi.Buf(src), target, 0, win.As(1, everyOther)))
		}
		r.ok(w.Fence(), w.Get(mpi.Val(&got), target, 2*(n-1)), w.Fence())
		assert.EqualValues(r, round+1, got)
	}
	w.free()
}

// A large get is read from the target's memory as it leaves, and a large put waits behind small messages.
func targetMayStoreOnceTheEpochIsOver(r *rank) {
	n := scaled(1 << 19)
	w, got := openWindow[int64](r, n), make([]int64, n)
	for round, during := range []synchronisation{byFence, byPostAndStart} {
		sent := counting[int64](100*round+r.me, n)
		during(r, w.Win, func() { r.ok(w.Put(mpi.Buf(sent), r.next(), 0)) })
		assert.EqualValues(r, 100*round+r.previous()+n-1, w.mem[n-1])
		during(r, w.Win, func() { r.ok(w.Get(mpi.Buf(got), r.next(), 0)) })
		w.mem[n-1] = -1
		assertSame(r, sent, got)
	}
	w.free()
}

// dawdle gives another rank the time to do what it must not. No correct outcome depends on it.
func dawdle() { time.Sleep(500 * time.Microsecond) }

func anyEpochMayFollowAFence(r *rank) {
	w, peer := openWindow[int64](r, 1), r.next()
	add := func() { r.ok(w.Accumulate(scalar[int64](1), peer, w.at(peer, 0), mpi.Sum)) }
	for i, during := range everySynchronisation {
		r.ok(w.Fence())
		add()
		r.ok(w.Fence())
		assert.EqualValues(r, 2*i+1, w.mem[0])
		during(r, w.Win, add)
	}
	r.ok(w.Fence())
	w.holds(r.me, 8)
	w.free()
}

func fenceTakesTrueAssertions(r *rank) {
	w, peer, got := openWindow[int64](r, 1), r.next(), int64(0)
	r.ok(w.Fence(epoch.NoPrecede), w.Put(scalar(int64(r.me+1)), peer, w.at(peer, 0)))
	r.ok(w.Fence(epoch.NoStore|epoch.NoPut), w.Get(mpi.Val(&got), peer, w.at(peer, 0)))
	r.ok(w.Fence(epoch.NoStore, epoch.NoSucceed))
	assert.EqualValues(r, r.me+1, got)
	r.ok(w.Fence(epoch.NoPrecede, epoch.NoSucceed))
	w.free()
}

// lateTarget has rank 1 store just before its epoch, in which rank 0 gets that and puts over it.
func lateTarget(r *rank, during func(w *window[int64], operations func())) {
	w, got := openWindow[int64](r, 2), int64(0)
	if r.me == 1 {
		dawdle()
		w.mem[0], w.mem[1] = 5, 5
	}
	during(w, func() {
		if r.me == 0 {
			r.ok(w.Get(mpi.Val(&got), 1, w.at(1, 0)), w.Put(scalar[int64](9), 1, w.at(1, 1)))
		}
	})
	assert.Equal(r, []int64{5, 0, 0}[r.me], got)
	w.holds(1, 5, 9)
	w.free()
}

func nothingArrivesBeforeTheFence(r *rank) {
	for _, promise := range []epoch.Assert{0, epoch.NoPrecede} {
		lateTarget(r, func(w *window[int64], operations func()) {
			r.ok(w.Fence(promise))
			operations()
			r.ok(w.Fence())
		})
	}
}

func nothingArrivesBeforeThePost(r *rank) {
	lateTarget(r, func(w *window[int64], operations func()) { byPostAndStart(r, w.Win, operations) })
}

// Either barrier would hang if the call before it waited for the other side.
func postAndCompleteDoNotWait(r *rank) {
	w, peer := openWindow[int64](r, 1), r.next()
	for round := range int64(3) {
		r.ok(w.Post(r.group(r.previous())))
		r.barrier()
		r.ok(w.Start(r.group(peer)), w.Put(scalar(round), peer, w.at(peer, 0)), w.Complete())
		r.barrier()
		r.ok(w.Wait())
		assert.Equal(r, round, w.mem[0])
	}
	w.free()
}

func waitNeedsEveryOrigin(r *rank) {
	w := openWindow[int64](r, r.size)
	if r.me == 0 {
		r.ok(w.Post(r.group(2, 1)))
	}
	for origin := 1; origin < r.size; origin++ {
		if r.me == 0 {
			assert.False(r, mpi.Must(w.Test()), "before rank %d starts", origin)
		}
		r.barrier()
		if r.me == origin {
			r.ok(w.Start(r.group(0)), w.Put(scalar(int64(origin)), 0, w.at(0, origin)), w.Complete())
		}
		r.barrier()
	}
	if r.me == 0 {
		until(func() bool { return mpi.Must(w.Test()) })
		assert.Equal(r, []int64{0, 1, 2}, w.mem)
		r.refused(w.Wait(), mpi.ErrRMASync, "Post")
	}
	w.free()
}

func groupsMayBeSelfOrNobody(r *rank) {
	w, self, all := openWindow[int64](r, 1), r.group(r.me), r.world.Group()
	r.ok(w.Post(mpi.Group{}), w.Start(mpi.Group{}), w.Complete(), w.Wait())
	r.ok(w.Post(self), w.Start(self), w.Put(scalar[int64](10), r.me, w.at(r.me, 0)), w.Complete(), w.Wait())
	r.ok(w.Post(all), w.Start(all), w.Complete(), w.Wait())
	r.ok(w.Post(all), w.Start(all))
	for target := range r.size {
		r.ok(w.Accumulate(scalar[int64](1), target, w.at(target, 0), mpi.Sum))
	}
	r.ok(w.Complete(), w.Wait())
	assert.EqualValues(r, 10+r.size, w.mem[0])
	w.free()
}

func noCheckSkipsTheHandshake(r *rank) {
	w, peer := openWindow[int64](r, 1), r.next()
	add := func() { r.ok(w.Accumulate(scalar[int64](1), peer, w.at(peer, 0), mpi.Sum)) }
	r.ok(w.Post(r.group(r.previous()), epoch.NoCheck))
	r.barrier()
	r.ok(w.Start(r.group(peer), epoch.NoCheck))
	add()
	r.ok(w.Complete(), w.Wait())
	assert.EqualValues(r, 1, w.mem[0])
	byPostAndStart(r, w.Win, add) // the two sides must still be in step
	assert.EqualValues(r, 2, w.mem[0])
	w.free()
}
