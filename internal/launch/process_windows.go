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
	exits   chan rankExit
	ranks   []*os.Process
	running int
	killed  atomic.Bool
}

type rankExit struct {
	rank int
	exit exit
}

func newProcesses(size int) *processes {
	return &processes{changed: make(chan struct{}, size), exits: make(chan rankExit, size)}
}

func (*processes) release() {}

// start starts the next rank.
func (p *processes) start(path string, argv, env []string, files []*os.File) error {
	process, err := os.StartProcess(path, argv, &os.ProcAttr{Env: env, Files: files})
	if err != nil {
		return err
	}
	rank := len(p.ranks)
	p.ranks = append(p.ranks, process)
	p.running++
	go func() {
		e := exit{code: statusFailed}
		if state, err := process.Wait(); p.killed.Load() {
			e.signal = syscall.SIGKILL
		} else if err == nil {
			e.code = state.ExitCode()
		}
		p.exits <- rankExit{rank, e}
		p.changed <- struct{}{}
	}()
	return nil
}

// reap reports the ranks that have ended since the last call.
func (p *processes) reap(ended func(rank int, e exit)) {
	for len(p.exits) > 0 {
		e := <-p.exits
		p.running--
		ended(e.rank, e.exit)
	}
}

func (*processes) haveDescendants() bool { return false }

// signal sends the only signal that Windows can.
func (p *processes) signal(sig syscall.Signal) {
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

// source is the launcher's end of a rank's pipe. A child of the rank may keep the
// other end open for ever, so after finish it ends when it runs dry. Pipes have no
// deadlines here, but closing one ends a read.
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

func (s *source) finish() {
	before := s.steps.Load()
	time.AfterFunc(lingerTime, func() {
		if before%2 == 1 && s.steps.Load() == before {
			_ = s.Close()
		} else if !s.done.Load() {
			s.finish()
		}
	})
}
