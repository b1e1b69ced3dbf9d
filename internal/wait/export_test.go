package wait

// Dormant counts the dormant waits.
func (w *Waiter) Dormant() int { return int(w.Door.state.dormant.Load()) }
