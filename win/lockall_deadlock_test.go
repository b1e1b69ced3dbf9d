package win_test

import (
	"errors"
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

var lateOvertaking = flag.Bool("late-overtaking", false, "also wait the 6 s after which a lock overtakes for the third time")

// Rank 0 holds LockAll until it hears from rank 2, and rank 1 waits for an exclusive lock. If rank 2 first
// wants LockAll, everyone sleeps for seconds until it may overtake. If it wants an exclusive lock, they are stuck.
func TestWaitToOvertakeIsNoDeadlock(t *testing.T) {
	t.Parallel()
	cases := map[string]bool{"stuck": true}
	if *lateOvertaking {
		cases["overtakes"] = false
	}
	for name, stuck := range cases {
		for _, engine := range []backend.Engine{backend.Auto, backend.TCP} {
			t.Run(name+"/"+engine.String(), func(t *testing.T) {
				t.Parallel()
				result := ranktest.Job(t, ranktest.Mode{Engine: engine, Hosts: 1}, 3, func(world *mpi.Comm) error {
					w := mpi.Must(win.New[int](1, nil, world))
					if world.Rank() == 0 {
						return errors.Join(w.LockAll(), world.Barrier(), errorOf(world.Recv(mpi.Buffer{}, 2, 0)), w.UnlockAll())
					}
					if err := world.Barrier(); world.Rank() == 1 || stuck {
						return errors.Join(err, w.Lock(1, epoch.Exclusive), w.Unlock(1))
					}
					time.Sleep(1300 * time.Millisecond)
					return errors.Join(w.LockAll(), w.UnlockAll(), world.Send(mpi.Buffer{}, 0, 0))
				})
				if stuck {
					assert.ErrorContains(t, result.Err, "waits for the end of another rank's LockAll")
				} else {
					assert.NoError(t, result.Err)
				}
			})
		}
	}
}
