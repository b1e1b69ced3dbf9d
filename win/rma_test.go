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

func TestPutAndGet(t *testing.T) {
	ranktest.Run(t, 2, onEveryMemory(everySizeRoundTrips, nothingToDoSucceeds, procNullNeedsNoEpoch,
		dataNeedOnlyFit, layoutsWorkOnEverySide, misalignedElementsWork, adjacentPutsStayApart))
}

func TestManyBlocks(t *testing.T) {
	ranktest.Run(t, 2, onBothMemories(longVectorRoundTrips, longIndexRoundTrips))
}

// An engine moves short, middling and long data in different ways.
func everySizeRoundTrips(r *rank) {
	sizes := []int{1, 2, 3, 8, 17, 255, 4096, 8193, 65537, scaled(1 << 20)}
	w, peer := openWindow[byte](r, slices.Max(sizes)+2), r.next()
	for i, size := range sizes {
		during := everySynchronisation[i%len(everySynchronisation)]
		sent, got := tabulate(size, func(j int) byte { return byte(1 + (i+j)%251) }), make([]byte, size+2)
		during(r, w.Win, func() { r.ok(w.Put(mpi.Buf(sent), peer, w.at(peer, 1))) })
		during(r, w.Win, func() { r.ok(w.Get(mpi.Buf(got), peer, w.at(peer, 0))) })
		want := slices.Concat([]byte{0}, sent, []byte{0})
		assert.True(r, slices.Equal(want, w.mem[:size+2]), "a put of %d bytes", size)
		assert.True(r, slices.Equal(want, got), "a get of %d bytes", size+2)
	}
	w.free()
}

// An engine may merge puts that follow each other, but not those of different windows.
func adjacentPutsStayApart(r *rank) {
	const n = 3000 // more than one merged put can hold
	first, second, peer := openWindow[int64](r, n), openWindow[int64](r, n), r.next()
	values, wantFirst, wantSecond := counting[int64](1, n), make([]int64, n), make([]int64, n)
	byLockAll(r, first.Win, func() {
		byLockAll(r, second.Win, func() {
			for i := range values {
				w, want := first, wantFirst
				if i < 30 && i%3 == 1 {
					w, want = second, wantSecond
				}
				if i != 50 {
					r.ok(w.Put(mpi.Val(&values[i]), peer, w.at(peer, i)))
					want[i] = values[i]
				}
			}
		})
	})
	first.settle()
	assertSame(r, wantFirst, first.mem)
	assertSame(r, wantSecond, second.mem)
	first.free()
	second.free()
}

// everyTransfer makes each call that takes a count, waits for the requests, and returns all errors.
func everyTransfer(w *win.Win, origin, result mpi.Buffer, target, disp int) []error {
	wait := func(request req.Request, err error) error {
		if err != nil {
			return err
		}
		return request.Wait()
	}
	return []error{
		w.Put(origin, target, disp),
		w.Get(result, target, disp),
		w.Accumulate(origin, target, disp, mpi.Sum),
		w.GetAccumulate(origin, result, target, disp, mpi.Sum),
		wait(w.Rput(origin, target, disp)),
		wait(w.Rget(result, target, disp)),
		wait(w.Raccumulate(origin, target, disp, mpi.Sum)),
		wait(w.RgetAccumulate(origin, result, target, disp, mpi.Sum)),
	}
}

// everyOperation is everyTransfer and the atomics, on one int64.
func everyOperation(w *win.Win, result *int64, target, disp int) []error {
	one, into := scalar[int64](1), mpi.Val(result)
	return append(everyTransfer(w, one, into, target, disp),
		w.FetchAndOp(one, into, target, disp, mpi.Sum),
		w.CompareAndSwap(one, scalar[int64](0), into, target, disp),
		errorOf(win.Load[int64](w, target, disp)),
		win.Store[int64](w, 1, target, disp),
		errorOf(win.FetchOp[int64](w, 1, target, disp, mpi.Sum)),
		errorOf(win.CompareSwap[int64](w, 0, 1, target, disp)),
	)
}

func errorOf[T any](_ T, err error) error { return err }

func nothingToDoSucceeds(r *rank) {
	w, peer, result := openHolding[int64](r, 5), r.next(), int64(-1)
	for _, during := range everySynchronisation {
		during(r, w.Win, func() {
			r.ok(everyTransfer(w.Win, mpi.Buffer{}, mpi.Buf([]int64{}), peer, w.at(peer, 1))...)
			r.ok(everyTransfer(w.Win, scalar[int64](1).As(0, mpi.Int64), mpi.Val(&result).As(0, mpi.Int64), peer, w.at(peer, 0))...)
			r.ok(w.Get(mpi.Val(&result), peer, w.at(peer, 0), win.As(0, mpi.Int64)))
			r.ok(everyOperation(w.Win, &result, mpi.ProcNull, 0)...)
		})
	}
	assert.EqualValues(r, -1, result)
	w.holds(r.me, 5)
	w.free()
}

