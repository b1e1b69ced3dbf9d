package wait_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/wait"
	"github.com/oriel-rma/oriel/internal/wait/waittest"
)

// crowd is many waits of one rank, each for a word of its own to reach 2.
type crowd struct {
	words   []atomic.Uint64
	results []<-chan error
	looks   atomic.Int64 // a wait looks once each time that it wakes
}

// newCrowd returns once all the waits are dormant.
func newCrowd(ctx context.Context, t *testing.T, r *rank, size int, mode wait.Mode) *crowd {
	c := &crowd{words: make([]atomic.Uint64, size)}
	for i := range c.words {
		c.results = append(c.results, waittest.Go(func() error {
			return r.UntilContext(ctx, wait.Reason{Mode: mode}.On(&c.words[i]), nil, func() bool {
				c.looks.Add(1)
				return c.words[i].Load() >= 2
			})
		}))
	}
	waittest.Eventually(t, "the waits to be dormant", func() bool { r.Door.WakeWaiters(); return r.Dormant() == size })
	return c
}

func TestEventsWakeOnlyTheWaitsThatTheyConcern(t *testing.T) {
	onEachBell(t, func(t *testing.T, shared bool) {
		for _, mode := range []wait.Mode{0, wait.OnMemory} {
			const size, turns = 1000, 2000
			ranks := []*rank{newRank(t, shared, true), newRank(t, shared, true)}
			c := newCrowd(t.Context(), t, ranks[0], size, mode)
			before := c.looks.Load()
			var turn atomic.Uint64
			play := func(first uint64) (err error) {
				for mine := first; mine < turns && err == nil; mine += 2 {
					err = ranks[first].Until(forWakeUp.On(&turn), nil, func() bool { return turn.Load() == mine })
					turn.Add(1)
					ranks[1-first].arrived.Add(1)
					ranks[1-first].Door.WakeWaiters()
				}
				return err
			}
			ping, pong := waittest.Go(func() error { return play(0) }), waittest.Go(func() error { return play(1) })
			require.NoError(t, errors.Join(waittest.Receive(t, "the pings", ping), waittest.Receive(t, "the pongs", pong)))
			// A wait that has just become dormant has yet to take its last look.
			assert.LessOrEqual(t, c.looks.Load()-before, int64(size), "wake-ups of the crowd in %d turns", turns)

			waittest.Settle(t, &c.looks)
			before = c.looks.Load()
			c.words[0].Store(1) // short of its goal
			ranks[0].Door.WakeWaiters()
			waittest.Eventually(t, "a wait to look", func() bool { return c.looks.Load() > before })
			for i := range 10 {
				c.words[i].Store(2)
				ranks[0].Door.WakeWaiters()
				require.NoError(t, waittest.Receive(t, "a dormant wait", c.results[i]))
			}
			assert.Less(t, c.looks.Load()-before, int64(size), "wake-ups for 11 events")
		}
	})
}

// The waits are served in turn, so each is young when its word changes.
func TestASignalWakesOnlyItsOwnWait(t *testing.T) {
	onEachBell(t, func(t *testing.T, shared bool) {
		const size, rounds = 64, 10
		r, words, answers := newRank(t, shared, true), make([]atomic.Uint64, size), make(chan error)
		var looks atomic.Int64
		for i := range words {
			go func() {
				for round := range uint64(rounds) {
					answers <- r.Until(forWakeUp.On(&words[i]), nil, func() bool { looks.Add(1); return words[i].Load() > round })
				}
			}()
		}
		for signal := range size * rounds {
			words[signal%size].Add(1)
			r.Door.WakeWaiters()
			require.NoError(t, waittest.Receive(t, "an answer", answers))
		}
		// A wait looks twice on its way to sleep and once when woken. The listener and its successor add theirs.
		assert.Less(t, looks.Load(), int64(8*size*rounds))
		assert.Zero(t, r.Young()+r.Dormant())
	})
}

