package backend

import (
	"slices"

	"github.com/oriel-rma/oriel/backend/internal/host"
	"github.com/oriel-rma/oriel/internal/errs"
)

// Failure is the first thing that went wrong in a job.
type Failure = host.Failure

// Failure is the job's failure as far as this rank knows, or nil.
func (rt *Runtime) Failure() *Failure {
	f := rt.host.Failure()
	if f != nil {
		rt.blamed.Do(func() {
			// No call reports the failure before the rank's context has ended.
			if rt.waiter.End(errs.RankFailed(f.Rank, f.Cause)); f.Rank != rt.rank {
				rt.boot.Blame(f.Rank, f.Cause)
			}
		})
	}
	return f
}

// Err is the error of any call that waits in a failed job, or nil.
func (rt *Runtime) Err() error {
	if f := rt.Failure(); f != nil {
		return errs.RankFailed(f.Rank, f.Cause)
	}
	return nil
}

// abandoned reports whether a flush may have given up, as it does in a failed job. No
// peer must then be told that this rank is done, or it would take half a put for a whole one.
func (rt *Runtime) abandoned() bool { return rt.host.Failed() }

// Failed is closed once the job has failed.
func (rt *Runtime) Failed() <-chan struct{} { return rt.failed }

// noticeFailure is called by the progress goroutine, which every failure wakes.
func (rt *Runtime) noticeFailure() {
	if rt.Failure() != nil {
		rt.noticed.Do(func() {
			rt.endpoint.SpreadFailure()
			close(rt.failed)
		})
	}
}

// Fail ends every wait in the job. It reports whether this failure is the first
// on the host, which the caller must then tell the user of.
func (rt *Runtime) Fail(status int, cause string) (first bool) {
	first = rt.host.Fail(rt.index, Failure{Rank: rt.rank, Status: status, Cause: cause, Reported: true})
	rt.endpoint.SpreadFailure()
	return first
}

// Lose is Fail for one of Oriel's own goroutines, which has no caller to return an error to. The next call that waits reports it.
func (rt *Runtime) Lose(cause string) {
	rt.host.Fail(rt.index, Failure{Rank: rt.rank, Status: 1, Cause: cause})
	rt.endpoint.SpreadFailure()
}

// ClaimReport reports whether this rank is the one to tell the user of f, which
// its own rank could not. The choice needs no message and counts on no particular
// rank: it is the first to ask on the lowest host other than f's, for all of that
// one may be gone.
func (rt *Runtime) ClaimReport(f *Failure) bool {
	witnesses := slices.IndexFunc(rt.places, func(p place) bool { return p.host != rt.places[f.Rank].host })
	return !f.Reported && (witnesses < 0 || rt.onHost(witnesses)) && rt.host.ClaimReport()
}

// failures is the runtime as its endpoint sees it.
type failures Runtime

func (f *failures) Failure() *Failure         { return f.host.Failure() }
func (f *failures) Fail(failure Failure) bool { return f.host.Fail(f.index, failure) }
