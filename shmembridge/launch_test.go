package shmembridge_test

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/mpi/comm"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
)

var launchCases = []func(*rank){barriersAcrossGrids, launchCompletesItsBlocks, blocksShareALock, aFailureEndsEveryWait, blocksThatDisagree, launchMistakes}

func TestLaunch(t *testing.T) { run(t, 3, launchCases) }

// The PEs have 0, 3 and 6 blocks. The first makes its calls itself.
func barriersAcrossGrids(r *rank) {
	const blocks = 1 + 3 + 6
	count, arrivals := &malloc[int](r, 1)[0], new(atomic.Int32)
	kernel := func(p *shmem.PE, _ int) error {
		for round, sync := range []func() error{p.SyncAll, p.SyncVecAll, func() error { return p.SyncPEs(2, 0, 1) }, func() error { return p.Sync(shmem.TeamWorld) }} {
			for pe := range r.n {
				r.ok(shmem.AtomicInc(p, count, pe))
			}
			r.ok(p.BarrierAll())
			assert.Equal(r, (round+1)*blocks, mpi.Must(shmem.AtomicFetch(p, count, r.me)))
			arrivals.Add(1)
			r.ok(sync())
			assert.GreaterOrEqual(r, int(arrivals.Load()), (round+1)*max(3*r.me, 1))
		}
		return p.Barrier(shmem.TeamShared)
	}
	if r.me == 0 {
		r.ok(kernel(r.PE, 0))
	} else {
		r.ok(r.Launch(3*r.me, kernel))
	}
}

func launchCompletesItsBlocks(r *rank) {
	const blocks = 16
	sym, got := malloc[int](r, 1), make([]int, 2*blocks)
	sym[0] = r.me + 1
	r.barrier()
	kept := make([]*shmem.PE, 2*blocks)
	r.ok(r.Launch(blocks, func(p *shmem.PE, block int) error {
		c := mpi.Must(p.CtxCreate(shmem.TeamWorld))
		kept[block], kept[blocks+block] = p, c
		r.ok(mpi.Must(p.CtxCreate(shmem.TeamShared)).CtxDestroy())
		return errors.Join(shmem.GetNBI(p, got[block:][:1], sym, r.right), shmem.AtomicFetchNBI(c, &got[blocks+block], &sym[0], r.right))
	}))
	assert.Equal(r, slices.Repeat([]int{r.right + 1}, 2*blocks), got)
	word := malloc[int64](r, 1)
	for _, err := range append(everyKindOfCall(kept[0], word), everyKindOfCall(kept[blocks], word)...) {
		ranktest.Refused(r, err, mpi.ErrComm, "its launch has returned")
	}
}

func blocksShareALock(r *rank) {
	const blocks = 4
	lock, count := &malloc[int64](r, 1)[0], malloc[int](r, 1)
	r.ok(r.Launch(blocks, func(p *shmem.PE, _ int) error {
		r.ok(p.SetLock(lock))
		r.ok(shmem.PutNBI(p, count, []int{mpi.Must(shmem.G(p, &count[0], 0)) + 1}, 0))
		return p.ClearLock(lock)
	}))
	r.barrier()
	assert.Equal(r, blocks*r.n, mpi.Must(shmem.G(r.PE, &count[0], 0)))
}

func aFailureEndsEveryWait(r *rank) {
	words, locks := malloc[int64](r, 2), malloc[int64](r, r.n)
	lock, errKernel := &locks[r.me], errors.New("the tile is singular")
	loop := func(poll func() error) (err error) {
		for ; err == nil; err = poll() {
			runtime.Gosched()
		}
		return err
	}
	waits := []func(p *shmem.PE) error{
		(*shmem.PE).BarrierAll,
		func(p *shmem.PE) error { return shmem.WaitUntil(p, &words[0], shmem.CmpEQ, 1) },
		func(p *shmem.PE) error { return errorOf(shmem.WaitUntilAny(p, words, nil, shmem.CmpEQ, 1)) },
		func(p *shmem.PE) error { return shmem.Wait(mpi.Must(p.CtxCreate(shmem.TeamWorld)), &words[1], 0) },
		func(p *shmem.PE) error { return p.SetLock(lock) },
		func(p *shmem.PE) error { return loop(func() error { return errorOf(p.TestLock(lock)) }) },
		func(p *shmem.PE) error {
			return loop(func() error { return errorOf(shmem.Test(p, &words[0], shmem.CmpEQ, 1)) })
		},
		func(p *shmem.PE) error { return loop(func() error { return errorOf(shmem.SignalFetch(p, &words[0])) }) },
	}
	for text, fail := range map[string]func() error{
		"block 0: the tile is singular":        func() error { return errKernel },
		"block 0: panic: the tile is singular": func() error { panic(errKernel) },
		"block 0: its goroutine ended":         func() error { runtime.Goexit(); return nil },
	} {
		r.ok(r.SetLock(lock))
		err := r.Launch(1+len(waits), func(p *shmem.PE, block int) error {
			if block == 0 {
				time.Sleep(time.Duration(r.me) * 6 * time.Millisecond) // the waits are spinning, asleep or dormant
				return fail()
			}
			err := waits[block-1](p)
			assert.ErrorContains(r, err, "the launch has failed: "+text, "block %d", block)
			return err
		})
		assert.ErrorContains(r, err, text)
		assert.NotContains(r, err.Error(), "the launch has failed")
		assert.Equal(r, text != "block 0: its goroutine ended", errors.Is(err, errKernel))
		r.ok(r.ClearLock(lock))
	}
	r.ok(errors.Join(r.SetLock(lock), r.ClearLock(lock), r.Launch(2, func(p *shmem.PE, _ int) error { return p.BarrierAll() })))
}