// The signals come in no order, so they end listeners as well as followers. In the last round no wait comes back.
func TestACrowdThatYieldsMissesNoSignalAndGoesIdle(t *testing.T) {
	onEachBell(t, func(t *testing.T, shared bool) {
		const rounds = 20
		for _, size := range []int{6, 64} {
			r, words, answers := newRank(t, shared, false), make([]atomic.Uint64, size), make(chan error)
			for i := range words {
				go func() {
					for round := range uint64(rounds) {
						answers <- r.Until(forWakeUp.On(&words[i]), nil, func() bool { return words[i].Load() > round })
					}
				}()
			}
			for round := range rounds {
				if round == rounds/2 {
					waittest.Settle(t, &r.polls)
				}
				for _, i := range rand.Perm(size) {
					words[i].Add(1)
					r.Door.WakeWaiters()
					require.NoError(t, waittest.Receive(t, "an answer", answers))
				}
			}
			assert.Zero(t, r.Young()+r.Dormant())
		}
	})
}

// An armed transport wakes two goroutines for the next packet, which the listener's poll would find anyway.
func TestFollowersLeaveTheTransportToTheListener(t *testing.T) {
	t.Parallel()
	const size = 200
	r, gate := newRank(t, false, true), make(chan struct{})
	var word atomic.Uint64
	var results []<-chan error
	isOver := func() bool { return word.Load() != 0 }
	for range 4 {
		results = append(results, r.sleepUntil(t, isOver))
	}
	looks := 0
	results = append(results, waittest.Go(func() error {
		return r.Until(forWakeUp.On(&word), nil, func() bool {
			if looks++; looks == 2 { // the listener is held here, so it arms nothing and makes nobody dormant
				<-gate
			}
			return isOver()
		})
	}))
	waittest.Eventually(t, "a listener", func() bool { return r.Young()+r.Dormant() == 1 })
	arms, looked := r.arms.Load(), r.Looks()
	for range size {
		results = append(results, waittest.Go(func() error { return r.Until(forWakeUp.On(&word), nil, isOver) }))
	}
	waittest.Eventually(t, "the followers to look", func() bool { return r.Looks() >= looked+size })
	assert.Less(t, r.arms.Load()-arms, int64(size/2))
	word.Store(1)
	close(gate)
	r.Door.WakeWaiters()
	for _, result := range results {
		require.NoError(t, waittest.Receive(t, "a wait", result))
	}
}

func TestSteadyTrafficDoesNotHideADepartureFromTheListener(t *testing.T) {
	t.Parallel()
	r, gate := newRank(t, false, false), make(chan struct{})
	defer close(gate)
	for i := range 4 { // these count as sleepers, but are held so that they take no core from the listener
		waittest.Go(func() error {
			return r.Until(forWakeUp, func() int { <-gate; return wait.Nobody }, func() bool { return r.departed.Load() })
		})
		waittest.Eventually(t, "a wait to sleep", func() bool { return r.Sleep().Waits > i })
	}
	r.departed.Store(true)
	listener := waittest.Go(func() error {
		return r.Until(wait.Reason{Mode: wait.NeedsProgram}.On(new(atomic.Uint64)), func() int { return 7 }, func() bool {
			r.arrived.Add(int64(r.Young())) // there is traffic for as long as this wait listens
			return false
		})
	})
	require.ErrorIs(t, waittest.Receive(t, "the listener to give up", listener), errs.ProcFailed)
}

func TestDormantWaitsSleepUntilTheirPeerLeaves(t *testing.T) {
	t.Parallel()
	const size = 100
	r, results := newRank(t, false, true), make(chan error, size)
	var word atomic.Uint64
	var looks atomic.Int64
	for range size {
		go func() {
			results <- r.Until(wait.Reason{Mode: wait.NeedsProgram}.On(&word), func() int { return 7 }, func() bool { looks.Add(1); return false })
		}()
	}
	waittest.Eventually(t, "the waits to be dormant", func() bool { return r.Dormant() == size })
	waittest.Settle(t, &looks)
	before, polls := looks.Load(), r.polls.Load()
	waittest.Eventually(t, "the progress goroutine to ask about the peer", func() bool { return r.polls.Load() >= polls+3 })
	assert.Less(t, looks.Load()-before, int64(size), "only a wait that had yet to take its last look")
	r.departed.Store(true)
	for range size {
		require.ErrorIs(t, waittest.Receive(t, "a wait to give up", results), errs.ProcFailed)
	}
}

