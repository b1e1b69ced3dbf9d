package job

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/boot"
	"github.com/oriel-rma/oriel/internal/caller"
	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/launch"
	"github.com/oriel-rma/oriel/internal/profile/report"
)

// leaveTime is how long a managed rank has to end by itself after another's failure, unless its grace period is longer.
const leaveTime = 500 * time.Millisecond

// process is the ending of a rank that has a process to itself.
type process struct {
	boot     boot.Job
	profiles *profiles
	grace    time.Duration
	failedAt atomic.Pointer[time.Time]
	told     sync.Once  // the user has been told of the job's failure, if that is this rank's to do
	exiting  sync.Mutex // never unlocked
	finished chan struct{}
	watcher  sync.WaitGroup
	watched  <-chan struct{}
}

// Start joins the job that a launcher started. With none it runs cfg.NP or else
// ranks copies of the program and exits, or is a job of one. A managed rank ends
// when another fails, whatever its program is doing.
func Start(cfg config.Config, ranks int, managed bool) (*Rank, error) {
	job, err := boot.Join(cfg)
	if err != nil {
		warnOfNames() // one of them may be the cause
		return nil, err
	}
	if job != nil && job.Size() == 1 && !job.Supervised() && cfg.NP > 1 {
		fmt.Fprintf(os.Stderr, "oriel: warning: ORIEL_NP=%d is ignored, since a launcher started this process as a job of one rank: "+
			"for %[1]d ranks, ask that launcher for them, or use oriel run -n %[1]d %s\n", cfg.NP, os.Args[0])
	}
	if job == nil {
		if err := runCopies(cmp.Or(cfg.NP, ranks), cfg); err != nil {
			return nil, err
		}
		job = boot.InProcess(1)[0]
	}
	if job.Rank() == 0 {
		warnOfNames()
	}
	if job.Size() > 1 {
		job.AskForGrace(cfg.Grace)
		spareP()
	}
	quit := make(chan os.Signal, 1)
	signal.Notify(quit, syscall.SIGQUIT)
	var rt *backend.Runtime
	profiles, err := openProfiles(job, cfg)
	if err == nil {
		rt, err = join(job, cfg, quit)
	}
	if err != nil {
		signal.Stop(quit)
		profiles.abandon()
		if managed {
			failToStart(job, err)
		}
		return nil, err
	}
	profiles.follow(rt)
	p := &process{boot: job, profiles: profiles, grace: cfg.Grace, finished: make(chan struct{})}
	r := newRank(rt, p, cfg)
	p.watched = rt.Watch("", func(_ int, cause error) { p.fail(r, 1, cause) })
	p.watcher.Go(func() { p.watch(r, quit, managed) })
	return r, nil
}

// warnOfNames tells the user of mistyped variables, once however many jobs the process runs.
var warnOfNames = sync.OnceFunc(func() { config.Warn(os.Stderr, os.Environ()) })

// join starts the runtime, and meanwhile answers SIGQUIT.
func join(job boot.Job, cfg config.Config, quit <-chan os.Signal) (*backend.Runtime, error) {
	site, joined := caller.Here(), make(chan struct{})
	defer close(joined)
	go func() {
		select {
		case <-joined:
		case <-quit:
			fmt.Fprintf(os.Stderr, "oriel: rank %d: blocked in %s at %s: waits for every rank to start\n", job.Rank(), site.Call, site.Place)
			endOnQuit(job)
		}
	}()
	return backend.Join(job, cfg)
}

// endOnQuit gives the other ranks time to speak. Oriel's launcher ends the job itself.
func endOnQuit(job boot.Job) {
	if !job.Supervised() {
		time.Sleep(leaveTime / 2)
		os.Exit(128 + int(syscall.SIGQUIT))
	}
}

