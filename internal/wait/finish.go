package wait

import (
	"runtime"

	"github.com/oriel-rma/oriel/internal/cpu"
)

// Completed ends a call that has completed operations on the memory of owner's rank. It is a full
// CPU fence, wakes the waits that watch that memory, and reports a failed job. It never yields.
// For a rank on another node, whose own runtime does the waking, owner is this rank's door.
func (w *Waiter) Completed(owner *Door) error {
	w.Annotator.Sync()
	cpu.Fence()
	return w.notify(owner, (*Waiter).notifySlow)
}

// CompletedAtomic is Completed for a call whose last write was an atomic read-modify-write, which
// on some CPUs is a fence already. The caller has told the annotator, before that write.
func (w *Waiter) CompletedAtomic(owner *Door) error {
	cpu.FenceAfterAtomic()
	return w.notify(owner, (*Waiter).notifySlow)
}

// CompletedAll is Completed for the memory of several ranks.
func (w *Waiter) CompletedAll(owners []*Door) error {
	w.Annotator.Sync()
	if cpu.Fence(); w.HostWatchers.Load() != 0 {
		for _, owner := range owners {
			owner.WakeWatchers()
		}
	}
	return w.notify(w.Door, (*Waiter).notifySlow)
}

// notify takes its slow path as a parameter, as count does, because the compiler
// charges less for such a call when it decides what to inline.
func (w *Waiter) notify(owner *Door, slow func(*Waiter, *Door) error) error {
	if owner.state.attention.Load() == 0 {
		return nil
	}
	return slow(w, owner)
}

func (w *Waiter) notifySlow(owner *Door) error {
	owner.WakeWaiters()
	return w.Job.Err()
}

const callsPerPoll = 32

// Polled ends a call that a program may be looping on, and reports a failed job. Now and then
// it polls and lets others run, so that the loop can't starve whatever it waits for.
func (w *Waiter) Polled() error { return w.count((*Waiter).polledSlow) }

//go:norace
func (w *Waiter) count(slow func(*Waiter) error) error {
	w.calls++ // goroutines may lose each other's counts
	if w.calls%callsPerPoll != 0 && w.Door.state.attention.Load() >= 0 {
		return nil
	}
	return slow(w)
}

func (w *Waiter) polledSlow() error {
	w.poll(false)
	w.traffic.WakeReaders(true)
	if w.Profile != nil && (w.FewPs || w.Crowded) { // a sample of the calls would miss the few that lose their core here
		defer w.Profile.EndWait(w.Profile.BeginWait(true), Nobody)
	}
	if w.FewPs {
		runtime.Gosched()
	}
	if w.Crowded {
		yieldCore()
	}
	return w.Job.Err()
}

// Step is one round of a wait, for calls that test and must not block.
func (w *Waiter) Step() error {
	w.Annotator.Sync()
	if w.poll(false)&Moved != 0 {
		return w.Job.Err()
	}
	return w.Polled()
}
