package wait

import "runtime"

const ticksPerPoll = 32

// Shares reports whether a rank that loops can keep another from running.
func (w *Waiter) Shares() bool { return w.Crowded || w.FewPs }

// Tick marks a call that a program may be looping on. Now and then it does what
// Step does, so that the loop can't starve whatever it waits for.
//
//go:norace
func (w *Waiter) Tick() error {
	w.ticks++ // goroutines may lose each other's counts
	if w.ticks%ticksPerPoll != 0 {
		return nil
	}
	return w.step()
}

// Step is one round of a wait, for calls that test and must not block.
func (w *Waiter) Step() error {
	w.Annotator.Sync()
	if w.poll(false)&Moved != 0 {
		return w.Job.Err()
	}
	return w.Tick()
}

func (w *Waiter) step() error {
	w.poll(false)
	w.traffic.WakeReaders(true)
	if w.FewPs {
		runtime.Gosched()
	}
	if w.Crowded {
		yieldCore()
	}
	err := w.Job.Err()
	if err != nil {
		w.rewind()
	}
	return err
}

// rewind makes the next Tick a step too, so that a caller who tries another way meets the same error.
//
//go:norace
func (w *Waiter) rewind() {
	w.ticks = ticksPerPoll - 1
}
