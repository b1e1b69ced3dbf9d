package mpi_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
)

func TestCollectiveErrors(t *testing.T) {
	for _, n := range []int{2, 5} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			ranktest.Run(t, n, collectiveErrors,
				ranktest.Only(func(m ranktest.Mode) bool { return m.Engine == backend.Auto && (!m.Processes || m.Hosts > 1) }))
		})
	}
}

var collectiveErrors = inTurn(refusesBadCollectives, survivesOneBadRank, findsCountsThatDisagree, survivesABadRoot,
	failsToCarryTogether, failsToSpreadTogether, failsNonblockingCallsTogether)

func refusesBadCollectives(t *ranktest.T, c *mpi.Comm) {
	n := c.Size()
	ints := func(count int) mpi.Buffer { return mpi.Buf(make([]int, count)) }
	one, ones := ints(1), slices.Repeat([]int{1}, n)
	for i, tc := range []struct {
		err  error
		want mpi.Class
	}{
		{c.Bcast(one, n), mpi.ErrRoot},
		{c.Reduce(one, ints(1), mpi.Sum, -1), mpi.ErrRoot},
		{c.Gather(one, ints(n), mpi.ProcNull), mpi.ErrRoot},
		{c.Scatter(ints(n), one, n), mpi.ErrRoot},
		{c.Gatherv(one, ints(n), ones, nil, n), mpi.ErrRoot},
		{c.Scatterv(ints(n), ones, nil, one, n), mpi.ErrRoot},
		{c.Allreduce(one, ints(1), mpi.NewOp(func(_, _ []*int) {}, true)), mpi.ErrType},
		{c.Bcast(mpi.InPlace(), 0), mpi.ErrBuffer},
		{c.Allreduce(one, mpi.InPlace(), mpi.Sum), mpi.ErrBuffer},
		{c.Allreduce(one, ints(1), nil), mpi.ErrOp},
		{c.Allreduce(one, ints(1), mpi.Replace), mpi.ErrOp},
		{c.Allreduce(one, ints(1), mpi.MaxLoc), mpi.ErrOp},
		{c.Allreduce(one, ints(1), mpi.NewOp[int](nil, true)), mpi.ErrOp},
		{c.Allreduce(one, ints(1), compose), mpi.ErrType},
		{c.Allreduce(one, mpi.Val(new(1.0)), mpi.Sum), mpi.ErrType},
		{c.Allreduce(ints(2), one, mpi.Sum), mpi.ErrTruncate},
		{c.Scan(one, ints(2), mpi.Sum), mpi.ErrCount},
		{c.ReduceScatterBlock(mpi.InPlace(), ints(n+1), mpi.Sum), mpi.ErrCount},
		{second(mpi.AllreduceValue(c, "text", mpi.Sum)), mpi.ErrType},
		{second(mpi.AllreduceValue(c, affine{}, mpi.Sum)), mpi.ErrOp},
		{c.Allgather(ints(2), ints(n)), mpi.ErrTruncate},
		{c.Alltoall(ints(n+1), ints(n+1)), mpi.ErrCount},
		{c.Allgatherv(one, ints(n), ones[1:], nil), mpi.ErrArg},
		{c.Allgatherv(one, ints(n), ones, []int{0}), mpi.ErrArg},
		{c.Allgatherv(one, ints(n-1), ones, nil), mpi.ErrBuffer},
		{c.Scatterv(ints(n), ones, slices.Repeat([]int{-1}, n), one, 0), mpi.ErrBuffer},
		{c.Alltoallv(ints(n), slices.Repeat([]int{-1}, n), nil, ints(n), ones, nil), mpi.ErrCount},
	} {
		assert.ErrorIs(t, tc.err, tc.want, "case %d", i)
	}
	stillWorks(t, c)
}

func stillWorks(t *ranktest.T, c *mpi.Comm) { trial{t, c, 1, c.Size() - 1, plain, plain, false}.all() }

