package wait

import (
	"context"
	"sync/atomic"
	"time"
)

// life is the time in which a rank's waits can succeed.
type life struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	endedAt atomic.Int64
	grace   time.Duration
}

// Context ends at the first call of End or Stop.
func (w *Waiter) Context() context.Context { return w.life.ctx }

// End says that the job has failed. It wakes no wait.
func (w *Waiter) End(cause error) {
	w.life.endedAt.CompareAndSwap(0, int64(now()))
	w.life.cancel(cause)
}

// SetGrace says how long the rank may go on after a failure. It comes before the program runs.
func (w *Waiter) SetGrace(period time.Duration) { w.life.grace = period }

// InGrace reports whether the job has failed, and the rank's grace period has yet to run out.
func (w *Waiter) InGrace() bool {
	at := time.Duration(w.life.endedAt.Load())
	return at != 0 && now()-at < w.life.grace
}
