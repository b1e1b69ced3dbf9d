package shmembridge_test

import (
	"bytes"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
	"github.com/oriel-rma/oriel/win"
)

var contextCases = []func(*rank){
	contextOfATeam, whatCompletesAContext, adjacentPutsOfTwoContexts, scatteredAtomicsNeedNoCall, largeTransfersKeepTheirOrder, contextMistakes,
}

func TestContexts(t *testing.T) { run(t, 3, contextCases) }

// With one P, no block may keep another from running, and nothing may count on the progress goroutine having a P of its own.
func TestKernelsOnOneP(t *testing.T) {
	run(t, 3, slices.Concat(contextCases, launchCases, []func(*rank){arithmeticNBI[int32], bitwiseNBI[uint8], stridedAlltoall}),
		ranktest.Only(ranktest.Processes), ranktest.Env("GOMAXPROCS=1"), ranktest.Parallel())
}

func (r *rank) context() *shmem.PE { return mpi.Must(r.CtxCreate(shmem.TeamWorld)) }

func contextOfATeam(r *rank) {
	sym, signal, lock := malloc[int](r, 2), &malloc[int64](r, 1)[0], &malloc[int64](r, 2)[1]
	assert.Equal(r, shmem.TeamWorld, r.CtxTeam())
	if team := mpi.Must(r.TeamSplitStrided(shmem.TeamWorld, 2, -2, 2)); team != shmem.TeamInvalid { // PEs 2 and 0
		c := mpi.Must(r.CtxCreate(team))
		other := r.me / 2
		assert.Equal(r, []int{1 - other, 2, int(team)}, []int{c.MyPE(), c.NPEs(), int(c.CtxTeam())})
		assert.Equal(r, r.Engine(2-r.me), c.Engine(other))
		r.ok(shmem.PutSignalNBI(c, sym[:1], []int{10 + r.me}, signal, 1, shmem.SignalAdd, other))
		mpi.Must(shmem.SignalWaitUntil(c, signal, shmem.CmpEQ, 1))
		assert.Equal(r, 12-r.me, sym[0])
		r.ok(errors.Join(c.QuietPE(other), c.SyncPEs(0, 1)))
		if c.Engine(other) == backend.Direct {
			remote := mpi.Must(shmem.RemotePtr(c, sym, other))
			assert.Equal(r, []int{10 + r.me, 10 + r.me}, []int{remote[0], mpi.Must(shmem.G(c, &remote[0], other))})
		}
		r.ok(c.Launch(2, func(p *shmem.PE, _ int) error {
			return errors.Join(shmem.AtomicInc(p, &sym[1], other), p.Barrier(team))
		}))
		assert.Equal(r, 2, sym[1])
		r.ok(errors.Join(c.SetLock(lock), r.ClearLock(lock)))
		r.refused(mpi.ErrRank, shmem.P(c, &sym[0], 1, 2))
		assert.Equal(r, []bool{true, false, false}, []bool{shmem.Accessible(c, sym, 1), shmem.Accessible(c, sym, 2), shmem.Accessible(c, []int{0}, 1)})
		r.ok(r.TeamDestroy(team))
		ranktest.Refused(r, c.Quiet(), mpi.ErrComm, "destroyed with its team")
	}
	r.barrier()
	assert.True(r, r.me != 1 || slices.Equal(sym, []int{0, 0}))
}

// A get shows its completion at its origin.
func whatCompletesAContext(r *rank) {
	sym, lock := malloc[int](r, 1), &malloc[int64](r, 1)[0]
	sym[0] = r.me + 1
	r.barrier()
	for i, complete := range []func(c *shmem.PE) error{
		(*shmem.PE).Quiet, (*shmem.PE).Fence, (*shmem.PE).CtxDestroy, (*shmem.PE).BarrierAll,
		func(c *shmem.PE) error { return c.QuietPE(r.right) },
		func(c *shmem.PE) error { return c.ClearLock(lock) },
		func(*shmem.PE) error { return shmem.Free[int](r.PE, nil) },
	} {
		c, got := r.context(), []int{0}
		if i == 5 {
			r.ok(c.SetLock(lock))
		}
		r.ok(shmem.GetNBI(c, got, sym, r.right))
		r.ok(complete(c))
		assert.Equal(r, r.right+1, got[0], "call %d", i)
	}
	got := []int{0, 0, 0}
	r.ok(errors.Join(shmem.GetNBI(r.PE, got[:1], sym, r.right), r.context().BarrierAll()))

	w, mine, err := win.AllocateOf[int](1, nil, r.world)
	r.ok(err)
	mine[0] = r.me + 1
	r.barrier()
	r.ok(errors.Join(shmem.GetNBI(r.context(), got[1:2], mpi.Must(shmem.FromWindow[int](r.PE, w)), r.right), w.Free()))

	p := mpi.Must(shmem.Open(r.world))
	c, word := mpi.Must(p.CtxCreate(shmem.TeamWorld)), &mpi.Must(shmem.Malloc[int](p, 1))[0]
	*word = r.me + 1
	r.ok(errors.Join(p.BarrierAll(), shmem.AtomicFetchNBI(c, &got[2], word, r.right), p.Close()))
	assert.Equal(r, slices.Repeat([]int{r.right + 1}, 3), got)
	ranktest.Refused(r, shmem.P(c, word, 1, 0), mpi.ErrComm, "closed")
}

