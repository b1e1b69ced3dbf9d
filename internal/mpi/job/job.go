// Package job starts a rank, and ends it well or badly: with one message for a
// job's first failure, and an account of every blocked call when it hangs.
package job

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/errs"
)

// Rank is one rank of a job.
type Rank struct {
	Runtime *backend.Runtime
	ending  ending
}

func newRank(rt *backend.Runtime, e ending, cfg config.Config) *Rank {
	rt.Waiter().SetGrace(cfg.Grace)
	return &Rank{rt, e}
}

// ending is how a rank's failure ends the job, which differs between processes and goroutines.
type ending interface {
	// fail ends every wait in the job, and tells the user if this failure is the first.
	fail(r *Rank, status int, cause error)
	// abort is fail, and then ends the rank. It does not return.
	abort(r *Rank, status int, cause error)
	// finalizing comes before Finalize, and finalized follows one that has succeeded.
	finalizing()
	finalized() error
}

// Abort ends the job. It does not return.
func (r *Rank) Abort(status int, cause error) { r.ending.abort(r, status, r.deferToOthers(cause)) }

// unwindTime is how long a rank whose Free a deadlock has ended may take to return its own error.
const unwindTime = 600 * time.Millisecond

// deferToOthers waits a moment before a rank fails with an error that only comes of a deadlock. Another rank's
// error may have caused that deadlock, by way of a deferred Free, and is then the one that the user needs.
func (r *Rank) deferToOthers(cause error) error {
	own := cause
	for _, ours := own.(*errs.Error); own != nil && !ours; _, ours = own.(*errs.Error) { //nolint:errorlint // errors that are joined are the program's own
		own = errors.Unwrap(own)
	}
	switch deadlock := r.Runtime.Waiter().Deadlock(); {
	case errors.Is(own, errs.ErrDeadlock):
	case errors.Is(own, errs.ProcFailed) && deadlock != nil: // a rank has ignored its Free's error, and has finalized
		cause = fmt.Errorf("%w\nafter a %s", cause, errs.Detail(deadlock))
	default:
		return cause
	}
	select {
	case <-r.Runtime.Failed():
	case <-time.After(unwindTime):
	}
	return cause
}

// Finalize is collective.
func (r *Rank) Finalize() error {
	_ = r.Runtime.Waiter().AwaitPostponed() // it fails only if the job has, and then so does Finalize
	r.ending.finalizing()
	err := r.Runtime.Finalize()
	if err == nil {
		err = r.ending.finalized()
	}
	return err
}

// Guard runs body. If that returns an error, panics or ends its goroutine, it aborts the job.
func (r *Rank) Guard(body func() error) {
	err := errors.New("its goroutine ended without returning, as it does in t.FailNow")
	defer func() {
		if p := recover(); p != nil {
			r.Runtime.Salvage()
			err = r.Runtime.PanicError(p)
		}
		if err != nil {
			r.Abort(1, err)
		}
	}()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true)) // A window of this process may be read-only.
	err = body()
}

// summary is what other ranks are told of a failure.
func summary(cause error) string {
	first, _, _ := strings.Cut(cause.Error(), "\n")
	return first
}

// explain says where the rank is blocked.
func (r *Rank) explain() {
	lines := r.Runtime.Waiter().Blocked()
	if len(lines) == 0 {
		lines = []string{"not blocked in any call of Oriel's: it computes, polls, or waits for something else"}
	}
	var text strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&text, "oriel: rank %d: %s\n", r.Runtime.Rank(), line)
	}
	_, _ = os.Stderr.WriteString(text.String())
}

// spareP makes sure that the progress goroutine finds a P while the program computes.
func spareP() {
	if runtime.GOMAXPROCS(0) < 2 && os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(2)
	}
}

func checkSize(n, limit int) error {
	if n < 1 || n > limit {
		return errs.New(errs.Arg, "a job of %d ranks was asked for; on one host it can have 1 to %d", n, limit)
	}
	return nil
}
