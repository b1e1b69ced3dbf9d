//go:build linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func init() { programs["outlive"] = outlive }

// draining is longer than a rank has after a failure by default.
const draining = 1200 * time.Millisecond

// outlive takes a cause's index, and the grace period unless that comes from outside. Rank 2 fails, and the
// others check what they can still do, drain, and say so. With "stay" as a third argument they never end.
func outlive(args []string) {
	var opts []mpi.Option
	if period, err := time.ParseDuration(args[1]); err == nil {
		opts = append(opts, mpi.Grace(period))
	}
	mpi.Main(func(world *mpi.Comm) error {
		err := survive(world, causes[number(args[0])])
		if world.Rank() == doomed {
			return err
		} else if err == nil && slices.Contains(args, "stay") {
			time.Sleep(deadline)
		}
		time.Sleep(draining)
		fmt.Println("saved:", err)
		return errors.New("a later error")
	}, opts...)
}

const doomed = 2

// survive returns nil on a survivor for which everything is as promised.
func survive(world *mpi.Comm, c cause) error {
	w, mem, err := win.AllocateOf[int](1, nil, world)
	reversed, me := mpi.Must(world.Split(0, -world.Rank())), world.Rank()
	if mem[0] = me; me != doomed {
		err = errors.Join(err, w.Lock(doomed, epoch.Shared))
	}
	ctx := reversed.Context()
	// A survivor may hear of the failure while it is still in this barrier.
	if last := world.Barrier(); me == doomed {
		fmt.Println("failing at", time.Now().UnixNano())
		return errors.Join(err, last, c.strike(world))
	}
	<-ctx.Done()
	errs := []error{err}
	for name, err := range map[string]error{
		"the context": context.Cause(ctx), "Barrier": reversed.Barrier(), "Recv": errorOf(world.Recv(mpi.Buffer{}, mpi.AnySource, 0)),
		"Store": win.Store(w, 100+me, doomed, 0), "FetchOp": errorOf(win.FetchOp(w, 1, doomed, 0, mpi.Sum)),
		"Flush": w.Flush(doomed), "Unlock": w.Unlock(doomed),
	} {
		if first, ok := errors.AsType[*mpi.RankError](err); !ok || first.Rank != doomed || first.Cause == "" || !errors.Is(err, mpi.ErrProcFailed) {
			errs = append(errs, fmt.Errorf("%s gave %w", name, err))
		}
	}
	got := -1
	errs = append(errs, w.Lock(me, epoch.Shared), w.Get(mpi.Val(&got), me, 0), w.FlushLocal(me), w.Flush(me), w.Unlock(me))
	if got != me || mem[0] != me {
		errs = append(errs, fmt.Errorf("its own window holds %d, and a Get read %d", mem[0], got))
	}
	return errors.Join(errs...)
}

func (j *job) drains(c cause) {
	assert.Len(j.t, j.lines("saved: <nil>"), 3, "%s", j)
	assert.Regexp(j.t, fmt.Sprintf("^rank %d (%s|%s)", doomed, c.message, muteMessage), j.message())
}

// The grace period is longer than the test's deadline, so each job has ended because its ranks had.
func TestSurvivorsHaveTheirGracePeriod(t *testing.T) {
	t.Parallel()
	for i, s := range append(placements(false), setup{rendezvous: true}, setup{rendezvous: true, twoHosts: true}) {
		index, option := []int{4, 0}[i%2], "outside"
		switch {
		case s.rendezvous:
			s.env = []string{"ORIEL_GRACE=1h"}
		case i%3 == 0:
			s.env, option = []string{"ORIEL_GRACE=0.01"}, "1h"
		default:
			s.flags = []string{"--grace", "1h"}
		}
		inParallel(t, s.String(), func(t *testing.T) {
			j := s.start(t, 4, "outlive", fmt.Sprint(index), option)
			assert.NotContains(t, j.wait(), 0)
			j.drains(causes[index])
		})
	}
	inParallel(t, "mpich", func(t *testing.T) {
		j := newJob(t)
		j.spawn([]string{programMarker + "=1"}, findLauncher(t, "mpich"), "-n", "4", self, "outlive", "0", "1h")
		assert.Equal(t, []int{1}, j.wait())
		j.drains(causes[0])
	})
}

func TestGracePeriodEnds(t *testing.T) {
	t.Parallel()
	for _, s := range []setup{{}, {rendezvous: true}} {
		inParallel(t, s.String(), func(t *testing.T) {
			j := s.start(t, 4, "outlive", "0", "1s", "stay")
			assert.NotContains(t, j.wait(), 0)
			assert.Less(t, j.sinceFailure(), 2*time.Second+slack)
			assert.Equal(t, "rank 2 failed: the disk is full", j.message())
		})
	}
}

func TestSurvivorsUnderRun(t *testing.T) {
	t.Parallel()
	ranktest.Each(t, 4, func(t *testing.T, mode ranktest.Mode) {
		err := mpi.Run(4, func(world *mpi.Comm) error {
			err := survive(world, causes[0])
			assert.Equal(t, world.Rank() == doomed, err != nil, "%v", err)
			return err
		}, mpi.Engine(mode.Engine), mpi.Grace(time.Hour))
		require.ErrorIs(t, err, errDisk)
		first, _ := errors.AsType[*mpi.RankError](err)
		assert.Equal(t, &mpi.RankError{Rank: doomed, Cause: errDisk.Error()}, first)
	}, ranktest.Only(ranktest.Goroutines))
}

func TestContextEndsAtFinalize(t *testing.T) {
	require.NoError(t, mpi.Run(2, func(world *mpi.Comm) error {
		ctx := world.Self().Context()
		assert.NoError(t, errors.Join(ctx.Err(), mpi.Finalize(world)))
		assert.ErrorContains(t, context.Cause(ctx), "Finalize")
		assert.NotErrorIs(t, context.Cause(ctx), mpi.ErrProcFailed)
		return nil
	}))
	require.ErrorIs(t, context.Cause((*mpi.Comm)(nil).Context()), mpi.ErrComm)
	assert.ErrorIs(t, mpi.Run(1, func(*mpi.Comm) error { return nil }, mpi.Grace(-1)), mpi.ErrArg)
}