// Adjacent puts may join in one frame, which is then both contexts' to complete.
func adjacentPutsOfTwoContexts(r *rank) {
	sym, first, second := malloc[int](r, 3), r.context(), r.context()
	for round := 1; round <= 20; round++ {
		values := []int{round}
		r.ok(errors.Join(shmem.PutNBI(first, sym[:1], values, r.right), shmem.PutNBI(first, sym[1:2], values, r.right), shmem.PutNBI(second, sym[2:], values, r.right)))
		r.ok(errors.Join(second.Quiet(), r.SyncAll()))
		assert.Equal(r, round, sym[2])
		r.ok(first.BarrierAll())
	}
}

// makeNoCall returns once another PE has set flag, and meanwhile leaves all progress to the runtime.
func (r *rank) makeNoCall(flag *int64) {
	for start := time.Now(); atomic.LoadInt64(flag) == 0; time.Sleep(time.Millisecond) {
		require.Less(r, time.Since(start), 30*time.Second)
	}
}

func scatteredAtomicsNeedNoCall(r *rank) {
	const words, apart = 20, 512
	sym, flag, c := malloc[int64](r, words*apart), &malloc[int64](r, 1)[0], r.context()
	switch r.me {
	case 0:
		for i := range words {
			r.ok(shmem.AtomicInc(c, &sym[i*apart], 1))
		}
		r.makeNoCall(flag)
	case 1:
		r.ok(shmem.WaitUntil(r.PE, &sym[(words-1)*apart], shmem.CmpEQ, 1))
		mpi.Must(shmem.AtomicSwap(r.PE, flag, 1, 0))
	}
}

func pattern(size, seed int) []byte {
	period := make([]byte, 251)
	for i := range period {
		period[i] = byte(i + seed)
	}
	return bytes.Repeat(period, size/len(period)+1)[:size]
}

// Each transfer takes several pieces, and the last of those is short.
func largeTransfersKeepTheirOrder(r *rank) {
	const size = 2<<20 + 12345
	small, sym := malloc[int64](r, 3), malloc[byte](r, size) // in two segments
	signal, flag, counter := &small[0], &small[1], &small[2]
	source, c := pattern(size, 1), r.context()
	switch r.me {
	case 0:
		earlier := make([]int64, 5000) // more than a queue holds
		r.ok(shmem.PutSignalNBI(c, sym, source, signal, 1, shmem.SignalSet, 1))
		if !checking() { // which holds a put back until a call completes it
			r.makeNoCall(flag)
		}
		r.ok(errors.Join(c.Quiet(), shmem.WaitUntil(r.PE, flag, shmem.CmpEQ, 1))) // PE 1 has looked at what the next put changes
		for _, b := range []shmem.Blocks{
			{Count: 1, Len: size}, {Count: 2000, Len: 1000, DestStride: 1001, SourceStride: 1003}, {Count: 3, Len: 600_000, DestStride: 600_001, SourceStride: 700_000},
		} {
			got, want := make([]byte, size), make([]byte, size)
			for i := range b.Count {
				copy(want[i*b.DestStride:][:b.Len], source[i*b.SourceStride:])
			}
			r.ok(errors.Join(shmem.GetBlocksNBI(c, got, sym, b, 1), c.Quiet()))
			assert.True(r, bytes.Equal(want, got), "get of %+v", b)
		}
		r.ok(shmem.PutBlocksNBI(c, sym, source[1:], shmem.Blocks{Count: 2000, Len: 1000, DestStride: 1001, SourceStride: 1000}, 1))
		for i := range earlier[:scaled(len(earlier))] {
			r.ok(shmem.AtomicFetchIncNBI(c, &earlier[i], counter, 1))
		}
		assert.EqualValues(r, scaled(len(earlier)), mpi.Must(shmem.AtomicFetch(c, counter, 1)))
		r.ok(c.Quiet())
		assert.EqualValues(r, scaled(len(earlier))-1, earlier[scaled(len(earlier))-1])
	case 1:
		mpi.Must(shmem.SignalWaitUntil(r.PE, signal, shmem.CmpEQ, 1))
		assert.True(r, bytes.Equal(source, sym), "the signal follows the last piece")
		mpi.Must(shmem.AtomicSwap(r.PE, flag, 1, 0))
	}
	if r.barrier(); r.me == 1 {
		want := slices.Clone(source)
		for i := range 2000 {
			copy(want[i*1001:][:1000], source[1+i*1000:])
		}
		assert.True(r, bytes.Equal(want, sym), "the strided put")
	}
}