func procNullNeedsNoEpoch(r *rank) {
	w, result := openWindow[int64](r, 1), int64(-1)
	r.ok(w.Lock(mpi.ProcNull, epoch.Exclusive))
	r.ok(everyOperation(w.Win, &result, mpi.ProcNull, 0)...)
	r.ok(w.Flush(mpi.ProcNull), w.FlushLocal(mpi.ProcNull), w.Unlock(mpi.ProcNull))
	assert.EqualValues(r, -1, result)
	w.holds(r.me, 0)
	w.free()
}

func dataNeedOnlyFit(r *rank) {
	w, peer := openWindow[int32](r, 14), r.next()
	rows := win.As(1, mpi.Must(mpi.Int32.Vector(3, 4, 5)))
	byFence(r, w.Win, func() { r.ok(w.Put(mpi.Buf(counting[int32](1, 12)), peer, w.at(peer, 0), rows)) })
	w.holds(r.me, 1, 2, 3, 4, 0, 5, 6, 7, 8, 0, 9, 10, 11, 12)

	byFence(r, w.Win, func() { r.ok(w.Put(mpi.Buf(counting[int32](21, 5)), peer, w.at(peer, 0), rows)) })
	byFence(r, w.Win, func() { r.ok(w.Accumulate(mpi.Buf(counting[int32](10, 6)), peer, w.at(peer, 0), mpi.Sum, rows)) })
	w.holds(r.me, 31, 33, 35, 37, 0, 39, 21, 7, 8, 0, 9, 10, 11, 12)

	got := []int32{-1, -1, -1}
	byFence(r, w.Win, func() { r.ok(w.Get(mpi.Buf(got), peer, w.at(peer, 0), win.As(2, mpi.Int32))) })
	assert.Equal(r, []int32{31, 33, -1}, got)
	w.free()
}

// spread is a way to lay out six of sixteen int32s, with their places written out by hand.
type spread struct {
	count    int
	datatype mpi.Datatype
	places   []int
}

func spreads() []spread {
	backwards := mpi.Must(mpi.Int32.Vector(3, 2, -4))
	return []spread{
		{6, mpi.Int32, []int{0, 1, 2, 3, 4, 5}},
		{1, mpi.Must(mpi.Int32.Vector(3, 2, 5)), []int{0, 1, 5, 6, 10, 11}},
		{1, mpi.Must(mpi.Int32.Indexed([]int{1, 3, 2}, []int{15, 2, 8})), []int{15, 2, 3, 4, 8, 9}},
		{1, mpi.Must(mpi.Must(mpi.Int32.Vector(2, 1, 2)).Vector(3, 1, 2)), []int{0, 2, 6, 8, 12, 14}},
		{1, mpi.Must(backwards.Hindexed([]int{1}, []int{36})), []int{9, 10, 5, 6, 1, 2}},
		{1, mpi.Must(mpi.Int32.Subarray([]int{4, 4}, []int{2, 3}, []int{1, 1}, mpi.OrderC)), []int{5, 6, 7, 9, 10, 11}},
		{2, mpi.Must(mpi.Must(mpi.Int32.Vector(3, 1, 4)).Resized(0, 4)), []int{0, 4, 8, 1, 5, 9}},
	}
}

