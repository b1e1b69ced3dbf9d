package req_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
	"github.com/oriel-rma/oriel/win"
)

func TestNullRequestsNeedNoContextAndCannotBeCancelled(t *testing.T) {
	for _, r := range []*req.Request{nil, {}} {
		assert.NoError(t, r.WaitContext(ended()))
		assert.False(t, r.Cancel())
	}
	assert.ErrorIs(t, new(req.Request).WaitContext(nil), mpi.ErrArg) //nolint:staticcheck // the mistake under test
}

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func aWaitThatIsGivenUpCanBeResumed(t *ranktest.T, s sender) {
	s.world.SetErrhandler(mpi.ErrorsAreFatal) // giving up is no fault
	defer s.world.SetErrhandler(mpi.ErrorsReturn)
	rs, values := s.receives(1)
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Millisecond)
	defer cancel()
	assert.Equal(t, context.DeadlineExceeded, rs[0].WaitContext(ctx))
	assert.Equal(t, context.Canceled, rs[0].WaitContext(ended()))
	assert.True(t, rs[0].Active())
	s.send(0)
	require.NoError(t, rs[0].WaitContext(context.Background()))
	assert.Equal(t, []int{100}, values)
	assert.Equal(t, req.Status{Source: 1, Bytes: 8}, rs[0].Status())
	assertNoneActive(t, rs)
}

func cancelWithdrawsOnlyAnUnmatchedReceive(t *ranktest.T, s sender) {
	rs, values := s.receives(2)
	stale, done := rs[0], rs[0].Done()
	assert.True(t, rs[0].Cancel())
	assert.False(t, rs[0].Active())
	assert.False(t, rs[0].Cancel())
	<-done

	var value int
	next := mpi.Must(s.world.Irecv(mpi.Val(&value), 1, 0)) // it has the record that the first had
	assert.False(t, stale.Cancel())
	s.send(0, 1)
	<-rs[1].Done()
	assert.False(t, rs[1].Cancel(), "it is matched")
	require.NoError(t, rs[1].WaitContext(ended()), "what is complete succeeds")
	require.NoError(t, next.Wait())
	assert.Equal(t, []int{0, 101, 100}, append(values, value))

	large := make([]byte, 1<<20)
	send := mpi.Must(s.world.Isend(mpi.Buf(large), 0, 0))
	assert.False(t, send.Cancel())
	assert.Equal(t, context.Canceled, send.WaitContext(ended()))
	receive := mpi.Must(s.world.Irecv(mpi.Buf(make([]byte, len(large))), 0, 0))
	require.NoError(t, req.Waitall([]req.Request{send, receive}))
}

func otherRequestsTakeAContext(t *ranktest.T, world *mpi.Comm) {
	w, got := mpi.Must(win.Create(mpi.Buf([]int{7}), 8, nil, world)), 0
	require.NoError(t, w.LockAll())
	get := mpi.Must(w.Rget(mpi.Val(&got), 1-world.Rank(), 0))
	assert.False(t, get.Cancel())
	require.NoError(t, get.WaitContext(context.Background()))
	assert.Equal(t, 7, got)
	ranktest.OK(t, w.UnlockAll(), w.Free())

	if world.Rank() == 1 {
		mpi.Must(world.Recv(mpi.Buffer{}, 0, 0))
	}
	barrier := mpi.Must(world.Ibarrier())
	if world.Rank() == 0 {
		assert.Equal(t, context.Canceled, barrier.WaitContext(ended()))
		assert.False(t, barrier.Cancel())
		require.NoError(t, world.Send(mpi.Buffer{}, 1, 0))
	}
	require.NoError(t, barrier.WaitContext(context.Background()))
}
