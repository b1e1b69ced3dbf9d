package mpi_test

import (
	"math"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
)

// inTurn makes a case of each step, with a barrier behind it.
func inTurn(steps ...ranktest.Body) ranktest.Body {
	return ranktest.Cases(func(t *ranktest.T, c *mpi.Comm, step ranktest.Body) {
		step(t, c)
		require.NoError(t, c.Barrier())
	}, steps...)
}

func TestMessages(t *testing.T) {
	ranktest.Run(t, 3, inTurn(keepsOrder, matchesOldestReceive, probesAnySource, truncates, goesRoundARing,
		ignoresProcNull, refusesBadMessages, holdsBackAFlood, servesManyGoroutines))
}

func keepsOrder(t *ranktest.T, c *mpi.Comm) {
	counts := []int{1, rendezvousCount, 0, 100, piecewiseCount, 2}
	switch c.Rank() {
	case 0:
		var sends []req.Request
		for i, count := range counts {
			buf, _ := strided(t, itemsOf(i, count))
			sends = append(sends, mpi.Must(c.Isend(buf, 2, i%2)))
		}
		require.NoError(t, c.Send(mpi.Buffer{}, 2, math.MaxInt32))
		require.NoError(t, req.Waitall(sends))
	case 2:
		mpi.Must(c.Recv(mpi.Buffer{}, 0, math.MaxInt32)) // a later message may be taken first, by its tag
		got := make([]int64, piecewiseCount)
		for i, count := range counts {
			assert.Equal(t, mpi.Status{Source: 0, Tag: i % 2, Bytes: 8 * count}, mpi.Must(c.Recv(mpi.Buf(got), 0, mpi.AnyTag)))
			requireSame(t, itemsOf(i, count), got[:count])
		}
	}
}

func matchesOldestReceive(t *ranktest.T, c *mpi.Comm) {
	patterns := [][2]int{{0, 8}, {mpi.AnySource, 7}, {0, 7}, {mpi.AnySource, mpi.AnyTag}, {0, mpi.AnyTag}}
	got := make([]int, len(patterns))
	var receives []req.Request
	if c.Rank() == 1 {
		for i, p := range patterns {
			receives = append(receives, mpi.Must(c.Irecv(mpi.Val(&got[i]), p[0], p[1])))
		}
	}
	// Wildcards must not catch a collective's messages.
	assert.Equal(t, 3, mpi.Must(mpi.AllreduceValue(c, 1, mpi.Sum)))
	if c.Rank() == 0 {
		for i, tag := range []int{7, 7, 7, 9, 8} {
			require.NoError(t, c.Send(mpi.Val(&i), 1, tag))
		}
	}
	if require.NoError(t, req.Waitall(receives)); c.Rank() == 1 {
		assert.Equal(t, []int{4, 0, 1, 2, 3}, got)
		assert.Equal(t, mpi.Status{Source: 0, Tag: 9, Bytes: 8}, receives[4].Status())
	}
}

// probesAnySource uses reversed ranks, which a status must give as the communicator's.
func probesAnySource(t *ranktest.T, world *mpi.Comm) {
	c := mpi.Must(world.Split(0, -world.Rank()))
	if me := c.Rank(); me != 0 {
		require.NoError(t, c.Send(mpi.Buf(itemsOf(me, me*3000)), 0, me))
		return
	}
	for !isThere(t, c, 2) {
	}
	assert.False(t, isThere(t, world, mpi.AnySource))
	for range 2 {
		st := mpi.Must(c.Probe(mpi.AnySource, mpi.AnyTag))
		got := make([]int64, st.Bytes/8)
		assert.Equal(t, st, mpi.Must(c.Recv(mpi.Buf(got), st.Source, st.Tag)))
		requireSame(t, itemsOf(st.Source, st.Tag*3000), got)
	}
	assert.False(t, isThere(t, c, mpi.AnySource))
}

