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
		for _, completions := range []map[string]completion{oneAtATime, allThatAreReady} {
			for name, complete := range completions {
				rs := []req.Request{receive(0, fromSelf), receive(1, neverSent), receive(1, neverSent)}
				for len(active(rs)) > 1 {
					indices, err := complete(rs)
					failed(err, name)
					require.NotContains(t, indices, 0, name)
				}
				require.NoError(t, world.Send(mpi.Val(new(int)), 0, fromSelf))
				assert.Equal(t, []int{0}, mpi.Must(complete(rs)), "the request that can still complete does")
			}
		}
		for name, completeAll := range map[string]func([]req.Request) error{"Waitall": req.Waitall, "Testall": testallUntilDone} {
			rs := []req.Request{mpi.Must(world.Isend(mpi.Buf(make([]byte, 1<<20)), 1, 0))}
			for range 1000 { // too many for each to wait until it suspects its peer
				rs = append(rs, receive(1, neverSent))
			}
			failed(completeAll(rs), name)
			assertNoneActive(t, rs)
		}
		lone := receive(1, neverSent)
		require.NoError(t, w.Post(mpi.Must(world.Group().Incl(1))))
		for name, test := range map[string]func() (bool, error){"Test": lone.Test, "Win.Test": w.Test} {
			for done, err := false, error(nil); !done; {
				if done, err = test(); done {
					failed(err, name)
				}
			}
		}
		assert.True(t, mpi.Must(req.Testall([]req.Request{receive(1, sent)})), "what it sent before is still received")
	}, ranktest.Deadline(30*time.Second))
}
