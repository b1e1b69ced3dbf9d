package wire

import "time"

// Salvage follows a panic in a goroutine that may have held the lock, and left any frame half served.
// It frees the lock if nobody else does so soon. From then on the endpoint only writes.
func (e *Endpoint) Salvage() {
	for tries := 0; !e.held.CompareAndSwap(0, 1); time.Sleep(time.Millisecond) {
		if tries++; tries == 200 {
			e.waiter.Annotator.Leave()
			break
		}
	}
	e.waiter.Annotator.Enter()
	defer e.unlock()
	for _, c := range e.opened {
		c.in.broken = true
	}
}
