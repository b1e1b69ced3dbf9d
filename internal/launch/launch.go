// Package launch runs the ranks of a job as processes, on this host or at another Site.
// It serves them PMI-1, keeps their lines of output apart, and ends the job when one fails.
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
	Ranks  int
	Path   string    // the program; a bare name is looked up in PATH
	Args   []string  // its arguments, without its name
	Others []Program // further programs, whose ranks follow
	Env    []string  // the whole environment; nil means this process's

	Site Site    // nil means this host; any other finds the programs itself
	Bind Binding // on this host

	Stdin          io.Reader // goes to rank 0; nil is empty
	Stdout, Stderr io.Writer // nil discards
	TagOutput      bool      // start each line with its rank

	// Writable is the directories for profiles that the caller has just checked, which spares the launcher a second check.
	Writable []string

	Timeout        time.Duration // 0 means none
	ForwardSignals bool
	Started        func() // if not nil, called once the last rank has been started

	argv     []string // replaces Args, and the program's name for itself
	dir      string   // where the ranks start, if not here
	overPort bool     // serve PMI on a port even where sockets can be inherited
}

// Program is what some of a job's ranks run.
type Program struct {
	Ranks int
	Path  string
	Args  []string
	Env   []string // in addition to the job's
}

// Run runs a job to its end, and returns the status of the first rank to fail.
// It reports the ranks' failures on s.Stderr. The error is for a job that could
// not start or that ctx ended, and the status is then never 0.
func Run(ctx context.Context, s Spec) (status int, err error) {
	s.Env = Environment(s.Env)
	commands, status, err := s.commands()
	if err != nil {
		return status, err
	}
	if s.Site == nil {
		local, err := NewLocal(len(commands), s.Bind, s.dir)
		if err != nil {
			return statusFailed, err
		}
		defer local.Close()
		s.Site = local
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
	}
	j, err := newJob(s, commands)
	if err != nil {
		return statusFailed, err
	}
	return j.run(ctx)
}

// command is a Command, and the number of its program in the job.
type command struct {
	Command
	program int
}

// commands has an entry for each rank.
func (s Spec) commands() (commands []command, status int, err error) {
	for i, p := range append([]Program{{Ranks: s.Ranks, Path: s.Path, Args: s.Args}}, s.Others...) {
		c := Command{Path: p.Path, Args: append([]string{p.Path}, p.Args...), Env: slices.Concat(s.Env, p.Env)}
		if s.argv != nil {
			c.Args = s.argv
		}
		if s.Site == nil {
			if err := CheckRanks(p.Ranks); err != nil {
				return nil, statusFailed, err
			}
			if c.Path, status, err = Find(p.Path); err != nil {
				return nil, status, err
			}
		}
		for range p.Ranks {
			c.Rank = len(commands)
			commands = append(commands, command{c, i})
		}
	}
	commands[0].Stdin = s.Stdin
	return commands, 0, nil
}

// Find returns the path of a program on this host, or else the status that a shell would give.
func Find(program string) (path string, status int, err error) {
	if path, err = exec.LookPath(program); err != nil && !errors.Is(err, exec.ErrDot) {
		status, err = CannotRun(program, errors.Unwrap(err))
		return "", status, err
	}
	return path, 0, nil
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

// CannotRun is the status and the error for a program that did not start.
func CannotRun(program string, cause error) (status int, err error) {
	status = statusCannotRun
	if errors.Is(cause, fs.ErrNotExist) || errors.Is(cause, exec.ErrNotFound) {
		status = statusNotFound
	}
	return status, errs.New(errs.Other, "cannot run %s: %v", program, cause)
}

// Environment copies env, or this process's if env is nil, without what an outer launcher left in it.
func Environment(env []string) []string {
	if env == nil {
		env = os.Environ()
	}
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return strings.HasPrefix(entry, "PMI_") || strings.HasPrefix(entry, pmi.SecretVariable+"=")
	})
}
