package request

import (
	"context"
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/wait"
)

// Then returns a request that stands for r, and calls ended once: when r's outcome is taken, or when r is cancelled.
// The status is nil if r had no message. R must be a receive, and so Watchable.
func Then(r Request, w *wait.Waiter, ended func(*Status)) Request {
	return New(&followed{inner: r, waiter: w, ended: ended}, 0)
}

// followed is the Source of Then. It never changes inner, because goroutines may call it at once.
type followed struct {
	inner  Request
	waiter *wait.Waiter
	ended  func(*Status)
	over   atomic.Bool
}

func (f *followed) end(s *Status) {
	if !f.over.Swap(true) {
		f.ended(s)
	}
}

func (f *followed) Ready(uint64) bool    { return f.inner.Ready() }
func (f *followed) Await(uint64) error   { return f.inner.Await() }
func (f *followed) Waiter() *wait.Waiter { return f.waiter }

func (f *followed) Finish(uint64) (Status, error) {
	ready, status := f.inner.Ready(), f.inner.status
	var err error
	if f.inner.source != nil {
		status, err = f.inner.source.Finish(f.inner.token)
	}
	if ready {
		f.end(&status)
	} else {
		f.end(nil)
	}
	return status, err
}

func (f *followed) Abandoned(uint64) error {
	if s, ok := f.inner.source.(TwoSided); ok {
		return s.Abandoned(f.inner.token)
	}
	return nil
}

func (f *followed) Watch(_ uint64, count *atomic.Uint64) (peer int) { return f.inner.Watch(count) }

func (f *followed) AwaitContext(ctx context.Context, _ uint64) error {
	if s, ok := f.inner.source.(Interruptible); ok {
		return s.AwaitContext(ctx, f.inner.token)
	}
	return f.Waiter().UntilContext(ctx, forRequest, nil, f.inner.Ready)
}

func (f *followed) Withdraw(uint64) bool {
	r := f.inner
	withdrawn := r.Cancel()
	if withdrawn {
		f.end(nil)
	}
	return withdrawn
}
