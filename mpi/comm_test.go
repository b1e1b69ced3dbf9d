package mpi_test

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func TestCommunicators(t *testing.T) {
	ranktest.Run(t, 4, inTurn(derivesCommunicators, failsToDeriveTogether,
		createsGroups, failsToCreateGroupsTogether, refusesNilAndFreed, callsHandlers, allocatesMemory, carriesWindows))
}

func derivesCommunicators(t *ranktest.T, world *mpi.Comm) {
	me := world.Rank()
	expect := func(c *mpi.Comm, members ...int) {
		require.NotNil(t, c)
		assert.Equal(t, members, mpi.Must(mpi.AllgatherValue(c, me)))
		assert.Equal(t, me, members[c.Rank()])
		assert.Equal(t, len(members), c.Group().Size())
		require.NoError(t, c.Free())
	}
	expect(mpi.Must(world.Dup()), 0, 1, 2, 3)
	expect(mpi.Must(world.Self().Dup()), me)
	expect(mpi.Must(world.Split(me%2, 0)), me%2, me%2+2)
	expect(mpi.Must(mpi.Must(world.Split(0, -me)).Split(me/2, 0)), me|1, me&^1)
	if host := mpi.Must(world.SplitShared(-me)); t.Hosts == 1 {
		expect(host, 3, 2, 1, 0)
	} else {
		expect(host, me|1, me&^1)
	}
	some := mpi.Must(world.Split([]int{5, mpi.Undefined, mpi.Undefined, 5}[me], -me))
	created := mpi.Must(world.Create(mpi.Must(world.Group().Incl(3, 0))))
	for _, c := range []*mpi.Comm{some, created} {
		if me%3 == 0 {
			expect(c, 3, 0)
		} else {
			assert.Nil(t, c)
		}
	}
	expect(mpi.Must(world.Create(mpi.Must(world.Group().Incl(me|1, me&^1)))), me|1, me&^1)
	assert.Nil(t, mpi.Must(world.Create(mpi.Group{})))
}

func failsToDeriveTogether(t *ranktest.T, world *mpi.Comm) {
	me := world.Rank()
	err := second(world.Split(2-me, 0))
	assert.ErrorIs(t, err, mpi.ErrArg)
	assert.ErrorContains(t, err, "the color is -1")
	assert.ErrorIs(t, second(world.Create(mpi.Must(world.Group().Incl(me, (me+1)%4)))), mpi.ErrGroup)
	half := mpi.Must(world.Split(me/2, 0))
	assert.ErrorIs(t, second(half.Create([]mpi.Group{half.Group(), world.Group()}[me%2])), mpi.ErrGroup)
	require.NoError(t, half.Barrier())
}

// createsGroups has rank 1 stay out, and the others make several communicators at once, in any order.
func createsGroups(t *ranktest.T, world *mpi.Comm) {
	me := world.Rank()
	assert.Nil(t, mpi.Must(world.CreateGroup(mpi.Group{}, 0)))
	if me == 1 {
		assert.Nil(t, mpi.Must(world.CreateGroup(mpi.Must(world.Group().Incl(3, 0)), 0)))
		return
	}
	stranger := mpi.Must(world.Irecv(mpi.Buffer{}, mpi.AnySource, mpi.AnyTag))
	var calls sync.WaitGroup
	for tag, members := range [][]int{{3, 0, 2}, {3, 0, 2}, {0, 2, 3}, {2, 0}, {me}} {
		calls.Go(func() {
			c, err := world.CreateGroup(mpi.Must(world.Group().Incl(members...)), tag)
			if assert.NoError(t, err); !slices.Contains(members, me) {
				assert.Nil(t, c)
				return
			}
			assert.Equal(t, members, mpi.Must(mpi.AllgatherValue(c, me)))
			assert.Equal(t, tag*len(members), mpi.Must(mpi.AllreduceValue(c, tag, mpi.Sum)))
			assert.NoError(t, errors.Join(c.Barrier(), c.Free()))
		})
	}
	calls.Wait()
	assert.False(t, mpi.Must(stranger.Test()), "the tags never meet those of messages")
	require.NoError(t, errors.Join(world.Send(mpi.Buffer{}, me, 0), stranger.Wait()))
}

func failsToCreateGroupsTogether(t *ranktest.T, world *mpi.Comm) {
	assert.ErrorIs(t, second(world.CreateGroup(world.Group(), -1)), mpi.ErrTag)
	assert.ErrorIs(t, second(world.Self().CreateGroup(world.Group(), 0)), mpi.ErrGroup)
	for culprit := range world.Size() {
		tag := 7
		if world.Rank() == culprit {
			tag = mpi.AnyTag
		}
		ranktest.Refused(t, second(world.CreateGroup(world.Group(), tag)), mpi.ErrTag, "the tag is -2")
		assert.NoError(t, mpi.Must(world.CreateGroup(world.Group(), 7)).Free())
	}
}

