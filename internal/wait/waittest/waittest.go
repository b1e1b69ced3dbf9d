// Package waittest gives tests a waiter with no job around it.
package waittest

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Timeout is how long anything may take before it counts as hung.
const Timeout = 20 * time.Second

// Job is a wait.Job that fails when told to.
type Job struct{ failure atomic.Pointer[error] }

// Fail sets what Err returns. It wakes nobody.
func (j *Job) Fail(err error) { j.failure.Store(&err) }

// Err implements wait.Job.
func (j *Job) Err() error {
	if err := j.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Silence is a wait.Traffic in which nothing happens. A test embeds it and replaces what it needs.
type Silence struct{}

// Poll implements wait.Traffic.
func (Silence) Poll(bool) wait.Activity { return 0 }

// Unread implements wait.Traffic.
func (Silence) Unread() bool { return false }

// WakeReaders implements wait.Traffic.
func (Silence) WakeReaders(bool) {}

// Arm implements wait.Traffic.
func (Silence) Arm() {}

// Tend implements wait.Traffic.
func (Silence) Tend() {}

// Departed implements wait.Traffic.
func (Silence) Departed(int) bool { return false }

// New returns a waiter that is not yet started, with whatever c leaves out filled in.
func New(c wait.Config) *wait.Waiter {
	if c.Door == nil {
		c.Door = wait.NewDoor(new(wait.Doorbell), false)
	}
	if c.Job == nil {
		c.Job = new(Job)
	}
	if c.Annotator == nil {
		c.Annotator = new(race.Annotator)
	}
	c.HostWatchers = new(atomic.Int32)
	return wait.New(c)
}

// Start returns a waiter whose progress goroutine runs until the test ends.
func Start(t testing.TB, c wait.Config, traffic wait.Traffic) *wait.Waiter {
	w := New(c)
	w.Start(traffic)
	t.Cleanup(func() { Finish(t, "the progress goroutine to stop", w.Stop) })
	return w
}

// Go runs f in a goroutine, and returns a channel for its result.
func Go[T any](f func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- f() }()
	return result
}

// Receive is the next value from c. The test fails if none comes.
func Receive[T any](t testing.TB, what string, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(Timeout):
		t.Fatalf("waited %v for %s", Timeout, what)
	}
	return value
}

// Finish fails the test if f does not return.
func Finish(t testing.TB, what string, f func()) {
	t.Helper()
	Receive(t, what, Go(func() bool { f(); return true }))
}

// Eventually fails the test if holds does not become true.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Timeout); !holds(); time.Sleep(20 * time.Microsecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", Timeout, what)
		}
	}
}

// Settle returns once count has stood still for many of a progress goroutine's naps.
func Settle(t testing.TB, count *atomic.Int64) {
	t.Helper()
	Eventually(t, "the polling to stop", func() bool {
		before := count.Load()
		time.Sleep(15 * time.Millisecond)
		return before > 0 && count.Load() == before
	})
}
