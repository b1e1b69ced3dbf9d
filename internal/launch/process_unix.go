//go:build unix

package launch

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// processes are the ranks, each the leader of a process group. So a terminal's
// signals reach them only through the launcher, and their children end with them.
//
// They are reaped on SIGCHLD, since os.Process would cost each a thread and a descriptor.
type processes struct {
	changed chan os.Signal
	ranks   []process
	running int
}

type process struct {
	pid    int
	reaped bool
	gone   bool // its group is empty, so the number may be another's by now
}

func newProcesses(int) *processes {
	p := &processes{changed: make(chan os.Signal, 1)}
	signal.Notify(p.changed, syscall.SIGCHLD)
	return p
}

func (p *processes) release() { signal.Stop(p.changed) }

// start starts the next rank.
func (p *processes) start(path string, argv, env []string, files []*os.File) error {
	attr := &syscall.ProcAttr{Env: env, Sys: processAttributes()}
	for _, f := range files {
		attr.Files = append(attr.Files, f.Fd())
	}
	pid, err := syscall.ForkExec(path, argv, attr)
	runtime.KeepAlive(files)
	if err != nil {
		return err
	}
	p.ranks = append(p.ranks, process{pid: pid})
	p.running++
	return nil
}

// reap reports the ranks that have ended since the last call.
func (p *processes) reap(ended func(rank int, e exit)) {
	for rank := range p.ranks {
		r := &p.ranks[rank]
		if r.reaped {
			continue
		}
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(r.pid, &status, syscall.WNOHANG, nil)
		if pid == 0 {
			continue
		}
		r.reaped, r.gone = true, syscall.Kill(-r.pid, 0) != nil
		p.running--
		switch {
		case err != nil: // something else in this process took its status
			ended(rank, exit{code: statusFailed})
		case status.Signaled():
			ended(rank, exit{signal: status.Signal()})
		default:
			ended(rank, exit{code: status.ExitStatus()})
		}
	}
}

// haveDescendants reports whether any rank may have left a process running.
func (p *processes) haveDescendants() bool {
	return slices.ContainsFunc(p.ranks, func(r process) bool { return !r.gone })
}

func (p *processes) signal(sig syscall.Signal) {
	for rank := range p.ranks {
		r := &p.ranks[rank]
		if r.gone {
			continue
		}
		err := syscall.Kill(-r.pid, sig)
		r.gone = r.reaped && err != nil
		if !r.reaped && (err != nil || sig == syscall.SIGKILL) { // it may have left its group
			_ = syscall.Kill(r.pid, sig)
		}
	}
}

func caughtSignals() []os.Signal {
	return []os.Signal{
		syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTSTP, syscall.SIGCONT,
	}
}

// suspendOn stops the launcher too on Ctrl-Z, which gives the shell its prompt back.
func suspendOn(sig syscall.Signal) {
	if sig == syscall.SIGTSTP {
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	}
}

func signalName(sig syscall.Signal) string {
	if name := unix.SignalName(sig); name != "" {
		return fmt.Sprintf("%s (signal %d)", name, int(sig))
	}
	return fmt.Sprintf("signal %d", int(sig))
}
