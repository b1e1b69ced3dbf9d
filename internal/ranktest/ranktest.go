// Package ranktest runs a test's body as the ranks of a job, once in every mode:
// on each engine, with goroutines, with processes, and across two hosts.
//
// A process is this test binary again, running just that subtest. So what a test
// does around Run happens in every rank too, and ranks share no variables.
package ranktest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/launch"
	"github.com/oriel-rma/oriel/internal/mpi/comm"
	"github.com/oriel-rma/oriel/mpi"
)

// T is a rank's stand-in for testing.T, which testify takes.
type T struct {
	Mode

	selected *regexp.Regexp // the names of the cases to run

	mu       sync.Mutex
	running  string // the case, and its variant
	failures []string
}

// Errorf records a failure, and lets the rank go on.
func (t *T) Errorf(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failures = append(t.failures, t.running+fmt.Sprintf(format, args...))
}

// FailNow ends the calling goroutine. If that is the rank's own, the job ends.
func (t *T) FailNow() { runtime.Goexit() }

// Helper is for testify.
func (t *T) Helper() {}

// Body is one rank's part of a test.
type Body func(t *T, world *mpi.Comm)

func (body Body) as(test *testing.T, mode Mode) func(*mpi.Comm) error {
	return func(world *mpi.Comm) error {
		t := newT(test, mode)
		defer func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			if p := recover(); p != nil {
				t.failures = append(t.failures, fmt.Sprintf("%spanic: %v\n%s", t.running, p, debug.Stack()))
			}
			if len(t.failures) == 0 {
				return
			}
			_ = mpi.ErrorsAreFatal(failure(world, t.failures))
		}()
		body(t, world)
		return nil
	}
}

// failure is an error of world's job, which is what ErrorsAreFatal can end it with.
func failure(world *mpi.Comm, failures []string) error {
	return errs.In("test", world.Rank(), (*comm.Comm)(world).Rank(), errors.New("failed\n"+strings.Join(failures, "\n")))
}

// Option changes a Run.
type Option func(*options)

type options struct {
	only     []func(Mode) bool
	env      []string
	deadline time.Duration
	parallel bool
	checking bool
}

// Only leaves out the modes for which the test means nothing.
func Only(keep func(Mode) bool) Option { return func(o *options) { o.only = append(o.only, keep) } }

// Env sets variables, as NAME=VALUE, for the job. Go's own, such as GOMAXPROCS, reach only processes.
func Env(settings ...string) Option { return func(o *options) { o.env = append(o.env, settings...) } }

// Checking turns the checker on.
func Checking() Option { return func(o *options) { o.checking = true } }

// Deadline replaces that of two minutes for each job.
func Deadline(d time.Duration) Option { return func(o *options) { o.deadline = d } }

// Parallel is for a test that mostly waits. Its modes run together, once its function has returned. It rules out Env.
func Parallel() Option { return func(o *options) { o.parallel = true } }

const rankMarker = "ORIEL_TEST_RANK_OF"

// Run runs body as each of n ranks, in a subtest for each mode.
func Run(t *testing.T, n int, body Body, opts ...Option) {
	t.Helper()
	Each(t, n, func(t *testing.T, mode Mode) {
		t.Helper()
		result := Job(t, mode, n, body.as(t, mode), opts...)
		require.NoError(t, result.Err)
		require.Zero(t, result.Status, "%s", result.Output)
	}, opts...)
}

// Each runs test in a subtest for each mode that suits n ranks.
func Each(t *testing.T, n int, test func(t *testing.T, mode Mode), opts ...Option) {
	t.Helper()
	o := collect(opts)
	for _, mode := range Modes() {
		if n >= mode.Hosts && !slices.ContainsFunc(o.only, func(keep func(Mode) bool) bool { return !keep(mode) }) {
			t.Run(mode.String(), func(t *testing.T) {
				if o.parallel {
					t.Parallel()
				}
				test(t, mode)
			})
		}
	}
}

func collect(opts []Option) options {
	o := options{deadline: 2 * time.Minute}
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

// Result is how a job ended.
type Result struct {
	Err    error // mpi.Run's
	Status int   // the launcher's
	Output string
}

// Job runs one job, which may fail. A test calls it at most once.
func Job(t *testing.T, mode Mode, n int, body func(*mpi.Comm) error, opts ...Option) Result {
	t.Helper()
	o, how := collect(opts), []mpi.Option{mpi.Engine(mode.Engine)}
	if o.checking {
		how = append(how, mpi.Check())
	}
	switch marker := os.Getenv(rankMarker); {
	case marker == t.Name():
		mpi.Main(body, how...)
		os.Exit(0)
	case marker != "":
		t.Skip("this process is a rank of another test")
	case mode.Processes:
		return runProcesses(t, mode, n, o)
	}
	for _, setting := range o.env {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	result := make(chan error, 1)
	go func() { result <- mpi.Run(n, body, how...) }()
	deadline := time.NewTimer(o.deadline)
	defer deadline.Stop()
	select {
	case err := <-result:
		return Result{Err: err}
	case <-deadline.C:
		stacks := make([]byte, 1<<20)
		require.FailNow(t, "the job hangs", "%s", stacks[:runtime.Stack(stacks, true)])
		return Result{}
	}
}

func runProcesses(t *testing.T, mode Mode, n int, o options) Result {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	command := append(strings.Fields(os.Getenv("ORIEL_TEST_EXEC")), self, "-test.run="+pattern)
	env := slices.Concat(o.env, []string{
		rankMarker + "=" + t.Name(),
		casesVariable + "=" + selectedCases(t),
		"GORACE=" + cmp.Or(os.Getenv("GORACE"), "halt_on_error=1 atexit_sleep_ms=0"),
	})
	if mode.Hosts > 1 && Rig() != "" {
		return runOnGuests(t, n, o.deadline, env, command)
	}
	if mode.Hosts > 1 {
		command = append(enterHosts(t, n), command...)
	}
	var output lockedBuffer
	status, err := launch.Run(t.Context(), launch.Spec{
		Ranks: n, Path: command[0], Args: command[1:], Stdout: &output, Stderr: &output, Timeout: o.deadline, Env: append(os.Environ(), env...),
	})
	require.NoError(t, err)
	return Result{Status: status, Output: output.buffer.String()}
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}
