package queuelock_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/mpi/comm"
	"github.com/oriel-rma/oriel/internal/mpi/queuelock"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait/waittest"
	"github.com/oriel-rma/oriel/mpi"
)

// counts is of a whole job.
type counts struct{ atomics, messages atomic.Int64 }

// counted is a rank's team and its way to the tail, which are all that the lock can reach.
type counted struct {
	*backend.Team
	*counts
	home backend.Target
}

func (c *counted) Send(lane backend.Lane, data layout.Data, dest, tag int) request.Request {
	c.messages.Add(1)
	return c.Team.Send(lane, data, dest, tag)
}

func (c *counted) Fetch(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64) (kernel.Word, error) {
	defer c.atomics.Add(1)
	return c.home.Fetch(offset, op, k, operand, compare)
}

// The ranks queue in order behind rank 0, which lets go only when all of them wait.
func TestHandoversAreInOrderAndCostTheSameHoweverManyWait(t *testing.T) {
	for _, ranks := range []int64{2, 8, 32} {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			var all counts
			var served atomic.Int64
			require.NoError(t, mpi.Run(int(ranks), func(world *mpi.Comm) error {
				region := mpi.Must((*comm.Comm)(world).Members().Allocate(8, 8, nil))
				c, me := &counted{region.Team(), &all, region.Target(0)}, int64(world.Rank())
				locks, tail := queuelock.New(c), queuelock.Tail{Home: c}
				waittest.Eventually(t, "the rank before", func() bool { return all.atomics.Load() == me })
				assert.NoError(t, locks.Lock(tail))
				waittest.Eventually(t, "the last rank", func() bool { return all.atomics.Load() >= ranks })
				assert.Equal(t, me+1, served.Add(1))
				assert.False(t, locks.Idle())
				held, err := locks.Unlock(tail, func() error { return nil })
				assert.True(t, held && locks.Idle())
				assert.NoError(t, err)
				return region.Free()
			}))
			assert.Equal(t, 2*ranks, all.atomics.Load())
			assert.Equal(t, 2*(ranks-1), all.messages.Load())
		})
	}
}
