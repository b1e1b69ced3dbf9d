// Package launch runs the ranks of a job as processes on this host. It serves
// them PMI-1, keeps their lines of output apart, and ends the job when one fails.
package launch

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/oriel-rma/oriel/internal/boot/pmi"
	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/errs"
)

// Statuses that are the launcher's own, as shells and timeout(1) use them.
const (
	statusFailed     = 1
	statusTimeout    = 124
	statusCannotRun  = 126
	statusNotFound   = 127
	statusSignalBase = 128
)

// Spec describes a job.
type Spec struct {
	Ranks int
	Path  string   // the program; a bare name is looked up in PATH
	Args  []string // its arguments, without its name
	Env   []string // the whole environment; nil means this process's

	Stdin          io.Reader // goes to rank 0; nil is empty
	Stdout, Stderr io.Writer // nil discards
	TagOutput      bool      // start each line with its rank

	Timeout        time.Duration // 0 means none
	ForwardSignals bool
	Started        func() // if not nil, called once the last rank has been started

	name     string // the program's name for itself, if not Path
	overPort bool   // serve PMI on a port even where sockets can be inherited
}

// Run runs a job to its end, and returns the status of the first rank to fail.
// It reports the ranks' failures on s.Stderr. The error is for a job that could
// not start or that ctx ended, and the status is then never 0.
func Run(ctx context.Context, s Spec) (status int, err error) {
	if err := CheckRanks(s.Ranks); err != nil {
		return statusFailed, err
	}
	if s.name == "" {
		s.name = s.Path
	}
	if s.Path, err = exec.LookPath(s.Path); err != nil && !errors.Is(err, exec.ErrDot) {
		return cannotRun(s.name, errors.Unwrap(err))
	}
	s.Env = withoutLauncher(s.Env)

	// Linux sends the parent-death signal when the thread that forked ends, so
	// hold this thread until every rank is gone.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	j, err := newJob(s)
	if err != nil {
		return statusFailed, err
	}
	return j.run(ctx)
}

// Self runs n copies of this program, with its arguments and standard streams.
func Self(n int) (status int, err error) {
	path, err := os.Executable()
	if err != nil {
		return statusFailed, errs.New(errs.Other, "cannot find this program's file to start %d copies of it: %v", n, err)
	}
	return Run(context.Background(), Spec{
		Ranks: n, Path: path, name: os.Args[0], Args: os.Args[1:],
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, ForwardSignals: true,
	})
}

// CheckRanks refuses a number of ranks that this process could not run.
func CheckRanks(n int) error {
	const (
		filesPerRank   = 3 // output, errors and PMI
		spareFiles     = 32
		threadsPerRank = 5 // the fewest that a Go program gets by with
	)
	if n < 1 || n > config.MaxLocalRanks {
		return errs.New(errs.Arg, "cannot run %d ranks: a host takes 1 to %d", n, config.MaxLocalRanks)
	}
	if need, limit := n*filesPerRank+spareFiles, pmi.DescriptorLimit(); need > limit {
		return errs.New(errs.Arg, "%d ranks need %d open files, and ulimit -n allows %d: raise it, or run at most %d ranks",
			n, need, limit, max(limit-spareFiles, 0)/filesPerRank)
	}
	if need, limit := n*threadsPerRank, threadLimit(); need > limit {
		return errs.New(errs.Arg, "%d ranks need %d threads or more, and ulimit -u allows %d: raise it, or run fewer ranks", n, need, limit)
	}
	return nil
}

func cannotRun(program string, cause error) (status int, err error) {
	status = statusCannotRun
	if errors.Is(cause, fs.ErrNotExist) || errors.Is(cause, exec.ErrNotFound) {
		status = statusNotFound
	}
	return status, errs.New(errs.Other, "cannot run %s: %v", program, cause)
}

// withoutLauncher copies env without what an outer launcher left in it. Of two
// entries with one name, the last is kept.
func withoutLauncher(env []string) []string {
	if env == nil {
		env = os.Environ()
	}
	var kept []string
	seen := map[string]bool{pmi.SecretVariable: true}
	for _, entry := range slices.Backward(env) {
		name, _, _ := strings.Cut(entry, "=")
		if !seen[name] && !strings.HasPrefix(name, "PMI_") {
			kept = append(kept, entry)
		}
		seen[name] = name != "" // Windows has several entries that start with "="
	}
	slices.Reverse(kept)
	return kept
}