func refusesNilAndFreed(t *ranktest.T, world *mpi.Comm) {
	freed := mpi.Must(world.Dup())
	require.NoError(t, freed.Free())
	var b mpi.Buffer
	for _, c := range []*mpi.Comm{nil, freed, new(mpi.Comm)} {
		_, _, probeErr := c.Iprobe(0, 0)
		for i, err := range []error{
			c.Free(), c.Barrier(), second(c.Ibarrier()), c.Bcast(b, 0), c.Reduce(b, b, mpi.Sum, 0), c.Allreduce(b, b, mpi.Sum),
			c.ReduceScatterBlock(b, b, mpi.Sum), c.Scan(b, b, mpi.Sum), c.Exscan(b, b, mpi.Sum), c.Gather(b, b, 0), c.Scatter(b, b, 0),
			c.Gatherv(b, b, nil, nil, 0), c.Scatterv(b, nil, nil, b, 0), c.Allgather(b, b), c.Allgatherv(b, b, nil, nil), c.Alltoall(b, b),
			c.Alltoallv(b, nil, nil, b, nil, nil), second(mpi.BcastValue(c, 1, 0)), second(mpi.AllgatherValue(c, 1)),
			second(mpi.AllreduceValue(c, 1, mpi.Sum)), second(c.Dup()), second(c.Split(0, 0)), second(c.SplitShared(0)),
			second(c.Create(mpi.Group{})), c.Send(b, 0, 0), second(c.Recv(b, 0, 0)), second(c.Isend(b, 0, 0)), second(c.Irecv(b, 0, 0)),
			second(c.Sendrecv(b, 0, 0, b, 0, 0)), second(c.Probe(0, 0)), probeErr, second(mpi.AllocMem[int](c, 1)),
			second(c.Ibcast(b, 0)), second(c.Iallreduce(b, b, mpi.Sum)), second(c.CreateGroup(mpi.Group{}, 0)),
			mpi.SendValue(c, 1, 0, 0), third(mpi.RecvValue[int](c, 0, 0)), second(mpi.GatherValue(c, 1, 0)),
			second(mpi.ScatterValue(c, []int{1}, 0)), second(mpi.AlltoallValue(c, []int{1})),
			mpi.FreeMem[int](c, nil), second(win.Allocate(8, 1, nil, c)),
		} {
			assert.ErrorIs(t, err, mpi.ErrComm, "case %d", i)
		}
	}
	assert.ErrorIs(t, world.Free(), mpi.ErrComm)
	assert.ErrorIs(t, world.Self().Free(), mpi.ErrComm)
}

func callsHandlers(t *ranktest.T, world *mpi.Comm) {
	var seen []mpi.Class
	parent := mpi.Must(world.Dup())
	parent.SetErrhandler(func(err error) error {
		class, _ := errors.AsType[mpi.Class](err)
		seen = append(seen, class)
		return nil
	})
	child := mpi.Must(parent.Split(world.Rank(), 0))
	parent.SetErrhandler(mpi.ErrorsReturn)
	assert.ErrorIs(t, parent.Send(mpi.Buffer{}, 0, -1), mpi.ErrTag)

	assert.NoError(t, child.Bcast(mpi.Buffer{}, 1))
	assert.NoError(t, second(mpi.AllgatherValue(child, func() {})))
	r := mpi.Must(child.Irecv(mpi.Buffer{}, 0, 0))
	require.NoError(t, child.Send(mpi.Val(new(1)), 0, 0))
	assert.NoError(t, r.Wait())
	assert.Equal(t, []mpi.Class{mpi.ErrRoot, mpi.ErrType, mpi.ErrTruncate}, seen)
}

func allocatesMemory(t *ranktest.T, c *mpi.Comm) {
	for range 2 { // the second time it is memory that has been used
		mem := mpi.Must(mpi.AllocMem[int64](c, 100))
		requireSame(t, make([]int64, 100), mem)
		assert.Zero(t, mpi.Address(mpi.Buf(mem))%64)
		copy(mem, itemsOf(0, 100))
		assert.ErrorIs(t, mpi.FreeMem(c, mem[1:]), mpi.ErrBase)
		require.NoError(t, mpi.FreeMem(c, mem))
		assert.ErrorIs(t, mpi.FreeMem(c, mem), mpi.ErrBase)
	}
	assert.NoError(t, mpi.FreeMem(c, mpi.Must(mpi.AllocMem[int](c, 0))))
	assert.ErrorIs(t, mpi.FreeMem(c, make([]int, 1)), mpi.ErrBase)
	assert.ErrorIs(t, second(mpi.AllocMem[int](c, -1)), mpi.ErrSize)
	assert.ErrorIs(t, second(mpi.AllocMem[int](c, 1<<50)), mpi.ErrNoMem)
	assert.ErrorIs(t, second(mpi.AllocMem[*int](c, 1)), mpi.ErrType)
}

func carriesWindows(t *ranktest.T, world *mpi.Comm) {
	me := world.Rank()
	subset := mpi.Must(world.Create(mpi.Must(world.Group().Incl(3, 0, 2))))
	for _, c := range []*mpi.Comm{world.Self(), mpi.Must(world.Split(0, -me)), mpi.Must(world.SplitShared(0)), subset} {
		if c == nil {
			continue
		}
		n, members := c.Size(), mpi.Must(mpi.AllgatherValue(c, me))
		left, right := (c.Rank()+n-1)%n, (c.Rank()+1)%n
		ordinary := make([]int, 1)
		created := mpi.Must(win.Create(mpi.Buf(ordinary), 8, nil, c))
		allocated := mpi.Must(win.Allocate(8, 8, nil, c))
		if c != world.Self() {
			require.NoError(t, c.Free())
		}
		for _, w := range []*win.Win{created, allocated} {
			require.NoError(t, errors.Join(w.Fence(), w.Put(mpi.Val(new(me+1)), right, 0), w.Fence()))
			assert.Equal(t, members[left]+1, mpi.View[int](w.Memory())[0])
			require.NoError(t, w.Lock(right, epoch.Exclusive))
			assert.Equal(t, me+1, mpi.Must(win.Load[int](w, right, 0)))
			require.NoError(t, errors.Join(w.Unlock(right), w.Free()))
		}
	}
}