// runCopies returns only if there is no need for copies, or no way to run them.
func runCopies(n int, cfg config.Config) error {
	if err := checkSize(n, config.MaxLocalRanks); err != nil || n == 1 {
		return err
	}
	if err := report.CheckDirs(cfg.Profile, cfg.CPUProfile); err != nil {
		return err
	}
	status, err := launch.Self(n, cfg.Profile, cfg.CPUProfile)
	if err == nil {
		os.Exit(status)
	}
	return err
}

func failToStart(job boot.Job, err error) {
	if job.Supervised() && errors.Is(err, errs.ProcFailed) {
		os.Exit(1) // the launcher names the rank that is to blame
	}
	if message := fmt.Sprintf("rank %d could not start: %v", job.Rank(), err); !job.Entrust(message) {
		fmt.Fprintln(os.Stderr, "oriel:", message)
	}
	job.Abort(1)
	os.Exit(1)
}

func (p *process) watch(r *Rank, quit chan os.Signal, managed bool) {
	defer signal.Stop(quit)
	failed := r.Runtime.Failed()
	var overdue <-chan time.Time
	updateTime := p.profiles.update()
	for {
		select {
		case <-p.finished:
			return
		case <-updateTime:
			updateTime = p.profiles.update()
		case <-quit:
			r.explain()
			p.profiles.save()
			endOnQuit(p.boot)
		case <-p.boot.Orphaned():
			os.Exit(1)
		case <-failed:
			r.FollowExit()
			p.failedAt.CompareAndSwap(nil, new(time.Now()))
			if failed = nil; managed {
				overdue = time.After(max(p.grace, leaveTime))
			}
			p.profiles.save()
		case <-overdue:
			p.abort(r, 1, r.Runtime.Err())
		}
	}
}

func (p *process) finalizing() { p.profiles.finalizing() }

func (p *process) finalized() error {
	close(p.finished)
	p.watcher.Wait()
	<-p.watched
	return p.profiles.write()
}

func (p *process) fail(r *Rank, status int, cause error) {
	p.told.Do(func() {
		rt := r.Runtime
		first := rt.Fail(status, summary(cause))
		p.failedAt.CompareAndSwap(nil, new(time.Now()))
		switch f := rt.Failure(); {
		case f.Succeeded():
			if p.boot.Supervised() {
				p.boot.Abort(0)
			}
		case first:
			p.tell(rt.Rank(), status, cause.Error())
		case p.boot.Supervised() && f.Rank == rt.Rank() && !f.Reported, !p.boot.Supervised() && rt.ClaimReport(f):
			p.tell(f.Rank, cmp.Or(f.Status, 1), f.Cause)
		}
	})
}

// tell gives the user the job's one message.
func (p *process) tell(rank, status int, cause string) {
	if message := fmt.Sprintf("rank %d failed: %s", rank, cause); !p.boot.Report(message) {
		fmt.Fprintln(os.Stderr, "oriel:", message)
	}
	if p.boot.Supervised() {
		p.boot.Abort(status)
	}
}

func (p *process) abort(r *Rank, status int, cause error) {
	p.exiting.Lock()
	p.fail(r, status, cause)
	p.profiles.save()
	status = r.Runtime.Failure().Status
	if p.boot.Linger(); !p.boot.Supervised() {
		p.outlastGrace()
		p.boot.Abort(status) // if this rank merely exited first, mpiexec would report the signal that it kills the rest with
	}
	os.Exit(status)
}

// outlastGrace lets the other ranks have their grace period, since other launchers kill every rank when one exits.
func (p *process) outlastGrace() {
	if p.boot.Size() == 1 || p.grace == 0 {
		return
	}
	allHere := make(chan struct{})
	go func() {
		// If a rank is gone, a launcher that kills the rest has done so.
		if _, err := p.boot.Allgather(nil); err == nil || errors.Is(err, errs.ProcFailed) {
			close(allHere)
		}
	}()
	select {
	case <-allHere:
	case <-time.After(p.grace - time.Since(*p.failedAt.Load())):
	}
}
