package win_test

import (
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func TestBadArguments(t *testing.T) {
	ranktest.Run(t, 2, ranktest.InTurn(
		onEveryMemory(
			changesNothing(badRanges), changesNothing(badSizes), changesNothing(badTypes), changesNothing(badOps),
			changesNothing(badFlavors), rankIsCheckedBeforeTheEpoch, freedWindowsAreRefused, handlerSeesErrors),
		onMemory([]memoryKind{allocated, ordinary, shared}, changesNothing(rangeErrorSaysWhere), oneBadRankFailsAll),
		once(nilWindowsAreRefused, badCommunicatorsAreRefused, badMemoryIsRefused),
	))
}

// victim is a window of four int64s under a lock on the peer, and a buffer to read into.
type victim struct {
	*window[int64]
	peer, start int
	result      []int64
}

// changesNothing checks that bad calls leave the window and the result as they were, and the window usable.
func changesNothing(badCalls func(r *rank, v victim)) func(*rank) {
	return func(r *rank) {
		w, result := openHolding[int64](r, 1, 2, 3, 4), []int64{-1, -1, -1, -1, -1}
		byLock(r, w.Win, func() { badCalls(r, victim{w, r.next(), w.at(r.next(), 0), result}) })
		assert.Equal(r, []int64{-1, -1, -1, -1, -1}, result)
		w.holds(r.me, 1, 2, 3, 4)
		passesRound(w)
		w.free()
	}
}

func (r *rank) allRefused(errs []error, class mpi.Class, words ...string) {
	for _, err := range errs {
		r.refused(err, class, words...)
	}
}

func nines(n int) mpi.Buffer { return mpi.Buf(tabulate(n, func(int) int64 { return 9 })) }

func badRanges(r *rank, v victim) {
	outOfRange := func(err error) {
		if r.kind.dynamic() {
			err = flushed(v.Win, v.peer, err)
		}
		r.refused(err, mpi.ErrRMARange, fmt.Sprint("rank ", v.peer))
	}
	for _, c := range []struct {
		disp, n int
		target  win.Layout
	}{
		{v.start, 5, win.As(5, mpi.Int64)},
		{v.at(v.peer, 3), 2, win.As(2, mpi.Int64)},
		{v.at(v.peer, 4), 1, win.As(1, mpi.Int64)},
		{v.start, 3, win.As(1, mpi.Must(mpi.Int64.Vector(3, 1, 2)))},
		{v.at(v.peer, 1), 2, win.As(1, mpi.Must(mpi.Int64.Vector(2, 1, -2)))},
		{v.start, 2, win.As(1, mpi.Must(mpi.Int64.Hvector(2, 1, 1<<62)))},
		{math.MaxInt, 1, win.As(1, mpi.Int64)},
		{1 << 61, 1, win.As(1, mpi.Int64)}, // times 8 it wraps to 0
	} {
		result := mpi.Buf(v.result[:c.n])
		outOfRange(v.Put(nines(c.n), v.peer, c.disp, c.target))
		outOfRange(v.Get(result, v.peer, c.disp, c.target))
		outOfRange(v.Accumulate(nines(c.n), v.peer, c.disp, mpi.Sum, c.target))
		outOfRange(v.GetAccumulate(nines(c.n), result, v.peer, c.disp, mpi.Sum, c.target))
	}
	r.allRefused(everyOperation(v.Win, &v.result[0], v.peer, -3), mpi.ErrDisp, "-3", "negative")
}

func rangeErrorSaysWhere(r *rank, v victim) {
	assert.EqualError(r, v.Put(nines(2), v.peer, 3), fmt.Sprintf(
		"win.Put: rank %d: bytes 24..40 are outside rank %d's window of 32 bytes (disp 3, unit 8) [MPI_ERR_RMA_RANGE]", r.me, v.peer))
	for _, disp := range []int{4, 1 << 61, math.MaxInt} {
		r.allRefused(everyOperation(v.Win, &v.result[0], v.peer, disp), mpi.ErrRMARange, fmt.Sprint("disp ", disp), "32 bytes")
	}
}

func badSizes(r *rank, v victim) {
	two, three := win.As(2, mpi.Int64), win.As(3, mpi.Int64)
	result := mpi.Buf(v.result[:2])
	r.allRefused([]error{
		v.Put(nines(3), v.peer, v.start, two),
		v.Get(result, v.peer, v.start, three),
		v.Accumulate(nines(3), v.peer, v.start, mpi.Sum, two),
		v.GetAccumulate(nines(3), result, v.peer, v.start, mpi.Sum),
		v.GetAccumulate(nines(3), result, v.peer, v.start, mpi.Sum, two),
	}, mpi.ErrTruncate, "24 bytes", "16")

	for _, t := range []mpi.Datatype{
		mpi.Must(mpi.Int64.Contiguous(3)), mpi.Must(mpi.Int64.Vector(2, 1, 2)), mpi.Must(mpi.Int64.Vector(2, 1, -1)),
	} {
		r.allRefused(everyTransfer(v.Win, nines(2).As(1, t), result.As(1, t), v.peer, v.start), mpi.ErrBuffer, "16 bytes", t.String())
	}
	r.refused(v.Put(mpi.Val[int64](nil), v.peer, v.start), mpi.ErrBuffer, "nil")
	r.refused(v.Put(mpi.InPlace(), v.peer, v.start), mpi.ErrBuffer, "InPlace")

	one := mpi.Val(&v.result[0])
	r.allRefused([]error{
		v.FetchAndOp(nines(2), one, v.peer, v.start, mpi.Sum),
		v.FetchAndOp(nines(1), result, v.peer, v.start, mpi.Sum),
		v.CompareAndSwap(nines(2), nines(2), result, v.peer, v.start),
		v.CompareAndSwap(nines(1), nines(2), one, v.peer, v.start),
	}, mpi.ErrCount, "2 elements")
	r.refused(v.FetchAndOp(mpi.Buffer{}, one, v.peer, v.start, mpi.Sum), mpi.ErrCount, "origin is empty")
	r.refused(v.CompareAndSwap(nines(1), nines(1), mpi.Buf(v.result[:0]), v.peer, v.start), mpi.ErrCount, "result is empty")
	r.refused(v.Put(nines(1).As(-2, mpi.Int64), v.peer, v.start), mpi.ErrCount, "-2")
	r.refused(v.Put(nines(1), v.peer, v.start, win.As(-2, mpi.Int64)), mpi.ErrCount, "-2")
	r.refused(v.Put(nines(1), v.peer, v.start, win.As(math.MaxInt, mpi.Int64)), mpi.ErrCount, "overflow")
	r.refused(v.Put(nines(2), v.peer, v.start, two, two), mpi.ErrArg, "2 target layouts")
}

func badTypes(r *rank, v victim) {
	type named struct{ Name string }
	pointers, one := mpi.Buf(make([]named, 1)), mpi.Val(&v.result[0])
	r.allRefused(append(everyTransfer(v.Win, pointers, pointers, v.peer, v.start),
		v.FetchAndOp(pointers, pointers, v.peer, v.start, mpi.Replace),
		v.CompareAndSwap(pointers, pointers, pointers, v.peer, v.start),
		errorOf(win.Load[named](v.Win, v.peer, v.start)),
	), mpi.ErrType, "named", "pointers")

	r.allRefused([]error{
		v.Accumulate(scalar(1.5), v.peer, v.start, mpi.Sum, win.As(1, mpi.Int64)),
		v.GetAccumulate(scalar(1.5), one, v.peer, v.start, mpi.Sum),
		v.FetchAndOp(scalar(1.5), one, v.peer, v.start, mpi.Sum),
	}, mpi.ErrType, "float64", "int64")
	r.refused(v.CompareAndSwap(scalar[int32](9), scalar[int64](1), one, v.peer, v.start), mpi.ErrType, "int32", "int64")
	r.refused(v.CompareAndSwap(scalar(1.5), scalar(1.5), scalar(1.5), v.peer, v.start), mpi.ErrType, "float64")
	r.refused(errorOf(win.CompareSwap(v.Win, 1.5, 2.5, v.peer, v.start)), mpi.ErrType, "float64")

	derived := mpi.Must(mpi.Int32.Vector(2, 1, 1))
	r.refused(v.CompareAndSwap(nines(1).As(1, derived), nines(1).As(1, derived), one.As(1, derived), v.peer, v.start), mpi.ErrType, "Vector")
	mixed := scalar(struct {
		A int32
		B float32
	}{})
	r.refused(v.Accumulate(mixed, v.peer, v.start, mpi.Sum), mpi.ErrType, "one basic type")
	r.refused(v.Put(nines(1), v.peer, v.start, win.As(1, mpi.Datatype{})), mpi.ErrType)
}

func badOps(r *rank, v victim) {
	r.refused(v.Accumulate(scalar(1.5), v.peer, v.start, mpi.Band), mpi.ErrOp, "float64", "Band", "Sum")
	r.refused(v.Accumulate(nines(1), v.peer, v.start, mpi.NoOp), mpi.ErrOp, "NoOp", "GetAccumulate")
	r.refused(errorOf(v.Raccumulate(nines(1), v.peer, v.start, mpi.NoOp)), mpi.ErrOp, "NoOp")
	for _, op := range []mpi.Op{0, -1, mpi.NoOp + 1, 256 + mpi.Sum} {
		r.refused(v.Accumulate(nines(2), v.peer, v.start, op), mpi.ErrOp, op.String())
		r.refused(v.FetchAndOp(nines(1), mpi.Val(&v.result[0]), v.peer, v.start, op), mpi.ErrOp, op.String())
		r.refused(errorOf(win.FetchOp[int64](v.Win, 9, v.peer, v.start, op)), mpi.ErrOp, op.String())
	}
}

func badFlavors(r *rank, v victim) {
	if r.kind.dynamic() {
		_, _, err := v.SharedQuery(0)
		r.refused(err, mpi.ErrRMAFlavor, "dynamic")
	} else {
		r.allRefused([]error{v.Attach(nines(1)), v.Detach(nines(1))}, mpi.ErrRMAFlavor, "CreateDynamic")
	}
	if r.kind != shared {
		r.refused(errorOf(v.SharedBlock()), mpi.ErrRMAFlavor, "AllocateShared")
	}
}

// everyCallOnRank makes each call that names a rank.
func everyCallOnRank(w *win.Win, target int) []error {
	_, _, err := w.SharedQuery(target)
	return append(everyOperation(w, new(int64), target, 0),
		err, w.Lock(target, epoch.Shared), w.Flush(target), w.FlushLocal(target), w.Unlock(target))
}

// everyCall makes each call that can fail.
func everyCall(w *win.Win) []error {
	return append(everyCallOnRank(w, 0),
		w.Fence(), w.Post(mpi.Group{}), w.Start(mpi.Group{}), w.Complete(), w.Wait(), errorOf(w.Test()),
		w.LockAll(), w.FlushAll(), w.FlushLocalAll(), w.UnlockAll(), w.Sync(),
		w.Attach(nines(1)), w.Detach(nines(1)), errorOf(w.SharedBlock()), w.SetInfo(nil), w.Free())
}

func rankIsCheckedBeforeTheEpoch(r *rank) {
	w := openWindow[int64](r, 1)
	check := func() {
		for _, target := range []int{r.size, -77, math.MaxInt} {
			r.allRefused(everyCallOnRank(w.Win, target), mpi.ErrRank, fmt.Sprint("rank ", target), "0 to 1")
		}
	}
	check()
	byLockAll(r, w.Win, check)
	passesRound(w)
	w.free()
}

func freedWindowsAreRefused(r *rank) {
	w := openWindow[int64](r, 1)
	r.ok(w.Fence()) // which leaves an epoch ajar
	w.free()
	r.allRefused(everyCall(w.Win), mpi.ErrWin, "freed")
	assert.Empty(r, w.Memory())
}

func nilWindowsAreRefused(r *rank) {
	for _, w := range []*win.Win{nil, {}} {
		r.allRefused(everyCall(w), mpi.ErrWin, "nil")
		w.SetErrhandler(mpi.ErrorsReturn)
		assert.Equal(r, []int{0, 0, 0, 0, 0}, []int{w.Size(0), w.DispUnit(), w.Group().Size(), len(w.Memory()), len(w.Info())})
	}
}

func handlerSeesErrors(r *rank) {
	handled := errors.New("handled")
	c := mpi.Must(r.world.Dup())
	c.SetErrhandler(func(err error) error { return errors.Join(handled, err) })
	w := openWindow[int64](r.over(c), 1)
	for _, err := range everyCallOnRank(w.Win, r.size) {
		assert.ErrorIs(r, err, handled, "the communicator's handler is inherited")
	}
	passesRound(w)
	w.SetErrhandler(mpi.ErrorsReturn)
	assert.NotErrorIs(r, w.Complete(), handled)
	w.free()
	r.ok(c.Free())
}

func oneBadRankFailsAll(r *rank) {
	for culprit := range r.size {
		choose := func(bad, good int) int { return map[bool]int{true: bad, false: good}[r.me == culprit] }
		r.refused(errorOf(openBytes(r, 8, choose(0, 1), nil)), mpi.ErrDisp, "dispUnit is 0", fmt.Sprint("rank ", culprit))
		r.refused(errorOf(openBytes(r, 8, choose(-4, 1), nil)), mpi.ErrDisp, "-4")
		if r.kind != ordinary {
			r.refused(errorOf(openBytes(r, choose(-8, 8), 1, nil)), mpi.ErrSize, "-8")
			r.refused(errorOf(openBytes(r, choose(1<<44, 8), 1, nil)), mpi.ErrNoMem, "bytes")
			r.refused(errorOf(openBytes(r, choose(math.MaxInt, 8), 1, nil)), mpi.ErrNoMem, "bytes")
		}
	}
	w := openWindow[int64](r, 1)
	passesRound(w)
	w.free()
}

func badCommunicatorsAreRefused(r *rank) {
	freed := mpi.Must(r.world.Dup())
	r.ok(freed.Free())
	for word, c := range map[string]*mpi.Comm{"nil": nil, "freed": freed} {
		r.allRefused([]error{
			errorOf(win.Create(nines(1), 1, nil, c)), errorOf(win.Allocate(8, 1, nil, c)),
			errorOf(win.AllocateShared(8, 1, nil, c)), errorOf(win.CreateDynamic(nil, c)),
		}, mpi.ErrComm, word)
	}
}

func badMemoryIsRefused(r *rank) {
	pointers := []mpi.Buffer{nines(1), mpi.Buf(make([]*int, 1))}[r.me]
	r.refused(errorOf(win.Create(pointers, 8, nil, r.world)), mpi.ErrType, "*int")
	r.refused(errorOf(win.Create(nines(1).As(1+r.me, mpi.Int64), 8, nil, r.world)), mpi.ErrBuffer, "8 bytes")
	_, _, err := win.AllocateOf[string](1, nil, r.world)
	r.refused(err, mpi.ErrType, "string")
	_, _, err = win.AllocateOf[int64](-r.me, nil, r.world)
	r.refused(err, mpi.ErrSize, "-1")
	_, _, err = win.AllocateOf[int64](r.me<<61, nil, r.world)
	r.refused(err, mpi.ErrNoMem, fmt.Sprint(1<<61))
}