// survivesOneBadRank has one rank give unusable buffers, or sizes that pick another algorithm.
func survivesOneBadRank(t *ranktest.T, c *mpi.Comm) {
	n, me := c.Size(), c.Rank()
	memory := [2][]int64{make([]int64, n*piecewiseCount), make([]int64, n*piecewiseCount)}
	for i, tc := range []struct{ culprit, usual, odd int }{
		{0, 1, -1}, {n - 1, piecewiseCount, -1}, {1, 1, piecewiseCount}, {n / 2, piecewiseCount, 1}, {n - 1, 2, 0},
	} {
		count, root := tc.usual, i%2
		if me == tc.culprit {
			count = tc.odd
		}
		buf := func(which, blocks int) mpi.Buffer { return mpi.Buf(memory[which]).As(blocks*count, mpi.Int64) }
		counts, last := slices.Repeat([]int{count}, n), me == n-1
		for j, call := range []struct {
			err      error
			mustFail bool
		}{
			{c.Allreduce(buf(0, 1), buf(1, 1), mpi.Sum), true},
			{c.ReduceScatterBlock(buf(0, n), buf(1, 1), mpi.Sum), true},
			{c.Allgather(buf(0, 1), buf(1, n)), true},
			{c.Allgatherv(buf(0, 1), buf(1, n), counts, nil), true},
			{c.Alltoall(buf(0, n), buf(1, n)), true},
			{c.Alltoallv(buf(0, n), counts, nil, buf(1, n), counts, nil), true},
			{c.Scan(buf(0, 1), buf(1, 1), mpi.Sum), last},
			{c.Reduce(buf(0, 1), buf(1, 1), mpi.Sum, root), me == root},
			{c.Gather(buf(0, 1), buf(1, n), root), me == root},
			{c.Gatherv(buf(0, 1), buf(1, n), counts, nil, root), me == root},
			{c.Bcast(buf(0, 1), root), me != root && (me == tc.culprit || root == tc.culprit)},
			{c.Scatter(buf(0, n), buf(1, 1), root), me != root && (me == tc.culprit || root == tc.culprit)},
			{c.Scatterv(buf(0, n), counts, nil, buf(1, 1), root), me != root && (me == tc.culprit || root == tc.culprit)},
		} {
			if call.mustFail || call.err != nil {
				require.True(t, errors.Is(call.err, mpi.ErrCount) || errors.Is(call.err, mpi.ErrTruncate), "%+v, call %d: %v", tc, j, call.err)
			}
			if j == 0 && tc.odd < 0 && me != tc.culprit {
				assert.ErrorContains(t, call.err, fmt.Sprint("the call failed on rank ", tc.culprit))
			}
		}
		stillWorks(t, c)
	}
}

// findsCountsThatDisagree has one rank's count for another differ from what that one expects, in each way.
func findsCountsThatDisagree(t *ranktest.T, c *mpi.Comm) {
	n, me := c.Size(), c.Rank()
	sender, receiver := n/2, 0
	out, in := mpi.Buf(make([]int64, rendezvousCount+n)), make([]int64, rendezvousCount+n)
	for _, tc := range []struct{ sent, expected int }{{0, 1}, {1, 0}, {2, 1}, {0, rendezvousCount}, {rendezvousCount, 0}, {rendezvousCount, 1}} {
		class := mpi.ErrCount
		if tc.sent > tc.expected {
			class = mpi.ErrTruncate
		}
		check := func(call string, err error, mustFail bool) {
			if mustFail || err != nil {
				assert.ErrorIs(t, err, class, "%s, %+v", call, tc)
			}
		}
		// The counts are 1, except that on the rank at the count for peer is odd.
		counts := func(at, peer, odd int) []int {
			return series(n, func(rank int) int { return map[bool]int{true: odd, false: 1}[me == at && rank == peer] })
		}
		own := func(at, odd int) mpi.Buffer { return mpi.Buf(make([]int64, counts(at, 0, odd)[0])) }
		err := c.Alltoallv(out, counts(sender, receiver, tc.sent), nil, mpi.Buf(in), counts(receiver, sender, tc.expected), nil)
		check("Alltoallv", err, me == receiver || n > 8)
		check("Gatherv", c.Gatherv(own(sender, tc.sent), mpi.Buf(in), counts(receiver, sender, tc.expected), nil, receiver), me == receiver)
		err = c.Scatterv(out, counts(sender, receiver, tc.sent), nil, own(receiver, tc.expected), sender)
		if check("Scatterv", err, me == receiver); me != receiver {
			assert.NoError(t, err, "a count concerns only its own rank")
		}
		stillWorks(t, c)
	}
}