func TestEverythingThatEndsAWaitEndsADormantOne(t *testing.T) {
	failure := errors.New("a rank died")
	for name, end := range map[string]func(*rank, *crowd, context.CancelCauseFunc) error{
		"a plain store": func(_ *rank, c *crowd, _ context.CancelCauseFunc) error {
			for i := range c.words {
				c.words[i].Store(2)
			}
			return nil
		},
		"a failure": func(r *rank, _ *crowd, _ context.CancelCauseFunc) error {
			r.job.Fail(failure)
			r.Door.WakeAll()
			return failure
		},
		"Stop": func(r *rank, _ *crowd, _ context.CancelCauseFunc) error {
			r.job.Fail(failure)
			r.Stop()
			return failure
		},
		"the context": func(_ *rank, _ *crowd, cancel context.CancelCauseFunc) error {
			cancel(failure)
			return context.Canceled
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEachBell(t, func(t *testing.T, shared bool) {
				ctx, cancel := context.WithCancelCause(t.Context())
				defer cancel(nil)
				r := newRank(t, shared, true)
				c := newCrowd(ctx, t, r, 20, wait.OnMemory)
				want := end(r, c, cancel)
				for _, result := range c.results {
					require.Equal(t, want, waittest.Receive(t, "a dormant wait", result))
				}
				assert.Zero(t, r.Dormant())
				assert.Zero(t, r.HostWatchers.Load())
			})
		})
	}
}

func TestContextEndsASleepOnTheDoorbell(t *testing.T) {
	onEachBell(t, func(t *testing.T, shared bool) {
		r := newRank(t, shared, true)
		ctx, cancel := context.WithCancel(t.Context())
		result := waittest.Go(func() error { return r.UntilContext(ctx, forWakeUp, nil, func() bool { return false }) })
		waittest.Eventually(t, "the wait to sleep", func() bool { return len(r.Blocked()) == 1 })
		cancel()
		require.ErrorIs(t, waittest.Receive(t, "the wait", result), context.Canceled)
		assert.NoError(t, r.UntilContext(ctx, forWakeUp, nil, func() bool { return true }), "what is over is not cancelled")
	})
}

func TestElementNamesTheWordThatHoldsIt(t *testing.T) {
	mem := make([]byte, 64)
	assert.Equal(t, forWakeUp.OnElement(mem[8:16]), forWakeUp.OnElement(mem[14:16]))
	assert.NotEqual(t, forWakeUp, forWakeUp.OnElement(mem[8:16]))
	assert.Equal(t, forWakeUp.OnElement(mem[8:24]), forWakeUp.OnElement(mem[14:18]), "it lies in two words")
	assert.Equal(t, forWakeUp, forWakeUp.OnElement(make([]byte, 4096)), "they are too many")
}

func TestEveryEndingSeesAFailedJobAtOnce(t *testing.T) {
	t.Parallel()
	r, peer, failure := newRank(t, false, false), wait.NewDoor(new(wait.Doorbell), false), errors.New("a rank died")
	completions := func() []error {
		return []error{r.Completed(peer), r.CompletedAtomic(peer), r.CompletedAll([]*wait.Door{peer})}
	}
	polls := r.polls.Load()
	for range 100 {
		require.NoError(t, errors.Join(completions()...))
	}
	assert.Equal(t, polls, r.polls.Load(), "a completion is no poll")
	r.job.Fail(failure)
	r.Door.WakeAll()
	peer.WakeAll()
	for range 3 {
		for _, err := range append(completions(), r.Polled(), r.Step()) {
			require.ErrorIs(t, err, failure)
		}
	}
}
