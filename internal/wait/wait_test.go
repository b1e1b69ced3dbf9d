package wait_test

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/wait"
	"github.com/oriel-rma/oriel/internal/wait/waittest"
)

// A wait for this, with no peer, never looks again by itself: only a wake-up ends its sleep.
var forWakeUp = wait.Reason{Text: "a wake-up"}

// rank is a waiter whose traffic is a count of operations.
type rank struct {
	waittest.Silence
	*wait.Waiter
	job waittest.Job

	polls, arms, readerWakes atomic.Int64
	arrived, served          atomic.Int64
	departed                 atomic.Bool
	afterPoll                atomic.Pointer[func()] // runs once, when a poll has found nothing
}

func (r *rank) Poll(bool) wait.Activity {
	r.polls.Add(1)
	if n := r.arrived.Swap(0); n > 0 {
		r.served.Add(n)
		return wait.Moved
	}
	if hook := r.afterPoll.Swap(nil); hook != nil {
		(*hook)()
	}
	return 0
}

func (r *rank) Unread() bool      { return r.arrived.Load() > 0 }
func (r *rank) WakeReaders(bool)  { r.readerWakes.Add(1) }
func (r *rank) Arm()              { r.arms.Add(1) }
func (r *rank) Departed(int) bool { return r.departed.Load() }

// newRank returns once the progress goroutine is idle.
func newRank(t *testing.T, shared, sleepy bool) *rank {
	r := &rank{}
	r.Waiter = waittest.Start(t, wait.Config{Door: wait.NewDoor(new(wait.Doorbell), shared), Job: &r.job, Sleepy: sleepy}, r)
	waittest.Settle(t, &r.polls)
	return r
}

// sleepUntil starts a wait, and returns when that has looked for the last time before it sleeps.
func (r *rank) sleepUntil(t *testing.T, done func() bool) <-chan error {
	arms := r.arms.Load()
	result := waittest.Go(func() error { return r.Until(forWakeUp, nil, done) })
	waittest.Eventually(t, "the wait to arm its transport", func() bool { return r.arms.Load() > arms })
	return result
}

func (r *rank) awaitServed(t *testing.T, n int64) {
	t.Helper()
	waittest.Eventually(t, "an operation to be served", func() bool { return r.served.Load() == n })
}

// onEachBell runs test with a bell that parks in Go and, where there is one, a futex.
func onEachBell(t *testing.T, test func(t *testing.T, shared bool)) {
	t.Parallel()
	t.Run("private", func(t *testing.T) { test(t, false) })
	if runtime.GOOS == "linux" {
		t.Run("shared", func(t *testing.T) { test(t, true) })
	}
}

func TestWakeWaitersWakesEverySleeper(t *testing.T) {
	onEachBell(t, func(t *testing.T, shared bool) {
		r := newRank(t, shared, true)
		var open atomic.Bool
		var sleepers []<-chan error
		for range 20 {
			sleepers = append(sleepers, r.sleepUntil(t, open.Load))
		}
		waittest.Settle(t, &r.polls) // so nothing but the wake-up can end them
		open.Store(true)
		r.Door.WakeWaiters()
		for _, sleeper := range sleepers {
			require.NoError(t, waittest.Receive(t, "a sleeper to wake", sleeper))
		}
	})
}

func TestWakeUpJustBeforeTheSleepIsNotLost(t *testing.T) {
	onEachBell(t, func(t *testing.T, shared bool) {
		r := newRank(t, shared, true)
		for last := 1; last <= 2; last++ { // the look before the wait listens, and the one after
			looks := 0
			result := waittest.Go(func() error {
				return r.Until(forWakeUp, nil, func() bool {
					if looks++; looks == last {
						r.Door.WakeWaiters()
					}
					return looks > last
				})
			})
			require.NoError(t, waittest.Receive(t, "the wait to look again", result))
		}
	})
}

func TestTurnsAreNeverLost(t *testing.T) {
	onEachBell(t, func(t *testing.T, shared bool) {
		const players, turns = 4, 2000
		ranks := []*rank{newRank(t, shared, true), newRank(t, shared, true)}
		var turn atomic.Int64
		var playing sync.WaitGroup
		for player := range int64(players) {
			playing.Go(func() {
				for mine := player; mine < turns; mine += players {
					assert.NoError(t, ranks[mine%2].Until(forWakeUp, nil, func() bool { return turn.Load() == mine }))
					ranks[turn.Add(1)%2].Door.WakeWaiters()
				}
			})
		}
		waittest.Finish(t, "all turns to be taken", playing.Wait)
	})
}

func TestIdleProgressGoroutineServesWhenCalled(t *testing.T) {
	onEachBell(t, func(t *testing.T, shared bool) {
		r := newRank(t, shared, false)
		for i, call := range []func(){r.Door.WakeIdleProgress, r.Door.WakePoller, r.Door.WakeProgress, r.TransportReady} {
			r.arrived.Add(1)
			call()
			r.awaitServed(t, int64(i+1))
			waittest.Settle(t, &r.polls)
		}
	})
}

func TestWakeUpJustAfterTheProgressGoroutinesPollIsNotLost(t *testing.T) {
	onEachBell(t, func(t *testing.T, shared bool) {
		r := newRank(t, shared, false)
		r.afterPoll.Store(new(func() { r.arrived.Add(1); r.Door.WakeIdleProgress() }))
		r.Door.WakeProgress()
		r.awaitServed(t, 1)
	})
}

func TestServingWakesTheProgram(t *testing.T) {
	onEachBell(t, func(t *testing.T, shared bool) {
		r := newRank(t, shared, true)
		sleeper := r.sleepUntil(t, func() bool { return r.served.Load() == 1 })
		r.arrived.Add(1)
		r.Door.WakeIdleProgress()
		require.NoError(t, waittest.Receive(t, "the wait for what the progress goroutine served", sleeper))
	})
}

