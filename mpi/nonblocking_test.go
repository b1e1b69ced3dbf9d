package mpi_test

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
)

// overlapsNonblockingCalls starts several, makes other calls meanwhile, and waits for the last one first.
func overlapsNonblockingCalls(t *ranktest.T, world *mpi.Comm) {
	c := mpi.Must(world.Dup())
	n, me := c.Size(), c.Rank()
	var requests []req.Request
	var checks []func()
	for i, count := range []int{0, 3, piecewiseCount} {
		root, f := i%n, []form{plain, strided, plain}[i]
		buf, readCopy := f(t, itemsOf(me, count))
		sums, readSums := f(t, itemsOf(me, count))
		requests = append(requests, mpi.Must(c.Ibcast(buf, root)), mpi.Must(c.Ibarrier()), mpi.Must(c.Iallreduce(mpi.InPlace(), sums, mpi.Max)))
		assert.Equal(t, n, mpi.Must(mpi.AllreduceValue(c, 1, mpi.Sum)))
		checks = append(checks, func() {
			requireSame(t, itemsOf(root, count), readCopy(), "Ibcast")
			requireSame(t, itemsOf(n-1, count), readSums(), "Iallreduce")
		})
	}
	require.NoError(t, c.Free())
	slices.Reverse(requests)
	require.NoError(t, req.Waitall(requests))
	for _, check := range checks {
		check()
	}
}

// The op runs on every rank of a pair, so it shows that the call has got somewhere while its caller made no other.
func progressesWhileTheCallerIsAway(t *ranktest.T, world *mpi.Comm) {
	c := mpi.Must(world.Split(world.Rank()%2, 0))
	if c.Size() < 2 {
		return
	}
	var combined atomic.Bool
	add := mpi.NewOp(func(in, inout []int) {
		inout[0] += in[0]
		combined.Store(true)
	}, true)
	word, sum := world.Rank()+1, 0
	requests := []req.Request{mpi.Must(c.Ibcast(mpi.Val(&word), 1)), mpi.Must(c.Iallreduce(mpi.Val(new(1)), mpi.Val(&sum), add))}
	for !combined.Load() {
	}
	require.NoError(t, req.Waitall(requests))
	assert.Equal(t, []int{3, 2}, []int{word, sum})
}

func failsNonblockingCallsTogether(t *ranktest.T, c *mpi.Comm) {
	n, me := c.Size(), c.Rank()
	outcome := func(r req.Request, err error) error {
		if err != nil {
			return err
		}
		return r.Wait()
	}
	ints := func(count int) mpi.Buffer { return mpi.Buf(make([]int64, count)) }
	assert.ErrorIs(t, second(c.Ibcast(ints(1), n)), mpi.ErrRoot)
	assert.ErrorIs(t, second(c.Iallreduce(ints(1), ints(1), nil)), mpi.ErrOp)
	for _, culprit := range []int{0, n - 1} {
		odd := func(usual, other int) int { return map[bool]int{false: usual, true: other}[me == culprit] }
		assert.ErrorIs(t, outcome(c.Ibcast(ints(piecewiseCount), odd(0, -1))), mpi.ErrRoot)
		assert.ErrorIs(t, outcome(c.Ibcast(ints(1).As(odd(1, 2), mpi.Int64), 0)), mpi.ErrBuffer)
		assert.ErrorIs(t, outcome(c.Ibcast(ints(odd(1, piecewiseCount)), 0)), mpi.ErrCount)
		assert.Error(t, outcome(c.Ibcast(ints(1), odd(0, 1))))
		assert.ErrorIs(t, outcome(c.Iallreduce(ints(1), ints(1), mpi.Op(odd(int(mpi.Sum), int(mpi.Replace))))), mpi.ErrOp)
		assert.Error(t, outcome(c.Iallreduce(mpi.InPlace(), ints(odd(piecewiseCount, 0)), mpi.Sum)))
	}
	sum := 1
	require.NoError(t, outcome(c.Iallreduce(mpi.InPlace(), mpi.Val(&sum), mpi.Sum)))
	assert.Equal(t, n, sum)
}

// A call that is refused still runs, to tell the other ranks, and may be under way when its rank finalizes.
func TestRefusedNonblockingCallsEndWithTheJob(t *testing.T) {
	ranktest.Run(t, 3, func(t *ranktest.T, c *mpi.Comm) {
		for range 20 {
			assert.ErrorIs(t, second(c.Ibcast(mpi.Buffer{}, -1)), mpi.ErrRoot)
		}
	}, ranktest.Only(ranktest.Goroutines))
}

func TestAPanicInANonblockingOpEndsTheJob(t *testing.T) {
	op := mpi.NewOp(func(_, _ []int) { panic("it is broken") }, true)
	err := mpi.Run(2, func(c *mpi.Comm) error {
		r := mpi.Must(c.Iallreduce(mpi.InPlace(), mpi.Val(new(1)), op))
		return r.Wait()
	})
	assert.ErrorContains(t, err, "it is broken")
}