func contextMistakes(r *rank) {
	sym, c := malloc[int64](r, 1), r.context()
	r.refused(mpi.ErrComm, errorOf(r.CtxCreate(shmem.TeamInvalid)))
	ranktest.Refused(r, r.CtxDestroy(), mpi.ErrComm, "default context")
	ranktest.Refused(r, c.Close(), mpi.ErrComm, "CtxDestroy")
	r.ok(errors.Join(shmem.AtomicInc(c, &sym[0], r.right), c.CtxDestroy()))
	for _, err := range everyKindOfCall(c, sym) {
		ranktest.Refused(r, err, mpi.ErrComm, "the context has been destroyed")
	}
	for _, p := range []*shmem.PE{nil, {}} {
		for _, err := range everyKindOfCall(p, sym) {
			r.refused(mpi.ErrComm, err)
		}
	}
	assert.Equal(r, shmem.TeamInvalid, c.CtxTeam())
}

func everyKindOfCall(p *shmem.PE, sym []int64) []error {
	x := &sym[0]
	return []error{
		shmem.P(p, x, 1, 0), errorOf(shmem.G(p, x, 0)), shmem.PutNBI(p, sym, []int64{1}, 0), shmem.IGet(p, []int64{0}, sym, 1, 1, 1, 0),
		shmem.AtomicInc(p, x, 0), shmem.AtomicFetchNBI(p, new(int64), x, 0), shmem.SignalOp(p, x, 1, shmem.SignalSet, 0),
		shmem.WaitUntil(p, x, shmem.CmpEQ, 9), shmem.WaitUntilAll(p, sym, nil, shmem.CmpEQ, 9), p.SetLock(x),
		p.Quiet(), p.QuietPE(0), p.BarrierAll(), p.SyncPEs(0), errorOf(shmem.Malloc[int](p, 1)), shmem.Alltoalls(p, shmem.TeamWorld, sym, sym, 1, 1, 0),
		errorOf(p.CtxCreate(shmem.TeamWorld)), p.CtxDestroy(), p.Launch(1, func(*shmem.PE, int) error { return nil }), p.Close(),
	}
}

// The target serves a stream in order. So a get that follows a small put there counts how much of the large put went before.
func TestContextsPassALargeTransfer(t *testing.T) {
	if race.Enabled || checking() {
		t.Skip("the get races with the put on purpose, which the checker and the race detector report")
	}
	const size, step = 32 << 20, 256 << 10
	run(t, 2, []func(*rank){func(r *rank) {
		data, words, source := malloc[byte](r, size), malloc[int64](r, 1), bytes.Repeat([]byte{1}, size*(1-r.me))
		for _, pair := range [][2]*shmem.PE{{r.PE, r.context()}, {r.context(), r.PE}} {
			least := size
			// Where ranks share a core the pieces can go on before this goroutine's next call, so it has several tries.
			for range 5 {
				clear(data)
				if r.barrier(); r.me == 0 && least > size/10 {
					large, small, marks := pair[0], pair[1], make([]byte, size/step)
					r.ok(shmem.PutNBI(large, data, source, 1))
					r.ok(shmem.PutNBI(small, words, []int64{1}, 1))
					r.ok(errors.Join(shmem.GetBlocksNBI(small, marks, data, shmem.Blocks{Count: len(marks), Len: 1, DestStride: 1, SourceStride: step}, 1), small.Quiet()))
					least = min(least, bytes.Count(marks, []byte{1})*step)
					r.ok(large.Quiet())
				}
				r.barrier()
			}
			assert.True(r, r.me != 0 || least <= size/10, "%d bytes of the large put came first", least)
		}
	}}, ranktest.Only(func(m ranktest.Mode) bool { return m.Engine == backend.TCP }))
}

// BenchmarkPutBesideALargeTransfer times a small put and Quiet on one context, in the middle of a put of 64 MiB on another.
func BenchmarkPutBesideALargeTransfer(b *testing.B) {
	const size = 64 << 20
	require.NoError(b, mpi.Run(2, func(world *mpi.Comm) error {
		world.SetErrhandler(mpi.ErrorsAreFatal)
		p := mpi.Must(shmem.Open(world))
		data, words, c := mpi.Must(shmem.Malloc[byte](p, size)), mpi.Must(shmem.Malloc[int64](p, 1)), mpi.Must(p.CtxCreate(shmem.TeamWorld))
		if p.MyPE() == 0 {
			source := bytes.Repeat([]byte{1}, size)
			var small, large time.Duration
			for b.Loop() {
				start := time.Now()
				_ = shmem.PutNBI(p, data, source, 1)
				time.Sleep(time.Millisecond)
				middle := time.Now()
				_, _ = shmem.PutNBI(c, words, []int64{1}, 1), c.Quiet()
				small += time.Since(middle)
				_ = p.Quiet()
				large += time.Since(start)
			}
			b.ReportMetric(float64(small)/float64(b.N), "small-ns/op")
			b.ReportMetric(float64(small)/float64(large), "share")
		}
		return p.Close()
	}, mpi.Engine(backend.TCP)))
}