func isThere(t *ranktest.T, c *mpi.Comm, source int) bool {
	st, found, err := c.Iprobe(source, mpi.AnyTag)
	if require.NoError(t, err); !found {
		require.Equal(t, mpi.Status{Source: mpi.AnySource, Tag: mpi.AnyTag}, st)
	}
	return found
}

func truncates(t *ranktest.T, c *mpi.Comm) {
	for _, count := range []int{3, rendezvousCount} {
		switch c.Rank() {
		case 0:
			require.NoError(t, c.Send(mpi.Buf(itemsOf(0, count)), 2, 0))
		case 2:
			got := make([]int64, 3)
			st, err := c.Recv(mpi.Buf(got[:2]), 0, 0)
			assert.ErrorIs(t, err, mpi.ErrTruncate)
			assert.Equal(t, 16, st.Bytes)
			assert.Equal(t, append(itemsOf(0, 2), 0), got)
		}
	}
}

func goesRoundARing(t *ranktest.T, world *mpi.Comm) {
	for _, c := range []*mpi.Comm{world, world.Self()} {
		n, me := c.Size(), c.Rank()
		recv, read := strided(t, make([]int64, piecewiseCount))
		st := mpi.Must(c.Sendrecv(mpi.Buf(itemsOf(me, piecewiseCount)), (me+1)%n, me, recv, (me+n-1)%n, mpi.AnyTag))
		assert.Equal(t, (me+n-1)%n, st.Tag)
		requireSame(t, itemsOf(st.Tag, piecewiseCount), read())
	}
}

func ignoresProcNull(t *ranktest.T, c *mpi.Comm) {
	x, nothing := 5, mpi.Status{Source: mpi.ProcNull, Tag: mpi.AnyTag}
	require.NoError(t, c.Send(mpi.Val(&x), mpi.ProcNull, 0))
	assert.Equal(t, nothing, mpi.Must(c.Recv(mpi.Val(&x), mpi.ProcNull, 0)))
	assert.Equal(t, nothing, mpi.Must(c.Sendrecv(mpi.Buffer{}, mpi.ProcNull, 0, mpi.Val(&x), mpi.ProcNull, 0)))
	assert.Equal(t, nothing, mpi.Must(c.Probe(mpi.ProcNull, 0)))
	assert.True(t, isThere(t, c, mpi.ProcNull))
	r := mpi.Must(c.Irecv(mpi.Val(&x), mpi.ProcNull, 0))
	assert.True(t, r.Active())
	require.NoError(t, r.Wait())
	assert.Equal(t, nothing, r.Status())
	assert.Equal(t, 5, x)
}

func second[T any](_ T, err error) error { return err }

func refusesBadMessages(t *ranktest.T, c *mpi.Comm) {
	var none mpi.Buffer
	for class, errs := range map[mpi.Class][]error{
		mpi.ErrRank: {c.Send(none, 3, 0), c.Send(none, mpi.AnySource, 0), second(c.Irecv(none, -4, 0)), second(c.Probe(3, 0))},
		mpi.ErrTag: {
			c.Send(none, 0, mpi.AnyTag), second(c.Isend(none, 0, math.MaxInt32+1)), second(c.Recv(none, 0, -1)),
			second(c.Sendrecv(none, c.Rank(), 0, none, 0, -1)),
		},
		mpi.ErrType:   {c.Send(mpi.Buf([]string{"a"}), 0, 0)},
		mpi.ErrBuffer: {c.Send(mpi.InPlace(), 0, 0), second(c.Recv(mpi.Val(new(0)).As(2, mpi.Int), 0, 0))},
	} {
		for i, err := range errs {
			assert.ErrorIs(t, err, class, "case %d", i)
		}
	}
	require.NoError(t, c.Barrier())
	assert.False(t, isThere(t, c, mpi.AnySource), "a refused call sends nothing")
}

