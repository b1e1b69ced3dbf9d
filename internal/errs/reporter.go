package errs

import (
	"context"
	"sync/atomic"
)

// Reporter is the error handler of a communicator, a window or a PE.
type Reporter struct {
	rank    int
	job     Aborter
	handler atomic.Pointer[func(error) error]
	subject atomic.Pointer[string]
}

// NewReporter returns a reporter that hands errors back to the caller.
func NewReporter(rank int, job Aborter) *Reporter { return &Reporter{rank: rank, job: job} }

// Inherit returns a reporter with r's handler, for a handle in which the caller has the given rank.
func (r *Reporter) Inherit(rank int) *Reporter {
	child := NewReporter(rank, r.job)
	child.handler.Store(r.handler.Load())
	return child
}

// SetHandler replaces the handler; nil hands errors back to the caller.
func (r *Reporter) SetHandler(h func(error) error) { r.handler.Store(&h) }

// Handler is the handler, or nil.
func (r *Reporter) Handler() func(error) error {
	if h := r.handler.Load(); h != nil {
		return *h
	}
	return nil
}

// SetSubject has each error say which handle it is about, unless subject is empty. It does nothing to a nil r.
func (r *Reporter) SetSubject(subject string) {
	if r != nil {
		r.subject.Store(&subject)
	}
}

// Fail is what the public call named returns for err, which may be nil. So may r.
func (r *Reporter) Fail(call string, err error) error {
	if err == nil {
		return nil
	}
	return r.handle(call, err)
}

func (r *Reporter) handle(call string, err error) error {
	// A wait that the program has given up is no fault, so no handler hears of it.
	if err == context.Canceled || err == context.DeadlineExceeded { //nolint:errorlint // only a context's own error
		return err
	}
	if r == nil {
		return In(call, NoRank, nil, err)
	}
	if subject := r.subject.Load(); subject != nil && *subject != "" {
		err = Wrap(ClassOf(err), err, "%s: %s", *subject, Detail(err))
	}
	err = In(call, r.rank, r.job, err)
	if h := r.Handler(); h != nil {
		return h(err)
	}
	return err
}