func TestSleepersWakeTheirReadersAndArm(t *testing.T) {
	t.Parallel()
	r := newRank(t, false, true)
	assert.Positive(t, r.readerWakes.Load(), "by the progress goroutine")
	assert.Positive(t, r.arms.Load(), "by the progress goroutine")
	readerWakes := r.readerWakes.Load()
	var open atomic.Bool
	sleeper := r.sleepUntil(t, open.Load)
	assert.Greater(t, r.readerWakes.Load(), readerWakes)
	open.Store(true)
	r.Door.WakeWaiters()
	require.NoError(t, waittest.Receive(t, "the sleeper", sleeper))
}

// A peer leaves its wake-up out while a wait yields, so a wait that ends just then has to pass the operation on.
func TestEndingWaitHandsOverToTheProgressGoroutine(t *testing.T) {
	t.Parallel()
	r := &rank{}
	r.Waiter = waittest.Start(t, wait.Config{Crowded: true}, r) // it yields at once
	waittest.Settle(t, &r.polls)
	polls := r.polls.Load()
	require.NoError(t, r.Until(forWakeUp, nil, func() bool {
		if r.polls.Load() == polls {
			return false
		}
		r.arrived.Add(1)
		r.Door.WakePoller()
		return true
	}))
	r.awaitServed(t, 1)
}

func TestWakeWatchersWakesOnlyWhileMemoryIsWatched(t *testing.T) {
	t.Parallel()
	r := newRank(t, false, true)
	var open, written atomic.Bool
	sleeper := r.sleepUntil(t, open.Load)
	waittest.Settle(t, &r.polls)
	polls := r.polls.Load()
	r.Door.WakeWatchers()
	waittest.Settle(t, &r.polls)
	assert.Equal(t, polls, r.polls.Load(), "nobody watches memory")

	// The watcher looks again by itself, so it is the other sleeper that shows the wake-up.
	arms := r.arms.Load()
	watcher := waittest.Go(func() error { return r.Until(wait.Reason{Mode: wait.OnMemory}, nil, written.Load) })
	waittest.Eventually(t, "the watcher to sleep", func() bool { return r.arms.Load() > arms })
	assert.EqualValues(t, 1, r.HostWatchers.Load())
	open.Store(true)
	r.Door.WakeWatchers()
	require.NoError(t, waittest.Receive(t, "the wake-up", sleeper))

	written.Store(true)
	require.NoError(t, waittest.Receive(t, "a plain store to be noticed", watcher))
	assert.Zero(t, r.HostWatchers.Load())
}

func TestFailureEndsEveryKindOfWait(t *testing.T) {
	t.Parallel()
	r := newRank(t, false, false)
	never, failure := func() bool { return false }, errors.New("a rank died")
	waits := []<-chan error{r.sleepUntil(t, never), waittest.Go(func() error { return r.SpinWithoutPolling(never) })}
	r.job.Fail(failure)
	r.Door.WakeWaiters()
	for _, step := range []func() error{r.Polled, r.Step} {
		waits = append(waits, waittest.Go(func() (err error) {
			for err == nil {
				err = step()
			}
			return err
		}))
	}
	for _, result := range waits {
		require.ErrorIs(t, waittest.Receive(t, "a wait to fail", result), failure)
	}
	assert.NoError(t, r.Until(forWakeUp, nil, func() bool { return true }), "what is over is no failure")
}

func TestWaitExplainsItselfAndNoticesThatItsPeerHasLeft(t *testing.T) {
	t.Parallel()
	r := newRank(t, false, true)
	result := waittest.Go(func() error {
		return r.Until(wait.Reason{Text: "a Post", Mode: wait.NeedsProgram}, func() int { return 7 }, func() bool { return false })
	})
	waittest.Eventually(t, "the wait to sleep", func() bool { return r.arms.Load() > 0 && len(r.Blocked()) == 1 })
	waittest.Settle(t, &r.polls)
	assert.Regexp(t, `wait_test.go:\d+: waits for a Post, from rank 7$`, r.Blocked()[0])
	r.departed.Store(true)
	err := waittest.Receive(t, "the wait to give up", result)
	require.ErrorIs(t, err, errs.ProcFailed)
	assert.ErrorContains(t, err, "rank 7")
	assert.Empty(t, r.Blocked())
}

func TestWakeAllWakesTheProgramAndTheProgressGoroutine(t *testing.T) {
	onEachBell(t, func(t *testing.T, shared bool) {
		r := newRank(t, shared, true)
		r.arrived.Add(1)
		r.Door.WakeAll()
		r.awaitServed(t, 1)
		waittest.Settle(t, &r.polls)

		var open atomic.Bool
		sleeper := r.sleepUntil(t, open.Load)
		open.Store(true)
		r.Door.WakeAll()
		require.NoError(t, waittest.Receive(t, "the sleeper", sleeper))
	})
}

func TestProgressGoroutineReportsAPanicAndGoesOn(t *testing.T) {
	t.Parallel()
	r, caught := newRank(t, false, true), make(chan error, 2)
	r.OnPanic(func(err error) { caught <- err })
	for i, poll := range []func(){r.Door.WakeProgress, r.TransportReady} {
		r.afterPoll.Store(new(func() { panic("a bug") }))
		poll()
		assert.Regexp(t, `(?s)^panic: a bug\n.*wait_test.go`, waittest.Receive(t, "the panic", caught))
		r.arrived.Add(1)
		r.Door.WakeProgress()
		r.awaitServed(t, int64(i+1))
		waittest.Settle(t, &r.polls)
	}
}
