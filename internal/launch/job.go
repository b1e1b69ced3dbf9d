package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/oriel-rma/oriel/internal/errs"
)

const (
	graceTime         = 400 * time.Millisecond // for survivors to leave by themselves
	reportTime        = 400 * time.Millisecond // for ranks to say where they are blocked
	reportTimePerRank = 2 * time.Millisecond
	echoTime          = 250 * time.Millisecond // a signal repeated this soon counts as one
	flushTime         = time.Second            // for a stalled reader, once told to stop
)

// job is a running job. Its fields belong to the goroutine in run.
type job struct {
	Spec
	monitor *monitor
	server  *server
	console *console
	procs   *processes
	outputs []*source
	copying sync.WaitGroup
	over    chan struct{} // closed when no rank is left

	// What run waits for. Each is nil while it can't happen, or once it has.
	signals   chan os.Signal
	cancelled <-chan struct{}
	timeout   <-chan time.Time
	failed    <-chan struct{}
	killTime  <-chan time.Time

	ending      bool
	hurried     bool     // told from outside to stop, so don't wait long for a reader
	verdict     *verdict // set if the launcher ended the job before any rank failed
	err         error
	interrupt   syscall.Signal // the first signal that asked the job to stop
	interruptAt time.Time
}

func newJob(s Spec) (*job, error) {
	j := &job{Spec: s, monitor: newMonitor(s.Ranks), console: newConsole(s), over: make(chan struct{})}
	j.failed = j.monitor.failed
	var err error
	if j.server, err = newServer(j.monitor, s.overPort || !inheritsSockets); err != nil {
		return nil, err
	}
	j.procs = newProcesses(s.Ranks)
	return j, nil
}

func (j *job) run(ctx context.Context) (status int, err error) {
	defer j.procs.release()
	j.cancelled = ctx.Done()
	if j.Timeout > 0 {
		j.timeout = time.After(j.Timeout)
	}
	if j.ForwardSignals {
		j.signals = make(chan os.Signal, 16)
		for _, sig := range caughtSignals() {
			if !signal.Ignored(sig) { // as under nohup
				signal.Notify(j.signals, sig)
			}
		}
		defer signal.Stop(j.signals)
	}
	j.startAll(ctx)
	for j.procs.running > 0 || j.killTime != nil && j.procs.haveDescendants() {
		j.handleEvent(ctx)
	}
	close(j.over)
	return j.finish(ctx), j.err
}

func (j *job) startAll(ctx context.Context) {
	for rank := range j.Ranks {
		for !j.ending && (len(j.signals) > 0 || ctx.Err() != nil) {
			j.handleEvent(ctx)
		}
		if j.interrupt != 0 {
			j.stop(verdict{status: statusSignalBase + int(j.interrupt)}, graceTime)
		}
		if j.ending {
			return
		}
		if err := j.start(rank); err != nil {
			var status int
			status, j.err = cannotRun(fmt.Sprintf("%s as rank %d of %d", j.name, rank, j.Ranks), err)
			j.stop(verdict{status: status}, 0)
			return
		}
	}
	if j.Started != nil {
		j.Started()
	}
}

func (j *job) handleEvent(ctx context.Context) {
	select {
	case <-j.procs.changed:
		j.procs.reap(j.monitor.exited)
	case <-j.failed:
		j.failed = nil
		j.killAfter(graceTime)
	case <-j.killTime:
		j.killTime = nil
		j.procs.reap(j.monitor.exited)
		j.monitor.killing()
		j.procs.signal(syscall.SIGKILL)
	case err := <-j.console.broken:
		j.stop(brokenOutput(err), 0)
	case <-j.timeout:
		j.timeout = nil
		j.explain(verdict{statusTimeout, fmt.Sprintf("the job was stopped at its timeout of %v", j.Timeout)})
	case <-j.cancelled:
		j.cancelled, j.hurried, j.err = nil, true, context.Cause(ctx)
		j.stop(verdict{status: statusFailed}, 0)
	case sig := <-j.signals:
		if number, ok := sig.(syscall.Signal); ok {
			j.handleSignal(number)
		}
	}
}

func (j *job) handleSignal(sig syscall.Signal) {
	switch sig {
	case syscall.SIGPIPE: // caught only so that a write returns its error
	case syscall.SIGQUIT:
		j.explain(verdict{statusSignalBase + int(sig), "the job was stopped by SIGQUIT"})
	case syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP:
		// The ranks get one chance to stop in their own way.
		j.hurried = true
		if j.interrupt == 0 {
			j.interrupt, j.interruptAt = sig, time.Now()
			j.procs.signal(sig)
		} else if time.Since(j.interruptAt) > echoTime {
			j.stop(verdict{statusSignalBase + int(sig), "the job was killed on a second signal, " + signalName(sig)}, 0)
		}
	default:
		j.procs.signal(sig)
		suspendOn(sig)
	}
}

// explain has the ranks print where they are blocked, and then ends the job.
func (j *job) explain(v verdict) {
	j.hurried = true
	if !j.ending && !j.monitor.hasFailed() {
		j.stop(v, reportTime+time.Duration(j.Ranks)*reportTimePerRank)
		j.procs.signal(syscall.SIGQUIT)
	}
}

// stop ends the job for a reason of the launcher's own, unless it is ending already.
func (j *job) stop(v verdict, delay time.Duration) {
	if j.verdict == nil && !j.monitor.hasFailed() {
		j.verdict = &v
	}
	j.killAfter(delay)
}

func (j *job) killAfter(delay time.Duration) {
	if !j.ending {
		j.ending, j.killTime = true, time.After(delay)
	}
}

// finish passes on what the ranks left unread, and gives the verdict. That waits
// until now because a rank's exit may overtake its last messages.
func (j *job) finish(ctx context.Context) (status int) {
	if j.monitor.hasFailed() || j.ending {
		j.procs.signal(syscall.SIGKILL)
	}
	for _, s := range j.outputs {
		s.finish()
	}
	j.server.close()
	v := j.monitor.verdict(j.interrupt)
	if j.verdict != nil {
		v = *j.verdict
	}
	flushed := make(chan int, 1)
	go func() { flushed <- j.flush(v) }()

	var giveUp <-chan time.Time
	for {
		if j.hurried && giveUp == nil {
			giveUp = time.After(flushTime)
		}
		select {
		case status := <-flushed:
			return status
		case <-giveUp:
			return max(v.status, statusFailed)
		case <-j.timeout:
			j.hurried = true
		case <-j.cancelled:
			j.cancelled, j.hurried, j.err = nil, true, context.Cause(ctx)
		case sig := <-j.signals:
			j.hurried = j.hurried || sig == syscall.SIGINT || sig == syscall.SIGTERM || sig == syscall.SIGHUP || sig == syscall.SIGQUIT
		}
	}
}

func (j *job) flush(v verdict) (status int) {
	j.copying.Wait()
	if v.status == 0 && len(j.console.broken) > 0 {
		v = brokenOutput(<-j.console.broken)
	}
	if v.message != "" {
		j.console.say("oriel: " + v.message)
	}
	return v.status
}

func brokenOutput(err error) verdict {
	if errors.Is(err, syscall.EPIPE) { // the reader has had enough, as head does
		return verdict{status: statusSignalBase + int(syscall.SIGPIPE)}
	}
	return verdict{statusFailed, "cannot write the job's output: " + errs.Detail(err)}
}