func survivesABadRoot(t *ranktest.T, c *mpi.Comm) {
	for _, culprit := range []int{0, c.Size() / 2, c.Size() - 1} {
		root, x := 0, 7
		if c.Rank() == culprit {
			root = 99
		}
		if err := c.Bcast(mpi.Val(&x), root); culprit == 0 || c.Rank() == culprit {
			assert.ErrorIs(t, err, mpi.ErrRoot)
		}
		if err := c.Reduce(mpi.Val(&x), mpi.Val(new(0)), mpi.Sum, root); c.Rank() == 0 {
			assert.ErrorIs(t, err, mpi.ErrRoot)
		}
		ones, all := slices.Repeat([]int{1}, c.Size()), mpi.Buf(make([]int, c.Size()))
		if err := c.Gatherv(mpi.Val(&x), all, ones, nil, root); c.Rank() == 0 {
			assert.ErrorIs(t, err, mpi.ErrRoot)
		}
		if err := c.Scatterv(all, ones, nil, mpi.Val(&x), root); culprit == 0 || c.Rank() == culprit {
			assert.ErrorIs(t, err, mpi.ErrRoot)
		}
		stillWorks(t, c)
	}
}

// unreadable is a value that gob can write but not read.
type unreadable struct{}

func (unreadable) GobEncode() ([]byte, error) { return []byte{1}, nil }
func (*unreadable) GobDecode([]byte) error    { return errors.New("it is unreadable") }

func failsToCarryTogether(t *ranktest.T, c *mpi.Comm) {
	var v any = 1
	if c.Rank() == 1 {
		v = affine{} // not registered with gob
	}
	assert.ErrorIs(t, second(mpi.BcastValue(c, v, 1)), mpi.ErrType)
	assert.ErrorIs(t, second(mpi.AllgatherValue(c, v)), mpi.ErrType)
	assert.ErrorIs(t, second(mpi.BcastValue(c, make(chan int), 0)), mpi.ErrType)
	assert.ErrorContains(t, second(mpi.BcastValue(c, unreadable{}, 0)), "it is unreadable")
	assert.ErrorContains(t, second(mpi.AllgatherValue(c, unreadable{})), "it is unreadable")
	assert.ErrorIs(t, second(mpi.BcastValue(c, 1, c.Rank())), mpi.ErrRoot)
	assert.ErrorIs(t, second(mpi.BcastValue(c, 1, -c.Rank())), mpi.ErrRoot)
	assert.Equal(t, 1, mpi.Must(mpi.BcastValue(c, v, 0)))
}

func TestCollectivesEndWithTheJob(t *testing.T) {
	gone := errors.New("rank 0 gives up")
	ranktest.Each(t, 3, func(t *testing.T, mode ranktest.Mode) {
		var outcomes [3][]error
		result := ranktest.Job(t, mode, 3, func(c *mpi.Comm) error {
			if c.Rank() == 0 {
				return gone
			}
			barrier, err := c.Ibarrier()
			large := mpi.Buf(make([]int64, piecewiseCount))
			outcomes[c.Rank()] = []error{
				c.Allreduce(mpi.InPlace(), large, mpi.Sum), c.Bcast(large, 0), errors.Join(err, barrier.Wait()), second(c.Dup()),
			}
			return nil
		})
		require.ErrorIs(t, result.Err, gone)
		for i, err := range slices.Concat(outcomes[:]...) {
			assert.ErrorIs(t, err, mpi.ErrProcFailed, "call %d", i)
		}
	}, ranktest.Only(ranktest.Goroutines))
}