func blocksThatDisagree(r *rank) {
	for late := range 2 {
		ranktest.Refused(r, r.Launch(2, func(p *shmem.PE, block int) error {
			if block == late {
				time.Sleep(time.Millisecond)
			}
			if block == 1 {
				assert.Error(r, p.SyncAll())
			}
			return nil
		}), mpi.ErrOther, "block 0 has returned, but block 1 is in a barrier")
	}
	ranktest.Refused(r, r.Launch(2, func(p *shmem.PE, block int) error { return p.Barrier(shmem.Team(block)) }), mpi.ErrComm, "different PEs")
}

func launchMistakes(r *rank) {
	sym, nothing := malloc[int](r, 3), func(*shmem.PE, int) error { return nil }
	for _, blocks := range []int{0, -1, math.MaxInt} {
		r.refused(mpi.ErrCount, r.Launch(blocks, nothing))
	}
	r.refused(mpi.ErrArg, r.Launch(1, nil))
	r.ok(r.Launch(2, func(p *shmem.PE, _ int) error {
		_, _, split2D := p.TeamSplit2D(shmem.TeamWorld, 1)
		for _, err := range []error{
			errorOf(shmem.Malloc[int](p, 1)), errorOf(shmem.Align[int](p, 64, 1)), errorOf(shmem.Realloc(p, sym, 1)), shmem.Free(p, sym),
			shmem.Broadcast(p, shmem.TeamWorld, sym, sym, 0), shmem.Collect(p, shmem.TeamWorld, sym, sym[:1]), shmem.Reduce(p, shmem.TeamWorld, sym, sym, mpi.Sum),
			shmem.Alltoall(p, shmem.TeamWorld, sym, sym), shmem.Alltoalls(p, shmem.TeamWorld, sym, sym, 1, 1, 1),
			errorOf(p.TeamSplitStrided(shmem.TeamWorld, 0, 1, 1)), split2D, p.TeamDestroy(shmem.TeamShared),
			errorOf(shmem.Malloc[int](mpi.Must(p.CtxCreate(shmem.TeamWorld)), 1)), p.Launch(1, nothing), p.CtxDestroy(), p.Close(),
		} {
			ranktest.Refused(r, err, mpi.ErrUnsupported, "block")
		}
		r.refused(mpi.ErrComm, p.Barrier(shmem.TeamInvalid))
		return p.BarrierAll()
	}))
}

func TestGlobalExitInABlock(t *testing.T) {
	require.NoError(t, mpi.Run(2, func(world *mpi.Comm) error {
		err := mpi.Must(shmem.Open(world)).Launch(2, func(p *shmem.PE, block int) error {
			if p.MyPE() == 0 && block == 1 {
				p.GlobalExit(0)
			}
			return p.BarrierAll()
		})
		assert.Equal(t, 1, world.Rank(), "GlobalExit does not return, and nor does its launch")
		return err
	}))
}

func TestADeadlockOfBlocksIsReported(t *testing.T) {
	t.Parallel()
	result := ranktest.Job(t, ranktest.Mode{Hosts: 1}, 1, func(world *mpi.Comm) error {
		p := mpi.Must(shmem.Open(world))
		word := &mpi.Must(shmem.Malloc[int](p, 1))[0]
		return p.Launch(2, func(p *shmem.PE, block int) error {
			if block == 0 {
				return shmem.Wait(p, word, 0)
			}
			return p.BarrierAll()
		})
	})
	require.ErrorContains(t, result.Err, "deadlock")
}

// If each signal woke every block, there would be 64 looks for each.
func TestASignalWakesOneBlockOfMany(t *testing.T) {
	run(t, 2, []func(*rank){func(r *rank) {
		const blocks, handovers = 64, 4 * 64
		words, waiter := malloc[int64](r, blocks), (*comm.Comm)(r.world).Rank().Runtime.Waiter()
		if r.me == 1 {
			for turn := range int64(handovers) {
				r.ok(shmem.SignalOp(r.PE, &words[turn%blocks], turn+1, shmem.SignalSet, 0))
				r.ok(shmem.WaitUntil(r.PE, &words[0], shmem.CmpEQ, turn+1))
			}
			return
		}
		before := waiter.Looks()
		r.ok(r.Launch(blocks, func(p *shmem.PE, block int) error {
			for turn := int64(block); turn < handovers; turn += blocks {
				r.ok(shmem.WaitUntil(p, &words[block], shmem.CmpEQ, turn+1))
				r.ok(shmem.SignalOp(p, &words[0], turn+1, shmem.SignalSet, 1))
			}
			return nil
		}))
		assert.Less(r, waiter.Looks()-before, uint64(handovers*blocks/4))
	}})
}
