package wait

// Young counts the listener and its followers.
func (w *Waiter) Young() int { return int(w.sleepers.young.Load()) }

// Dormant counts the dormant waits.
func (w *Waiter) Dormant() int { return int(w.Door.state.dormant.Load()) }
