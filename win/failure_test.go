package win_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

// In a failed job the call that ends an epoch gives up on its put. The target must then not be told that the epoch is over.
func TestAbandonedEpochIsNoSuccess(t *testing.T) {
	type step func(w *win.Win, other mpi.Group) error
	fence := func(w *win.Win, _ mpi.Group) error { return w.Fence() }
	lock := func(w *win.Win, _ mpi.Group) error { return w.Lock(1, epoch.Exclusive) }
	for name, how := range map[string]struct{ open, close [2]step }{ // for origin and target
		"Fence": {[2]step{fence, fence}, [2]step{fence, fence}},
		"Wait": {
			[2]step{func(w *win.Win, g mpi.Group) error { return w.Start(g) }, func(w *win.Win, g mpi.Group) error { return w.Post(g) }},
			[2]step{func(w *win.Win, _ mpi.Group) error { return w.Complete() }, func(w *win.Win, _ mpi.Group) error { return w.Wait() }},
		},
		"Lock": {
			[2]step{lock, func(*win.Win, mpi.Group) error { return nil }},
			[2]step{func(w *win.Win, _ mpi.Group) error { return w.Unlock(1) }, lock},
		},
	} {
		t.Run(name, func(t *testing.T) {
			ranktest.Each(t, 3, func(t *testing.T, mode ranktest.Mode) {
				n, gaveUp, closed := scaled(1<<22), errors.New("rank 2 gives up"), make(chan struct{})
				result := ranktest.Job(t, mode, 3, func(world *mpi.Comm) error {
					me := world.Rank()
					pair := mpi.Must(world.Split(me/2, me))
					if me == 2 {
						mpi.Must(world.Recv(scalar(0), 0, 0))
						mpi.Must(world.Recv(scalar(0), 1, 0))
						return gaveUp
					}
					mem, other := make([]int64, n), mpi.Must(pair.Group().Incl(1-me))
					mem[n-1] = int64(1 - me)
					w := mpi.Must(win.Create(mpi.Buf(mem), 8, nil, pair))
					assert.NoError(t, errors.Join(how.open[me](w, other), pair.Barrier(), world.Send(scalar(0), 2, 0)))
					_, err := world.Recv(scalar(0), 2, 0)
					assert.ErrorIs(t, err, mpi.ErrProcFailed)
					if me == 0 {
						assert.ErrorIs(t, errors.Join(w.Put(mpi.Buf(mem), 1, 0), how.close[me](w, other)), mpi.ErrProcFailed)
						close(closed)
						return nil
					}
					<-closed
					// On Direct the put was complete at its call, so Unlock had nothing to give up on and has released the lock.
					if err := how.close[me](w, other); err == nil && name == "Lock" && mode.Engine == backend.Auto {
						assert.EqualValues(t, 1, mem[n-1], "the last element of the put")
					} else {
						assert.ErrorIs(t, err, mpi.ErrProcFailed)
					}
					return nil
				})
				assert.ErrorIs(t, result.Err, gaveUp)
			}, ranktest.Only(func(m ranktest.Mode) bool { return !m.Processes })) // in a failed job only a channel can order ranks
		})
	}
}
