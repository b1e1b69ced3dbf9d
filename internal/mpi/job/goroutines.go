package job

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/boot"
	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/profile/report"
)

// goroutines is the ending of a job that lives in one process.
type goroutines struct {
	mu      sync.Mutex
	failure error
}

// jobs counts the calls of Run.
var jobs atomic.Int64

// Run runs body as each of n ranks, and returns the first failure.
func Run(n int, cfg config.Config, body func(*Rank) error) error {
	if err := checkSize(n, config.MaxLocalRanks); err != nil {
		return err
	}
	warnOfNames()
	if err := report.CheckDirs(cfg.Profile); err != nil {
		return err
	}
	runtimes, err := backend.StartAll(boot.InProcess(n), cfg)
	if err != nil {
		return err
	}
	g := &goroutines{}
	ranks := make([]*Rank, n)
	for i, rt := range runtimes {
		ranks[i] = newRank(rt, g, cfg)
	}
	// Goroutines inherit profiler labels, so one tells this job's from the others in the process.
	label := fmt.Sprint("job ", jobs.Add(1))
	labelled := pprof.WithLabels(context.Background(), pprof.Labels("oriel", label))
	watched := runtimes[0].Watch(label, func(rank int, cause error) { g.fail(ranks[rank], 1, cause) })
	var running sync.WaitGroup
	for _, r := range ranks {
		running.Go(func() {
			pprof.SetGoroutineLabels(labelled)
			r.Guard(func() error { return body(r) })
		})
	}
	if left, ok := untilTestDeadline(); ok {
		defer time.AfterFunc(left, func() { explainAll(ranks) }).Stop()
	}
	running.Wait()
	records := recordAll(runtimes)
	for _, rt := range runtimes {
		running.Go(rt.Close)
	}
	running.Wait()
	<-watched
	g.mu.Lock()
	defer g.mu.Unlock()
	return cmp.Or(g.failure, writeAll(cfg.Profile, records))
}

func (g *goroutines) finalizing()      {}
func (g *goroutines) finalized() error { return nil }

func (g *goroutines) fail(r *Rank, status int, cause error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	first := r.Runtime.Fail(status, summary(cause))
	f := r.Runtime.Failure()
	switch {
	case f.Succeeded():
	case first:
		g.failure = &Failure{errs.RankError{Rank: f.Rank, Cause: f.Cause}, cause}
	case g.failure == nil: // the runtime itself has failed the job
		g.failure = &Failure{errs.RankError{Rank: f.Rank, Cause: f.Cause}, errs.New(errs.ProcFailed, "%s", f.Cause)}
	}
}

func (g *goroutines) abort(r *Rank, status int, cause error) {
	g.fail(r, status, cause)
	runtime.Goexit()
}

// Failure is the failure of a rank under Run. It wraps that rank's own error, and is a RankError to errors.As.
type Failure struct {
	first errs.RankError
	cause error
}

func (e *Failure) Error() string { return fmt.Sprintf("rank %d failed: %v", e.first.Rank, e.cause) }
func (e *Failure) Unwrap() error { return e.cause }

// As gives errors.As the RankError.
func (e *Failure) As(target any) bool { return errors.As(&e.first, target) }

var processStart = time.Now()

// untilTestDeadline is the time until shortly before go test's -timeout, if there is one.
func untilTestDeadline() (time.Duration, bool) {
	f := flag.Lookup("test.timeout")
	if f == nil {
		return 0, false
	}
	timeout, err := time.ParseDuration(f.Value.String())
	left := timeout - min(timeout/4, 2*time.Second) - time.Since(processStart)
	return max(left, 100*time.Millisecond), err == nil && timeout > 0
}

func explainAll(ranks []*Rank) {
	fmt.Fprintf(os.Stderr, "oriel: the test's deadline is near, and a job of %d ranks is still running\n", len(ranks))
	for _, r := range ranks {
		r.explain()
	}
}
