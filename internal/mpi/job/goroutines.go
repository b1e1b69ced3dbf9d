package job

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/boot"
	"github.com/oriel-rma/oriel/internal/config"
)

// goroutines is the ending of a job that lives in one process.
type goroutines struct {
	mu      sync.Mutex
	failure error
}

// Run runs body as each of n ranks, and returns the first failure.
func Run(n int, cfg config.Config, body func(*Rank) error) error {
	if err := checkSize(n, config.MaxLocalRanks); err != nil {
		return err
	}
	runtimes, err := backend.StartAll(boot.InProcess(n), cfg)
	if err != nil {
		return err
	}
	g := &goroutines{}
	ranks := make([]*Rank, n)
	var running sync.WaitGroup
	for i, rt := range runtimes {
		r := &Rank{rt, g}
		ranks[i] = r
		running.Go(func() { r.Guard(func() error { return body(r) }) })
	}
	if left, ok := untilTestDeadline(); ok {
		defer time.AfterFunc(left, func() { explainAll(ranks) }).Stop()
	}
	running.Wait()
	for _, rt := range runtimes {
		running.Go(rt.Close)
	}
	running.Wait()
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.failure
}

func (g *goroutines) finalized() {}

func (g *goroutines) abort(r *Rank, status int, cause error) {
	g.mu.Lock()
	if g.failure == nil {
		g.failure = &RankError{r.Runtime.Rank(), cause}
	}
	g.mu.Unlock()
	r.Runtime.Fail(status, summary(cause))
	runtime.Goexit()
}

// RankError is the failure of a rank under Run.
type RankError struct {
	rank  int
	cause error
}

func (e *RankError) Error() string { return fmt.Sprintf("rank %d failed: %v", e.rank, e.cause) }
func (e *RankError) Unwrap() error { return e.cause }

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
