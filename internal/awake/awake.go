// Package awake has timeouts that leave out the time for which this process was
// stopped, as by Ctrl-Z or a debugger. A job's ranks are usually stopped together,
// so that time says nothing about the rank that is awaited.
package awake

import (
	"context"
	"sync"
	"time"
)

// A timeout passes in steps, and a step that ends very late does not count. So a
// stop of any length uses up at most one step.
const (
	steps = 8
	late  = 250 * time.Millisecond // more than a busy machine delays a timer
)

// AfterFunc calls f on a goroutine of its own once this process has been awake for d.
// Stop reports whether it has kept f from being called.
func AfterFunc(d time.Duration, f func()) (stop func() bool) {
	t := &timer{left: steps, step: d / steps, began: time.Now()}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.next = time.AfterFunc(t.step, func() {
		if t.endStep(time.Now()) {
			f()
		}
	})
	return t.stop
}

// WithTimeout is context.WithTimeout for time spent awake. When the time runs out,
// the context's cause is context.DeadlineExceeded.
func WithTimeout(parent context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	stop := AfterFunc(d, func() { cancel(context.DeadlineExceeded) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

type timer struct {
	step time.Duration

	mu    sync.Mutex
	left  int // steps; 0 once the timer has expired or been stopped
	began time.Time
	next  *time.Timer
}

func (t *timer) endStep(now time.Time) (expired bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.left == 0 {
		return false
	}
	if now.Sub(t.began) < t.step+late {
		t.left--
	}
	if t.left > 0 {
		t.began = now
		t.next.Reset(t.step)
	}
	return t.left == 0
}

func (t *timer) stop() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	pending := t.left > 0
	t.left = 0
	t.next.Stop()
	return pending
}
