package launch

import (
	"errors"
	"io"
	"math"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	inheritsSockets = false
	lingerTime      = 100 * time.Millisecond // for a rank's children to finish writing
)

// processes are the ranks. They share the launcher's console, which gives them
// Ctrl-C itself, and learn of the launcher's death from their PMI connections.
type processes struct {
	changed chan struct{}
	exits   chan Exit
	ranks   []*os.Process
	killed  atomic.Bool
}

func newProcesses(ranks int) *processes {
	return &processes{changed: make(chan struct{}, ranks), exits: make(chan Exit, ranks)}
}

func (*processes) release()          {}
func (*processes) socketNumber() int { return -1 }

// start starts a rank with its standard streams.
func (p *processes) start(c Command, dir string, files []*os.File) error {
	process, err := os.StartProcess(c.Path, c.Args, &os.ProcAttr{Dir: dir, Env: c.Env, Files: files})
	if err != nil {
		return err
	}
	p.ranks = append(p.ranks, process)
	go func() {
		e := Exit{Rank: c.Rank, Code: statusFailed}
		if state, err := process.Wait(); p.killed.Load() {
			e.Signal = syscall.SIGKILL
		} else if err == nil {
			e.Code = state.ExitCode()
		}
		p.exits <- e
		p.changed <- struct{}{}
	}()
	return nil
}

// Changed has a value when a rank may have ended.
func (p *processes) Changed() <-chan struct{} { return p.changed }

// Reap reports the ranks that have ended since the last call.
func (p *processes) Reap(ended func(Exit)) {
	for len(p.exits) > 0 {
		ended(<-p.exits)
	}
}

// HasDescendants is false, since Windows does not say.
func (*processes) HasDescendants() bool { return false }

// Signal sends the only signal that Windows can.
func (p *processes) Signal(sig syscall.Signal) {
	if sig != syscall.SIGKILL {
		return
	}
	p.killed.Store(true)
	for _, process := range p.ranks {
		_ = process.Kill() // it may have ended
	}
}

func caughtSignals() []os.Signal           { return []os.Signal{syscall.SIGINT, syscall.SIGTERM} }
func suspendOn(syscall.Signal)             {}
func signalName(sig syscall.Signal) string { return sig.String() }
func threadLimit() int                     { return math.MaxInt32 }

func socketPair() (ours, theirs *os.File, err error)     { return nil, nil, errors.ErrUnsupported }
func terminalReader(*os.File, <-chan struct{}) io.Reader { return nil }

// source is a Source on this host. Pipes have no deadlines here, but closing one ends a read.
type source struct {
	*os.File
	steps atomic.Int64 // odd during a read
	done  atomic.Bool
}

func (s *source) Read(p []byte) (int, error) {
	s.steps.Add(1)
	defer s.steps.Add(1)
	n, err := s.File.Read(p)
	s.done.Store(err != nil)
	return n, err
}

func (s *source) Finish() {
	before := s.steps.Load()
	time.AfterFunc(lingerTime, func() {
		if before%2 == 1 && s.steps.Load() == before {
			_ = s.Close()
		} else if !s.done.Load() {
			s.Finish()
		}
	})
}
