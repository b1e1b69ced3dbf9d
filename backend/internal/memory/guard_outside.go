package memory

import "github.com/oriel-rma/oriel/internal/wait"

// Lock takes the writer lock, for an accumulate on memory that this process has not mapped.
func (gs Guards) Lock(w *wait.Waiter) error { return gs.lock(w) }

// Unlock follows a Lock that has succeeded.
func (gs Guards) Unlock() { gs.unlock() }
