package wait

// Timeout tells the search for deadlocks that the clock is going to end some wait, on any rank, as it does
// for a waiter that may in time overtake others. The zero Timeout is not pending. Its owner must not leave it so.
type Timeout struct{ pending bool }

// Set says whether t is pending. It costs nothing unless that is a change.
func (t *Timeout) Set(w *Waiter, pending bool) {
	if pending != t.pending {
		t.toggle(w)
	}
}

func (t *Timeout) toggle(w *Waiter) {
	w.sleepers.mu.Lock()
	defer w.sleepers.mu.Unlock()
	if t.pending = !t.pending; t.pending {
		w.sleepers.external++
	} else {
		w.sleepers.external--
	}
}
