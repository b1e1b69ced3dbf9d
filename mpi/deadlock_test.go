package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/mpi/comm"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
	"github.com/oriel-rma/oriel/win"
)

var errDiskFull = errors.New("the disk is full")

// ending is a job of four ranks, and the patterns that its one message must match. With none it must succeed.
type ending struct {
	body func(world *mpi.Comm) error
	says []string
}

// checkEndings runs the jobs side by side, since they mostly sleep. Each runs in every mode if everywhere names it, and otherwise in some.
// One whose name begins with "checked_" has the checker on.
func checkEndings(t *testing.T, endings map[string]ending, everywhere string) {
	var jobs sync.WaitGroup
	for name, e := range endings {
		for i, mode := range ranktest.Modes() {
			if name != everywhere && (i+len(name))%3 != 0 {
				continue
			}
			run := func() {
				opts := []ranktest.Option{ranktest.Deadline(30 * time.Second)}
				if strings.HasPrefix(name, "checked_") {
					opts = append(opts, ranktest.Checking())
				}
				t.Run(name+"_"+mode.String(), func(t *testing.T) { e.check(t, ranktest.Job(t, mode, 4, e.body, opts...)) })
			}
			if os.Getenv("ORIEL_TEST_RANK_OF") != "" {
				run() // in a rank, a goroutine that waits for the others would be one that can go on
			} else {
				jobs.Go(run)
			}
		}
	}
	jobs.Wait()
}

func (e ending) check(t *testing.T, result ranktest.Result) {
	message := result.Output
	if result.Err != nil {
		message, result.Status = "oriel: "+result.Err.Error(), 1
	}
	failures := min(len(e.says), 1)
	require.Equal(t, failures, result.Status, "%s", message)
	assert.Equal(t, failures, strings.Count("\n"+message, "\noriel: "), "%s", message)
	for _, pattern := range e.says {
		assert.Regexp(t, pattern, message)
	}
}

// leaveEarly has rank 1 leave through its deferred calls while rank 0 is in a barrier, and the others have nothing left to do.
func leaveEarly(leave func() error) func(*mpi.Comm) error {
	return func(world *mpi.Comm) (err error) {
		p := mpi.Must(shmem.Open(world))
		defer p.Close()
		mpi.Must(shmem.Malloc[int64](p, 1))
		first, second := mpi.Must(win.Allocate(8, 1, nil, world)), mpi.Must(win.Allocate(8, 1, nil, world))
		defer first.Free() //nolint:errcheck // as programs write it
		if world.Rank() == 2 {
			return second.Free() // its error must not be the one that is reported
		}
		defer second.Free() //nolint:errcheck // as programs write it
		switch world.Rank() {
		case 0:
			return world.Barrier()
		case 1:
			return leave()
		}
		return nil
	}
}

// freeAlone goes on after a deadlock has ended rank 0's Free. The other ranks still find its memory.
func freeAlone(world *mpi.Comm) error {
	if os.Getenv("ORIEL_CHECK") != "" {
		return nil // the checker may find the cycle first, and then ends the barrier too
	}
	w, mem, err := win.AllocateOf[int64](1<<16, nil, world)
	if mem[0] = 7; err == nil && world.Rank() == 0 {
		if err = w.Free(); errors.Is(err, mpi.ErrOther) && strings.Contains(err.Error(), "rank 3: blocked in mpi.Barrier") {
			return world.Barrier()
		}
		return fmt.Errorf("its Free gave %w", err)
	}
	if err := errors.Join(err, world.Barrier(), w.Lock(0, epoch.Shared)); err != nil {
		return err
	}
	if value, err := win.Load[int64](w, 0, 0); value != 7 {
		return fmt.Errorf("the window holds %d: %w", value, err)
	}
	return w.Unlock(0)
}

func fourWaysToWait(world *mpi.Comm) error {
	p, w := mpi.Must(shmem.Open(world)), mpi.Must(win.Allocate(8, 1, nil, world))
	words := mpi.Must(shmem.Malloc[int64](p, 8))
	if world.Rank() == 0 {
		_ = w.Lock(3, epoch.Exclusive)
	}
	switch _ = world.Barrier(); world.Rank() {
	case 0:
		_, err := world.Recv(mpi.Buffer{}, 1, 0)
		return err
	case 1:
		return w.Lock(3, epoch.Shared)
	case 2:
		for i := range words[1:] {
			go shmem.Wait(p, &words[1+i], 0) //nolint:errcheck // the rank's own wait meets the same error
		}
		return shmem.Wait(p, &words[0], 0)
	}
	return nil
}

