package shmembridge_test

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
	"github.com/oriel-rma/oriel/win"
)

func TestBadInput(t *testing.T) {
	run(t, 2, []func(*rank){badTargets, badArguments, badHandles, handler})
}

// remoteCalls is one call of each family, on the first element of sym.
func remoteCalls(p *shmem.PE, sym []int64, pe int) []error {
	local := []int64{1}
	return []error{
		shmem.P(p, &sym[0], 1, pe), errorOf(shmem.G(p, &sym[0], pe)),
		shmem.Put(p, sym, local, pe), shmem.GetNBI(p, local, sym, pe), shmem.IPut(p, sym, local, 1, 1, 1, pe),
		shmem.PutSignal(p, sym, local, &sym[0], 1, shmem.SignalSet, pe), shmem.SignalOp(p, &sym[0], 1, shmem.SignalAdd, pe),
		shmem.AtomicInc(p, &sym[0], pe), errorOf(shmem.AtomicSwap(p, &sym[0], 1, pe)), errorOf(shmem.RemotePtr(p, sym, pe)),
	}
}

func localCalls(p *shmem.PE, sym []int64) []error {
	return []error{
		shmem.Wait(p, &sym[0], 0), errorOf(shmem.WaitUntilAny(p, sym, nil, shmem.CmpEQ, 1)), errorOf(shmem.SignalFetch(p, &sym[0])),
		p.SetLock(&sym[0]), errorOf(p.TestLock(&sym[0])), p.ClearLock(&sym[0]),
	}
}

func (r *rank) allRefused(class mpi.Class, errs ...error) {
	for i, err := range errs {
		assert.ErrorIs(r, err, class, "call %d", i)
	}
}

func badTargets(r *rank) {
	p, sym, next, ordinary := r.PE, malloc[int64](r, 8), malloc[int64](r, 8), make([]int64, 20)
	r.allRefused(mpi.ErrBuffer, append(remoteCalls(p, ordinary, 0), localCalls(p, ordinary)...)...)
	r.allRefused(mpi.ErrBuffer, shmem.P(p, nil, 1, 0), p.IntP(nil, 1, 0), shmem.Put(p, nil, ordinary, 0))
	for _, pe := range []int{-1, 2, mpi.ProcNull, math.MinInt} {
		r.allRefused(mpi.ErrRank, append(remoteCalls(p, sym, pe), p.QuietPE(pe), shmem.Put(p, sym, nil, pe))...)
		assert.Equal(r, backend.Auto, p.Engine(pe))
	}
	r.allRefused(mpi.ErrRMARange,
		shmem.Put(p, sym, ordinary[:9], 0), shmem.Get(p, ordinary[:2], sym[7:], 0), shmem.Put(p, sym[:2], ordinary[:3], 0),
		shmem.Putmem(p, sym, ordinary, 65, 0), shmem.IPut(p, sym, ordinary, 4, 1, 3, 0), shmem.IGet(p, ordinary, sym, 1, math.MaxInt, 3, 0),
		shmem.PutBlocksNBI(p, sym, ordinary, shmem.Blocks{Count: 1 << 61, Len: 8, DestStride: 8, SourceStride: 8}, 0),
		shmem.PutSignal(p, sym, ordinary, &next[0], 1, shmem.SignalSet, 0))
	r.refused(mpi.ErrBuffer, shmem.PutSignal(p, sym, []int64{1}, &ordinary[0], 1, shmem.SignalSet, 0))
	r.barrier()
	assert.Equal(r, ordinary[:16], append(sym, next...), "a failed call changes nothing")
}

func badArguments(r *rank) {
	p, sym, local := r.PE, malloc[int64](r, 8), []int64{1, 2}
	r.allRefused(mpi.ErrBuffer, shmem.Getmem(p, local, sym, 17, 0), shmem.IPut(p, sym, local, 1, 2, 2, 0))
	r.refused(mpi.ErrSize, shmem.Putmem(p, sym, local, -1, 0))
	r.allRefused(mpi.ErrCount, shmem.IPut(p, sym, local, 1, 1, -1, 0),
		shmem.WaitUntilAll(p, sym, []int{0}, shmem.CmpEQ, 0), shmem.WaitUntilAllVector(p, sym, nil, shmem.CmpEQ, local))
	r.allRefused(mpi.ErrArg, shmem.IGet(p, local, sym, 1, 0, 2, 0),
		shmem.GetBlocksNBI(p, sym, sym, shmem.Blocks{Count: 2, Len: 2, DestStride: 1, SourceStride: 2}, 0),
		errorOf(shmem.TestAny(p, sym, nil, -1, 0)))
	r.allRefused(mpi.ErrType, shmem.Put(p, []string{""}, []string{""}, 0), shmem.P(p, new(*int), nil, 0), errorOf(shmem.G(p, new(string), 0)))

	err := shmem.PutSignal(p, sym, local, &sym[7], 1, 2, 0)
	r.refused(mpi.ErrArg, err)
	assert.ErrorContains(r, err, "SignalSet (0) or SignalAdd (1)")
	err = shmem.WaitUntil(p, &sym[0], 6, 0)
	r.refused(mpi.ErrArg, err)
	assert.Regexp(r, `^shmembridge.WaitUntil: rank \d: .*CmpEQ.*CmpNE.*CmpGT.*CmpGE.*CmpLT.*CmpLE`, err.Error())

	r.ok(errors.Join(shmem.Put(p, sym[8:], nil, 0), shmem.Getmem(p, local, sym, 0, 0), shmem.IPut(p, sym, local, 1, 1, 0, 0)))
	r.barrier()
	assert.Equal(r, make([]int64, 8), sym)
}

