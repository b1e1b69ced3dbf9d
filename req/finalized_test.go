package req_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
	"github.com/oriel-rma/oriel/win"
)

// Rank 1 sends one message and finalizes. Rank 0 then needs more of it, in every call that completes a request.
func TestRequestsThatNeedAFinalizedRank(t *testing.T) {
	const sent, neverSent, fromSelf = 1, 2, 3
	ranktest.Run(t, 2, func(t *ranktest.T, world *mpi.Comm) {
		w := mpi.Must(win.Allocate(0, 1, nil, world))
		if world.Rank() == 1 {
			require.NoError(t, world.Send(mpi.Val(new(7)), 0, sent))
			return
		}
		receive := func(source, tag int) req.Request { return mpi.Must(world.Irecv(mpi.Val(new(int)), source, tag)) }
		failed := func(err error, call string) {
			assert.ErrorIs(t, err, mpi.ErrProcFailed, call)
			assert.ErrorContains(t, err, "rank 1 of the job has called Finalize", call)
		}
		for name, complete := range map[string]completion{"Waitany": oneAtATime["Waitany"], "Waitsome": req.Waitsome} {
			rs := []req.Request{receive(1, neverSent), receive(0, fromSelf), receive(1, neverSent)}
			// The message comes late enough for the wait to have asked about rank 1 several times.
			time.AfterFunc(400*time.Millisecond, func() { assert.NoError(t, world.Send(mpi.Val(new(int)), 0, fromSelf)) })
			indices, err := complete(rs)
			require.NoError(t, err, name)
			assert.Equal(t, []int{1}, indices, "%s waits for the request that can still complete", name)
			for len(active(rs)) > 0 {
				_, err := complete(rs)
				failed(err, name)
			}
		}
		rs := []req.Request{mpi.Must(world.Isend(mpi.Buf(make([]byte, 1<<20)), 1, 0))}
		for range 1000 { // too many for each to wait until it suspects its peer
			rs = append(rs, receive(1, neverSent))
		}
		assert.False(t, mpi.Must(rs[1].Test()), "a test needs no rank")
		assert.False(t, mpi.Must(req.Testall(rs)))
		assert.Empty(t, mpi.Must(req.Testsome(rs)))
		failed(req.Waitall(rs), "Waitall")
		assertNoneActive(t, rs)

		require.NoError(t, w.Post(mpi.Must(world.Group().Incl(1))))
		done, err := w.Test()
		for !done {
			done, err = w.Test()
		}
		failed(err, "Win.Test, whose epoch could never close")
		require.NoError(t, w.Post(mpi.Must(world.Group().Incl(1))))
		failed(w.Wait(), "the Wait of the next epoch")
		assert.True(t, mpi.Must(req.Testall([]req.Request{receive(1, sent)})), "what it sent before is still received")
	}, ranktest.Deadline(30*time.Second), ranktest.Parallel())
}