// lateMessage has every rank wait in Oriel for longer than it takes to find a deadlock, until send is called on rank 3.
func lateMessage(later func(world *mpi.Comm, send func())) func(*mpi.Comm) error {
	return func(world *mpi.Comm) error {
		if world.Rank() != 3 {
			return world.Barrier()
		}
		r := mpi.Must(world.Irecv(mpi.Buffer{}, 3, 0))
		later(world, func() { _ = world.Send(mpi.Buffer{}, 3, 0) })
		return errors.Join(r.Wait(), world.Barrier())
	}
}

const longerThanTheSearch = 2200 * time.Millisecond

func TestErrorsAreNeverHidden(t *testing.T) {
	t.Parallel()
	checkEndings(t, map[string]ending{
		"a_deferred_Free":  {leaveEarly(func() error { return errDiskFull }), []string{`^oriel: rank 1 failed: the disk is full\n?$`}},
		"checked_deadlock": {fourWaysToWait, []string{`^oriel: rank 0 failed: deadlock: every goroutine of every rank waits`}},
		"a_panic":          {leaveEarly(func() error { panic("out of ideas") }), []string{`^oriel: rank 1 failed: panic: out of ideas\n`}},
		"no_error":         {leaveEarly(func() error { return nil }), []string{`rank 0: blocked in mpi.Barrier`, `rank 1: blocked in win.Free`}},
		"deadlock": {fourWaysToWait, []string{
			`^oriel: rank 0 failed: deadlock: every goroutine of every rank waits`,
			`rank 0: blocked in mpi.Recv at \S*deadlock_test.go:\d+: waits for a message, from rank 1\n`,
			`rank 1: blocked in win.Lock at .* rank 3\n`, `rank 2: blocked in shmembridge.Wait at`, `rank 3: blocked in mpi.Finalize`,
		}},
		"a_Free_that_fails": {body: freeAlone},
		"Oriel_panics": {func(world *mpi.Comm) error {
			if world.Rank() == 2 {
				(*comm.Comm)(world).Rank().Runtime.Waiter().Postpone(func(func() error) { panic("a bug") })
			}
			return nil
		}, []string{`^oriel: rank 2 failed: in a goroutine of Oriel's own: panic: a bug\n`, `deadlock_test.go`}},
	}, "a_deferred_Free")
}

func TestNoDeadlockWhileAnyGoroutineCanGoOn(t *testing.T) {
	t.Parallel()
	checkEndings(t, map[string]ending{
		"an_orphan_sleeps": {body: lateMessage(func(_ *mpi.Comm, send func()) {
			go func() { go func() { time.Sleep(longerThanTheSearch); send() }() }()
		})},
		"one_waits_on_a_channel": {body: lateMessage(func(_ *mpi.Comm, send func()) {
			go func() { <-time.After(longerThanTheSearch); send() }()
		})},
		"a_wait_has_a_deadline": {body: lateMessage(func(world *mpi.Comm, send func()) {
			ctx, cancel := context.WithTimeout(context.Background(), longerThanTheSearch)
			defer cancel()
			r := mpi.Must(world.Irecv(mpi.Buffer{}, 0, 0))
			_ = r.WaitContext(ctx)
			send()
		})},
		"labels_are_replaced": {body: lateMessage(func(_ *mpi.Comm, send func()) {
			pprof.Do(context.Background(), pprof.Labels("phase", "last"), func(context.Context) {
				go func() { time.Sleep(longerThanTheSearch); send() }()
			})
		})},
	}, "")
}

// Rank 0 recovers from a panic, and only then lets the others come to their own Free and Close.
func TestFreeAndCloseFinishAfterAPanic(t *testing.T) {
	ranktest.Run(t, 3, func(t *ranktest.T, world *mpi.Comm) {
		p := mpi.Must(shmem.Open(world))
		words := mpi.Must(shmem.Malloc[int64](p, 1))
		w, mem, err := win.AllocateOf[int64](1, nil, world)
		over := mpi.Must(win.Create(mpi.Buf(words), 8, nil, world))
		ranktest.OK(t, err)
		mem[0], words[0] = 7, 8
		if world.Rank() == 0 {
			assert.PanicsWithValue(t, "out of ideas", func() {
				defer func() { assert.NoError(t, errors.Join(over.Free(), w.Free(), p.Close())) }()
				panic("out of ideas")
			})
			assert.ErrorIs(t, w.Sync(), mpi.ErrWin)
		}
		ranktest.OK(t, world.Barrier())
		if world.Rank() == 0 {
			return
		}
		for want, w := range map[int64]*win.Win{7: w, 8: over} {
			ranktest.OK(t, w.Lock(0, epoch.Shared))
			assert.Equal(t, want, mpi.Must(win.Load[int64](w, 0, 0)), "the memory is still there")
			ranktest.OK(t, w.Unlock(0))
		}
		ranktest.OK(t, w.Free(), over.Free(), p.Close())
	}, ranktest.Deadline(30*time.Second))
}