func badHandles(r *rank) {
	r.refused(mpi.ErrComm, errorOf(shmem.Open(nil)))
	closed := mpi.Must(shmem.Open(r.world))
	sym := mpi.Must(shmem.Malloc[int64](closed, 1))
	viewed := mpi.Must(shmem.FromWindow[int64](closed, mpi.Must(win.Allocate(8, 8, nil, r.world))))
	r.ok(shmem.P(closed, &viewed[0], 1, r.MyPE()))
	r.ok(closed.Close())
	r.refused(mpi.ErrComm, shmem.P(closed, &viewed[0], 1, 0))
	for _, p := range []*shmem.PE{nil, {}, closed} {
		r.allRefused(mpi.ErrComm, append(remoteCalls(p, sym, 0), localCalls(p, sym)...)...)
		r.allRefused(mpi.ErrComm, p.Close(), p.Quiet(), p.BarrierAll(), p.SyncAll(), p.SyncPEs(0), p.TeamDestroy(2),
			errorOf(shmem.Malloc[int](p, 1)), errorOf(shmem.FromWindow[int](p, nil)), shmem.Collect(p, shmem.TeamWorld, sym, sym))
		assert.Equal(r, -1, p.TeamNPEs(shmem.TeamWorld))
	}
}

func handler(r *rank) {
	comm, calls := mpi.Must(r.world.Dup()), 0
	comm.SetErrhandler(func(error) error { calls++; return nil })
	p := mpi.Must(shmem.Open(comm))
	r.ok(p.QuietPE(9))
	r.ok(shmem.Reduce(p, shmem.TeamWorld, []int{0}, []int{0}, mpi.MaxLoc))
	p.SetErrhandler(mpi.ErrorsReturn)
	r.refused(mpi.ErrOp, shmem.Reduce(p, shmem.TeamWorld, []int{0}, []int{0}, mpi.MaxLoc))
	assert.Equal(r, 2, calls)
	r.ok(p.Close())
}

func TestWaitsEndWhenAPeerFails(t *testing.T) {
	cause := errors.New("PE 0 gives up")
	var waitErr, lockErr error
	err := mpi.Run(2, func(world *mpi.Comm) error {
		p := mpi.Must(shmem.Open(world))
		sym := mpi.Must(shmem.Malloc[int64](p, 3))
		if p.MyPE() == 0 {
			return errors.Join(p.SetLock(&sym[0]), shmem.P(p, &sym[1], 1, 1), shmem.Wait(p, &sym[1], 0), cause)
		}
		if err := errors.Join(shmem.Wait(p, &sym[1], 0), shmem.AtomicSet(p, &sym[1], 1, 0)); err != nil {
			return err
		}
		waitErr, lockErr = shmem.Wait(p, &sym[2], 0), p.SetLock(&sym[0])
		return nil
	})
	require.ErrorIs(t, err, cause)
	assert.ErrorIs(t, waitErr, mpi.ErrProcFailed)
	assert.ErrorIs(t, lockErr, mpi.ErrProcFailed)
}

func TestALoopOnATestThatSucceedsEndsWhenAPeerFails(t *testing.T) {
	cause := errors.New("PE 0 gives up")
	var testErr error
	err := mpi.Run(2, func(world *mpi.Comm) error {
		p := mpi.Must(shmem.Open(world))
		sym := mpi.Must(shmem.Malloc[int64](p, 1))
		if p.MyPE() == 0 {
			return errors.Join(shmem.Wait(p, &sym[0], 0), cause)
		}
		testErr = shmem.P(p, &sym[0], 1, 0)
		for deadline := time.Now().Add(time.Minute); testErr == nil && time.Now().Before(deadline); {
			_, testErr = shmem.Test(p, &sym[0], shmem.CmpEQ, 0)
		}
		return nil
	})
	require.ErrorIs(t, err, cause)
	assert.ErrorIs(t, testErr, mpi.ErrProcFailed)
}

func TestHotPathsAllocateNothing(t *testing.T) {
	if race.Enabled || checking() {
		t.Skip("the race detector and the checker allocate")
	}
	require.NoError(t, mpi.Run(1, func(world *mpi.Comm) error {
		p := mpi.Must(shmem.Open(world))
		sym, odd, half := mpi.Must(shmem.Malloc[int64](p, 16)), mpi.Must(shmem.Malloc[[3]int32](p, 1)), mpi.Must(shmem.Malloc[mpi.Half](p, 1))
		local, lock := make([]int64, 4), &sym[15]
		var err error
		assert.Zero(t, testing.AllocsPerRun(100, func() {
			err = errors.Join(err,
				shmem.P(p, &sym[0], 1, 0), errorOf(shmem.G(p, &sym[0], 0)), shmem.P(p, &odd[0], [3]int32{1}, 0), errorOf(shmem.G(p, &odd[0], 0)),
				shmem.AtomicInc(p, &half[0], 0), errorOf(shmem.AtomicCompareSwap(p, &sym[0], 1, 2, 0)),
				shmem.Put(p, sym, local, 0), shmem.IGet(p, local, sym, 2, 3, 2, 0), shmem.PutSignal(p, sym, local, &sym[9], 1, shmem.SignalSet, 0),
				shmem.WaitUntil(p, &sym[9], shmem.CmpEQ, 1), errorOf(shmem.TestAny(p, sym, nil, shmem.CmpLT, 0)),
				p.SetLock(lock), p.ClearLock(lock), p.BarrierAll())
		}))
		return err
	}))
}