func layoutsWorkOnEverySide(r *rank) {
	const n = 16
	all, peer := spreads(), r.next()
	cells := len(all) * len(all) * n // a row of n for each pair of layouts
	w, sent := openHolding(r, counting[int32](1000, cells)...), counting[int32](1, n)
	want := slices.Clone(w.mem)
	got, fetched := make([]int32, cells), make([]int32, cells)
	wantGot, wantFetched := make([]int32, cells), make([]int32, cells)
	eachPair := func(do func(row int, origin, target spread)) {
		byFence(r, w.Win, func() {
			for i := range cells / n {
				do(i*n, all[i/len(all)], all[i%len(all)])
			}
		})
	}
	as := func(mem []int32, s spread) mpi.Buffer { return mpi.Buf(mem[:n]).As(s.count, s.datatype) }

	eachPair(func(row int, origin, target spread) {
		r.ok(w.Get(as(got[row:], origin), peer, w.at(peer, row), win.As(target.count, target.datatype)))
		for i, place := range target.places {
			wantGot[row+origin.places[i]] = want[row+place]
		}
	})
	eachPair(func(row int, origin, target spread) {
		r.ok(w.Put(as(sent, origin), peer, w.at(peer, row), win.As(target.count, target.datatype)))
		for i, place := range target.places {
			want[row+place] = sent[origin.places[i]]
		}
	})
	eachPair(func(row int, origin, target spread) {
		result, layout := all[(row/n+row/n/len(all))%len(all)], win.As(target.count, target.datatype)
		r.ok(w.Accumulate(as(sent, origin), peer, w.at(peer, row), mpi.Sum, layout))
		r.ok(w.GetAccumulate(as(sent, origin), as(fetched[row:], result), peer, w.at(peer, row), mpi.Sum, layout))
		for i, place := range target.places {
			wantFetched[row+result.places[i]] = want[row+place] + sent[origin.places[i]]
			want[row+place] += 2 * sent[origin.places[i]]
		}
	})
	assertSame(r, wantGot, got)
	assertSame(r, wantFetched, fetched)
	w.holds(r.me, want...)

	backwards := win.As(1, mpi.Must(mpi.Int32.Vector(3, 1, -2)))
	byFence(r, w.Win, func() { r.ok(w.Get(mpi.Buf(got[:3]), peer, w.at(peer, 4), backwards)) })
	assert.Equal(r, []int32{want[4], want[2], want[0]}, got[:3], "a target's layout may reach before its displacement")
	w.free()
}

func misalignedElementsWork(r *rank) {
	w, peer := openWindow[byte](r, 160), r.next()
	byLock(r, w.Win, func() {
		for _, offset := range []int{1, 61} { // the second crosses a cache line
			at, got := w.at(peer, offset), make([]int64, 2)
			r.ok(w.Put(mpi.Buf([]int64{1 << 40, 7}), peer, at), w.Flush(peer))
			r.ok(w.Accumulate(mpi.Buf([]int64{1, 1}), peer, at, mpi.Sum), w.Flush(peer))
			assert.EqualValues(r, 1<<40+1, mpi.Must(win.FetchOp[int64](w.Win, 2, peer, at, mpi.Sum)))
			assert.EqualValues(r, 1<<40+3, mpi.Must(win.CompareSwap[int64](w.Win, 1<<40+3, -5, peer, at)))
			r.ok(w.Get(mpi.Buf(got), peer, at), w.Flush(peer))
			assert.Equal(r, []int64{-5, 8}, got)
		}
		at := w.at(peer, 127)
		r.ok(win.Store(w.Win, 1+2i, peer, at), errorOf(win.FetchOp(w.Win, 1i, peer, at, mpi.Prod)))
		assert.Equal(r, -2+1i, mpi.Must(win.Load[complex128](w.Win, peer, at)))
	})
	w.free()
}

func longVectorRoundTrips(r *rank) {
	blocks, length := scaled(2000), 1000
	target := mpi.Must(mpi.Int32.Vector(blocks, length, 2*length))
	w := openWindow[int32](r, r.me*2*blocks*length)
	var sent, got []int32
	if r.me == 0 {
		sent, got = counting[int32](1, blocks*length), make([]int32, blocks*length)
	}
	for _, move := range []func() error{
		func() error { return w.Put(mpi.Buf(sent), 1, 0, win.As(1, target)) },
		func() error { return w.Get(mpi.Buf(got), 1, 0, win.As(1, target)) },
	} {
		byFence(r, w.Win, func() {
			if r.me == 0 {
				r.ok(move())
			}
		})
	}
	assert.True(r, slices.Equal(sent, got), "the data must come back")
	want := make([]int32, len(w.mem))
	for block := range r.me * blocks {
		for i := range length {
			want[2*block*length+i] = int32(1 + block*length + i)
		}
	}
	assert.True(r, slices.Equal(want, w.mem), "the blocks must land, and the gaps stay")
	w.free()
}

// The blocks are unevenly spaced, or they might be taken for a vector.
func longIndexRoundTrips(r *rank) {
	const blocks = 100_000
	places := tabulate(blocks, func(i int) int { return 3*i + i*i%3 })
	w, peer := openWindow[int32](r, 3*blocks), r.next()
	target := win.As(1, mpi.Must(mpi.Int32.IndexedBlock(1, places)))
	sent, got, want := counting[int32](1, blocks), make([]int32, blocks), make([]int32, 3*blocks)
	byFence(r, w.Win, func() { r.ok(w.Put(mpi.Buf(sent), peer, 0, target)) })
	byFence(r, w.Win, func() { r.ok(w.Get(mpi.Buf(got), peer, 0, target)) })
	for i, place := range places {
		want[place] = sent[i]
	}
	assert.True(r, slices.Equal(sent, got), "the data must come back")
	assert.True(r, slices.Equal(want, w.mem), "the blocks must land, and the gaps stay")
	w.free()
}
