//go:build unix

package launch

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// processes are the ranks, each the leader of a process group. So a terminal's
// signals reach them only through the launcher, and their children end with them.
//
// They are reaped on SIGCHLD, since os.Process would cost each a thread and a descriptor.
type processes struct {
	children chan os.Signal
	changed  chan struct{}
	ranks    []process

	// A rank's descriptors, by number: those that this process inherited, and noFile elsewhere.
	files []uintptr
}

type process struct {
	rank, pid int
	reaped    bool
	gone      bool // its group is empty, so the number may be another's by now
}

const noFile = ^uintptr(0)

func newProcesses(ranks int) *processes {
	// Reap asks after every rank, so a pause between calls keeps a large job's
	// cost from growing with the square of its ranks.
	const pausePerRank = 20 * time.Microsecond
	p := &processes{children: make(chan os.Signal, 1), changed: make(chan struct{}, 1), files: inheritedFiles()}
	signal.Notify(p.children, syscall.SIGCHLD)
	go func() {
		for range p.children {
			select {
			case p.changed <- struct{}{}:
			default:
			}
			time.Sleep(time.Duration(ranks) * pausePerRank)
		}
	}()
	return p
}

func (p *processes) release() {
	signal.Stop(p.children)
	close(p.children)
}

// inheritedFiles finds the descriptors above 2 that this process was given, as by
// 3<file, other than an outer launcher's socket. The last entry is always free.
func inheritedFiles() []uintptr {
	syscall.ForkLock.Lock() // no descriptor of our own is now waiting to be marked close-on-exec
	defer syscall.ForkLock.Unlock()
	files := []uintptr{0, 1, 2, noFile}
	open, _ := os.ReadDir("/dev/fd") // without it, only descriptor 3 is lost
	for _, entry := range open {
		fd, err := strconv.Atoi(entry.Name())
		if err != nil || fd <= 2 || entry.Name() == os.Getenv("PMI_FD") {
			continue
		}
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			files = append(files, slices.Repeat([]uintptr{noFile}, max(fd+2-len(files), 0))...)
			files[fd] = uintptr(fd)
		}
	}
	return files
}

// socketNumber is the descriptor that a rank's PMI socket gets.
func (p *processes) socketNumber() int { return slices.Index(p.files, noFile) }

// start starts a rank with its standard streams, and its socket if there is a fourth file.
func (p *processes) start(c Command, dir string, files []*os.File) error {
	attr := &syscall.ProcAttr{Dir: dir, Env: c.Env, Files: slices.Clone(p.files), Sys: processAttributes()}
	numbers := []int{0, 1, 2, p.socketNumber()}
	for i, f := range files {
		attr.Files[numbers[i]] = f.Fd()
	}
	pid, err := syscall.ForkExec(c.Path, c.Args, attr)
	runtime.KeepAlive(files)
	if err == nil {
		p.ranks = append(p.ranks, process{rank: c.Rank, pid: pid})
	}
	return err
}

// Changed has a value when a rank may have ended.
func (p *processes) Changed() <-chan struct{} { return p.changed }

// Reap reports the ranks that have ended since the last call.
func (p *processes) Reap(ended func(Exit)) {
	for i := range p.ranks {
		r := &p.ranks[i]
		if r.reaped {
			continue
		}
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(r.pid, &status, syscall.WNOHANG, nil)
		if pid == 0 {
			continue
		}
		r.reaped, r.gone = true, syscall.Kill(-r.pid, 0) != nil
		switch {
		case err != nil: // something else in this process took its status
			ended(Exit{Rank: r.rank, Code: statusFailed})
		case status.Signaled():
			ended(Exit{Rank: r.rank, Signal: status.Signal()})
		default:
			ended(Exit{Rank: r.rank, Code: status.ExitStatus()})
		}
	}
}

// HasDescendants reports whether any rank may have left a process running.
func (p *processes) HasDescendants() bool {
	return slices.ContainsFunc(p.ranks, func(r process) bool { return !r.gone })
}

// Signal signals each rank's process group.
func (p *processes) Signal(sig syscall.Signal) {
	for i := range p.ranks {
		r := &p.ranks[i]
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