// holdsBackAFlood counts the sends that complete with no receive, since those are what the receiver has to keep.
func holdsBackAFlood(t *ranktest.T, c *mpi.Comm) {
	const messages, count, keptAtMost = 400, 1 << 10, 1 << 20
	switch c.Rank() {
	case 0:
		data := itemsOf(0, messages+count)
		sends := series(messages, func(i int) req.Request { return mpi.Must(c.Isend(mpi.Buf(data[i:][:count]), 2, 0)) })
		mpi.Must(c.Sendrecv(mpi.Buffer{}, 2, 1, mpi.Buffer{}, 2, 1)) // by the answer, all of them have arrived
		complete := len(mpi.Must(req.Testsome(sends)))
		assert.Positive(t, complete, "small messages are eager")
		assert.LessOrEqual(t, complete*count*8, keptAtMost)
		require.NoError(t, c.Send(mpi.Buffer{}, 2, 1))
		require.NoError(t, req.Waitall(sends))
	case 2:
		mpi.Must(c.Recv(mpi.Buffer{}, 0, 1))
		mpi.Must(c.Sendrecv(mpi.Buffer{}, 0, 1, mpi.Buffer{}, 0, 1))
		got := make([]int64, count)
		for i := range messages {
			mpi.Must(c.Recv(mpi.Buf(got), 0, 0))
			require.Equal(t, [2]int64{item(0, i), item(0, i+count-1)}, [2]int64{got[0], got[count-1]})
		}
	}
}

func servesManyGoroutines(t *ranktest.T, c *mpi.Comm) {
	n, me := c.Size(), c.Rank()
	var workers sync.WaitGroup
	for tag := range 3 {
		own := mpi.Must(c.Dup())
		workers.Go(func() {
			for i := range 10 {
				sent, got := 10*tag+i, -1
				assert.NoError(t, second(c.Sendrecv(mpi.Val(&sent), (me+1)%n, tag, mpi.Val(&got), (me+n-1)%n, tag)))
				assert.Equal(t, n*sent, mpi.Must(mpi.AllreduceValue(own, got, mpi.Sum)))
			}
		})
	}
	workers.Wait()
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	if race.Enabled || os.Getenv("ORIEL_CHECK") != "" {
		t.Skip("the race detector and the checker allocate")
	}
	ranktest.Run(t, 3, func(t *ranktest.T, c *mpi.Comm) {
		n, me := c.Size(), c.Rank()
		add := mpi.NewOp(func(in, inout []int64) { inout[0] += in[0] }, true)
		for _, count := range []int{1, piecewiseCount} {
			part, other := mpi.Buf(make([]int64, count)), mpi.Buf(make([]int64, count))
			whole, counts := mpi.Buf(make([]int64, n*count)), slices.Repeat([]int{count}, n)
			var errs [14]error
			allocations := testing.AllocsPerRun(64, func() { // enough to average out the threads that Go starts
				barrier, err := c.Ibarrier()
				errs = [...]error{
					err, barrier.Wait(),
					c.Bcast(part, 1), c.Allreduce(mpi.InPlace(), part, mpi.Sum), c.Reduce(part, other, add, 2), c.Scan(part, other, mpi.Max),
					c.Gather(part, whole, 0), c.Scatter(whole, part, 0), c.Allgatherv(part, whole, counts, nil), c.Alltoall(mpi.InPlace(), whole),
					c.ReduceScatterBlock(whole, part, mpi.Sum), second(mpi.AllreduceValue(c, 1.5, mpi.Sum)), c.Barrier(),
					second(c.Sendrecv(part, (me+1)%n, 0, other, mpi.AnySource, 0)),
				}
			})
			assert.Zero(t, errs)
			assert.Zero(t, allocations, "with %d elements", count)
		}
	}, ranktest.Only(func(m ranktest.Mode) bool { return m.Processes && m.Hosts == 1 && m.Engine == backend.Auto }))
}
