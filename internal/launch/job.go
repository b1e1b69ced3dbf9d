package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/oriel-rma/oriel/internal/awake"
	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/errs"
)

const (
	leaveTime         = 400 * time.Millisecond // for survivors to leave by themselves, after any grace period
	reportTime        = 400 * time.Millisecond // for ranks to say where they are blocked
	reportTimePerRank = 2 * time.Millisecond
	echoTime          = 250 * time.Millisecond // a signal repeated this soon counts as one
	flushTime         = time.Second            // for a stalled reader, once told to stop
)

// job is a running job. Its fields belong to the goroutine in run.
type job struct {
	Spec
	commands []command
	monitor  *monitor
	server   *server
	console  *console
	running  int // ranks
	outputs  []Source
	copying  sync.WaitGroup

	// What run waits for. Each is nil while it can't happen, or once it has.
	signals      chan os.Signal
	cancelled    <-chan struct{}
	timeout      <-chan time.Time
	failed       <-chan struct{}
	announceTime <-chan time.Time
	killTime     <-chan struct{}

	ending      bool
	killAt      time.Time
	stopKill    context.CancelFunc
	hurried     bool     // told from outside to stop, so don't wait long for a reader
	verdict     *verdict // set if the launcher ended the job before any rank failed, or has announced the failure
	err         error
	interrupt   syscall.Signal // the first signal that asked the job to stop
	interruptAt time.Time
}

func newJob(s Spec, commands []command) (*job, error) {
	cfg, _ := config.LoadFrom(s.Env) // a bad value is for the ranks to report
	j := &job{Spec: s, commands: commands, monitor: newMonitor(len(commands)), console: newConsole(s), stopKill: func() {}}
	j.monitor.grace, j.failed = cfg.Grace, j.monitor.failed
	var err error
	j.server, err = newServer(j.monitor, newProfiles(len(commands), s.Writable), s.Site.Layout(), s.overPort || !inheritsSockets)
	return j, err
}

func (j *job) run(ctx context.Context) (status int, err error) {
	defer func() { j.stopKill() }()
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
	for j.running > 0 || j.killTime != nil && j.Site.HasDescendants() {
		j.handleEvent(ctx)
		if j.running == 0 && j.ending {
			j.killAfter(leaveTime) // the grace period is for ranks alone
		}
	}
	return j.finish(ctx), j.err
}

func (j *job) startAll(ctx context.Context) {
	for _, c := range j.commands {
		for !j.ending && (len(j.signals) > 0 || ctx.Err() != nil) {
			j.handleEvent(ctx)
		}
		if j.interrupt != 0 {
			j.stop(verdict{status: statusSignalBase + int(j.interrupt)}, leaveTime)
		}
		if j.ending {
			return
		}
		if err := j.start(c); err != nil {
			var status int
			status, j.err = CannotRun(fmt.Sprintf("%s as rank %d of %d", c.Args[0], c.Rank, len(j.commands)), err)
			j.stop(verdict{status: status}, 0)
			return
		}
	}
	if j.Started != nil {
		j.Started()
	}
}

func (j *job) start(c command) error {
	port := j.server.portVariables(c.Rank)
	c.Socket = port == nil
	c.Env = slices.Concat(c.Env, port, []string{"PMI_RANK=" + strconv.Itoa(c.Rank), "PMI_SIZE=" + strconv.Itoa(len(j.commands))})
	j.server.setProgram(c.Rank, c.program)
	streams, err := j.Site.Start(c.Command)
	if err != nil {
		return err
	}
	j.running++
	j.outputs = append(j.outputs, streams.Stdout, streams.Stderr)
	j.copying.Go(func() { copyLines(j.console.stdout, streams.Stdout, c.Rank) })
	j.copying.Go(func() { copyLines(j.console.stderr, streams.Stderr, c.Rank) })
	if c.Socket {
		j.server.adopt(streams.PMI, c.Rank)
	}
	return nil
}

func (j *job) exited(e Exit) {
	j.running--
	j.monitor.exited(e)
}

func (j *job) handleEvent(ctx context.Context) {
	select {
	case <-j.Site.Changed():
		j.Site.Reap(j.exited)
	case <-j.failed:
		j.failed = nil
		if grace := j.monitor.gracePeriod(); !j.ending {
			j.killAfter(max(grace, grace+leaveTime)) // the sum may overflow
			if grace > 0 {
				j.announceTime = time.After(leaveTime)
			}
		}
	case <-j.announceTime:
		j.announceTime = nil
		j.announce()
	case <-j.killTime:
		j.killTime = nil
		j.Site.Reap(j.exited)
		j.monitor.killing()
		j.Site.Signal(syscall.SIGKILL)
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
			j.Site.Signal(sig)
		} else if time.Since(j.interruptAt) > echoTime {
			j.stop(verdict{statusSignalBase + int(sig), "the job was killed on a second signal, " + signalName(sig)}, 0)
		}
	default:
		j.Site.Signal(sig)
		suspendOn(sig)
	}
}

// explain has the ranks print where they are blocked, and then ends the job.
func (j *job) explain(v verdict) {
	j.hurried = true
	if j.monitor.hasFailed() {
		j.killAfter(reportTime)
	} else if !j.ending {
		j.stop(v, reportTime+time.Duration(len(j.commands))*reportTimePerRank)
		j.Site.Signal(syscall.SIGQUIT)
	}
}

// stop ends the job for a reason of the launcher's own, which counts only if no rank has failed.
func (j *job) stop(v verdict, delay time.Duration) {
	if j.verdict == nil && !j.monitor.hasFailed() {
		j.verdict = &v
	}
	j.killAfter(delay)
}

// killAfter kills what is left of the job after delay, unless that is due sooner.
func (j *job) killAfter(delay time.Duration) {
	if j.ending && (j.killTime == nil || time.Until(j.killAt) <= delay) {
		return
	}
	j.stopKill()
	var timer context.Context
	timer, j.stopKill = awake.WithTimeout(context.Background(), delay)
	j.ending, j.killAt, j.killTime = true, time.Now().Add(delay), timer.Done()
}

// announce gives the verdict early, so that the user need not wait through the grace period for it.
func (j *job) announce() {
	if v := j.monitor.verdict(j.interrupt); j.verdict == nil && v.message != "" {
		j.verdict = &verdict{status: v.status}
		j.copying.Go(func() { j.console.say("oriel: " + v.message) })
	}
}

// finish passes on what the ranks left unread, and gives the verdict. That waits
// until now because a rank's exit may overtake its last messages.
func (j *job) finish(ctx context.Context) (status int) {
	if j.monitor.hasFailed() || j.ending {
		j.Site.Signal(syscall.SIGKILL)
	}
	for _, s := range j.outputs {
		s.Finish()
	}
	j.server.close()
	v := j.monitor.verdict(j.interrupt)
	cause := v.message
	if j.verdict != nil {
		v = *j.verdict
	}
	if err := j.server.profiles.close(v.status, cmp.Or(v.message, cause)); err != nil {
		j.copying.Go(func() { j.console.say("oriel: " + errs.Detail(err)) })
		v.status = cmp.Or(v.status, statusFailed)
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
