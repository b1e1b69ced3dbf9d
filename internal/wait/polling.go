package wait

// PollSoon makes sure that someone in the rank polls within a nap. It counts as
// traffic, so that a stream of such calls does not wake the progress goroutine each time.
func (w *Waiter) PollSoon() {
	if !w.active.Load() {
		w.active.Store(true)
	}
	w.Door.WakeIdleProgress()
}

// Polling reports whether a wait of the rank has a P, and is serving its peers.
func (d *Door) Polling() bool { return d.state.yielding.Load() != 0 }

// Waiting reports whether the rank is likely to have nothing to do but serve its peers: a wait of its polls, or sleeps.
func (d *Door) Waiting() bool { return d.Polling() || d.state.sleeping.Load() != 0 }
