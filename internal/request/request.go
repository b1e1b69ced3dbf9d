// Package request is the inside of req.Request.
package request

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Status describes the message of a completed receive.
type Status struct{ Source, Tag, Bytes int }

// Source is whatever carries out operations, which it tells apart by tokens. That
// is why a request needs no allocation.
type Source interface {
	// Ready reports whether the operation is over. It stays true after Finish.
	Ready(token uint64) bool
	// Await returns once Ready is true, or with the reason why it never will be.
	Await(token uint64) error
	// Finish gives the outcome, after Ready or a failed Await, and may forget the operation.
	Finish(token uint64) (Status, error)
	// Waiter is that of the rank that started the operation.
	Waiter() *wait.Waiter
}

// TwoSided is a Source whose operations need a call by another rank's program, which may finalize instead.
type TwoSided interface {
	// Abandoned is the error that Await would end with, if that is known already. It never blocks.
	Abandoned(token uint64) error
}

// Watchable is a Source that can tell a wait for any of many operations when to look.
type Watchable interface {
	// Watch has the operation add to count when it completes. It returns the rank of the job that holds it up, or wait.Nobody.
	Watch(token uint64, count *atomic.Uint64) (peer int)
}

// Interruptible is a Source that can say more of a wait than Ready does, such as whom it is for.
type Interruptible interface {
	// AwaitContext is Await, or returns ctx's error and changes nothing.
	AwaitContext(ctx context.Context, token uint64) error
}

// Withdrawable is a Source of receives.
type Withdrawable interface {
	// Withdraw ends and forgets a receive that no message has matched, and reports whether it did.
	Withdraw(token uint64) bool
}

// abandoned stands in for the Source of an operation that can never complete, and makes it ready.
type abandoned struct {
	Source
	err error
}

func (a abandoned) Ready(uint64) bool  { return true }
func (a abandoned) Await(uint64) error { return a.err }

// Request is an operation that has been started. The zero Request is inactive.
type Request struct {
	source   Source // nil once there is nothing to wait for
	token    uint64
	reporter *errs.Reporter
	done     chan struct{}
	status   Status
	active   bool
}

// New returns an active request.
func New(s Source, token uint64) Request { return Request{source: s, token: token, active: true} }

// Completed returns an active request that is complete at birth.
func Completed(s Status) Request { return Request{status: s, active: true} }

// Activate makes the zero Request one that is complete at birth. That is cheaper than copying one from Completed.
func (r *Request) Activate() { r.active = true }

// ReportTo names the error handler of the handle that r came from.
func (r *Request) ReportTo(reporter *errs.Reporter) { r.reporter = reporter }

// Fail is what the public call named returns for an error of r.
func (r *Request) Fail(call string, err error) error { return r.reporter.Fail(call, err) }

// Active reports whether r's completion has yet to be reported.
func (r *Request) Active() bool { return r.active }

// Status is that of a completed receive.
func (r *Request) Status() Status { return r.status }

// Ready reports whether Wait would return at once, as far as is known without polling.
func (r *Request) Ready() bool { return r.source == nil || r.source.Ready(r.token) }

// Abandoned reports whether r needs a rank that has finalized. If so, r is ready from then on, with that error.
// Await finds this out by itself; a call that does not block on r alone has to ask.
func (r *Request) Abandoned() bool {
	if s, ok := r.source.(TwoSided); ok {
		if err := s.Abandoned(r.token); err != nil {
			r.source = abandoned{r.source, err}
			return true
		}
	}
	return false
}

// Watchable reports whether Watch works on r.
func (r *Request) Watchable() bool {
	_, ok := r.source.(Watchable)
	return ok
}

// Watch has r add to count when it completes, if it can. It returns the rank of the job that holds r up, or wait.Nobody.
func (r *Request) Watch(count *atomic.Uint64) (peer int) {
	if s, ok := r.source.(Watchable); ok {
		return s.Watch(r.token, count)
	}
	return wait.Nobody
}

// Poll makes progress and reports whether Wait would return at once, as it does in a failed job.
func (r *Request) Poll() bool {
	return r.Ready() || r.source.Waiter().Step() != nil || r.Ready()
}

// Waiter is the one to wait with, or nil if r is known to be ready.
func (r *Request) Waiter() *wait.Waiter {
	if r.source == nil {
		return nil
	}
	return r.source.Waiter()
}

// Await blocks until r is ready, and leaves it active.
func (r *Request) Await() error {
	if r.source == nil {
		return nil
	}
	return r.source.Await(r.token)
}

// Settle makes r inactive, and reports whether that is all that Wait has to do.
func (r *Request) Settle() bool {
	r.active = false
	return r.source == nil
}

// Wait completes r.
func (r *Request) Wait() error {
	if r.Settle() {
		return nil
	}
	return r.finish(r.source.Await(r.token))
}

var forRequest = wait.Reason{Text: "its request to complete", Mode: wait.Transfer}

// WaitContext is Wait, or returns ctx's error and leaves r as it was.
func (r *Request) WaitContext(ctx context.Context) (err error) {
	if ctx == nil {
		return errs.New(errs.Arg, "the context is nil; pass context.Background() for a wait with no limit")
	}
	if r.Ready() {
		return r.Wait()
	}
	if s, ok := r.source.(Interruptible); ok {
		err = s.AwaitContext(ctx, r.token)
	} else {
		err = r.source.Waiter().UntilContext(ctx, forRequest, nil, r.Ready)
	}
	if err != nil && errors.Is(err, ctx.Err()) {
		return err
	}
	r.active = false
	return r.finish(err)
}

// Cancel withdraws a receive that no message has matched, and reports whether it did.
func (r *Request) Cancel() bool {
	source := r.source
	if a, ok := source.(abandoned); ok {
		source = a.Source
	}
	if s, ok := source.(Withdrawable); !ok || !s.Withdraw(r.token) {
		return false
	}
	r.source, r.active = nil, false
	return true
}

// finish takes the outcome of r, whose wait has ended with waitErr.
func (r *Request) finish(waitErr error) error {
	status, err := r.source.Finish(r.token)
	r.source, r.status = nil, status
	if waitErr != nil {
		return waitErr
	}
	return err
}

var closed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// Done is closed once Wait would not block.
func (r *Request) Done() <-chan struct{} {
	if r.Ready() {
		return closed
	}
	if r.done == nil {
		r.done = make(chan struct{})
		go func(watched Request) {
			defer close(watched.done)
			defer watched.Waiter().Recover()
			_ = watched.Await() // Wait meets the same error
		}(*r)
	}
	return r.done
}
