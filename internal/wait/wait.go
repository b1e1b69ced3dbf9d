package wait

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/profile"
	"github.com/oriel-rma/oriel/internal/race"
)

// Activity is what a poll found. Zero lets the poller sleep.
type Activity uint8

// The kinds of activity.
const (
	Moved   Activity = 1 << iota // bytes came in, or a backlog went out: more is likely
	Flushed                      // a batch went out
	Timed                        // something is due later, and nobody will wake the rank for it
)

// Traffic is a rank's communication, which waiting drives.
type Traffic interface {
	// Poll sends and serves what it can without waiting for a peer. Unless it
	// insists, it does nothing while another goroutine is at work there.
	Poll(insist bool) Activity
	// Unread reports whether bytes are waiting that came without a call of TransportReady.
	Unread() bool
	// WakeReaders wakes the peers that are not reading what we sent; if stalledOnly, only
	// those that have read nothing since the last call.
	WakeReaders(stalledOnly bool)
	// Arm asks for a call of TransportReady when there is more to poll.
	Arm()
	// Tend is called each time the progress goroutine wakes.
	Tend()
	// Departed reports whether peer is known to be in Finalize, with all its
	// messages here, and if not arranges to learn of it.
	Departed(peer int) bool
}

// Job tells of a failure, after which nothing waits.
type Job interface {
	Err() error
}

// Nobody is the peer of a wait for no rank in particular.
const Nobody = -1

const (
	pauses          = 100
	networkedPauses = 10 // as long, where each poll is a system call
	yields          = 200
	yieldsPerWake   = 16
	ranksPerCore    = 32   // beyond this a host is so crowded that waits wake less often
	maxRestarts     = 1000 // of spinning, so that steady traffic can't hide the end of a context
)

// Config is a rank's circumstances.
type Config struct {
	Door      *Door
	Job       Job
	Annotator *race.Annotator
	// Neighbours is the number of ranks on the host.
	Neighbours int
	Index      int    // this rank's among them
	Cores      *Cores // nil leaves it to the kernel where this rank runs
	Crowded    bool   // there are more ranks than cores
	FewPs      bool   // ranks and their progress goroutines have to share Ps
	Networked  bool   // there is a network to poll
	Sleepy     bool   // never spin
	// HostWatchers counts the sleeping waits on user memory on the whole host.
	HostWatchers *atomic.Int32
}

// Waiter is a rank's way to wait. Any number of goroutines may use it at once.
type Waiter struct {
	Config
	Profile *profile.Recorder // nil if there is none; it is set before the program runs

	traffic     Traffic
	pauses      atomic.Int32 // the progress goroutine may read it while SetCrowded writes
	crowd       atomic.Int32 // how many times ranksPerCore there are, and at least 1
	yields      int
	goschedMask int
	calls       uint32 // of Polled
	contention  contention
	spreader    spreader

	polled     atomic.Bool // the program has polled since the progress goroutine last looked
	active     atomic.Bool // there has been traffic since the progress goroutine last looked
	stopped    atomic.Bool
	yielders   atomic.Int32 // waits in their second stage
	ended      chan struct{}
	sleepers   sleepers
	background background
	life       life
}

// New returns a waiter, which is of use once Start has been called.
func New(c Config) *Waiter {
	// A Gosched wakes an idle P's thread, which takes a core from a peer, so it is rare where Ps abound.
	w := &Waiter{Config: c, yields: yields, goschedMask: 127}
	w.life.ctx, w.life.cancel = context.WithCancelCause(context.Background())
	if c.FewPs {
		w.goschedMask = 0
	}
	if w.SetCrowded(c.Crowded); c.Sleepy {
		w.yields = 0
	}
	// The first sleep can come at any time, so it too should find its memory ready.
	w.sleepers.give(w.sleepers.take())
	for _, b := range [...]*bell{&c.Door.program, &c.Door.progress} {
		b.mu.Lock()
		b.parked.give(b.parked.take())
		b.mu.Unlock()
	}
	return w
}

// SetCrowded corrects Config.Crowded, once the host's ranks have met and before the program runs.
func (w *Waiter) SetCrowded(crowded bool) {
	w.crowd.Store(1)
	if crowded {
		w.crowd.Store(int32(max(w.Neighbours/(ranksPerCore*runtime.NumCPU()), 1)))
	}
	switch w.Crowded = crowded; {
	case crowded || w.FewPs || w.Sleepy:
		w.pauses.Store(0)
	case w.Networked:
		w.pauses.Store(networkedPauses)
	default:
		w.pauses.Store(pauses)
	}
}

// Period is how often to do what a rank would do every d. On a host with very many ranks for each core it is
// longer, or the wake-ups of those that wait would take the cores from those that they wait for.
func (w *Waiter) Period(d time.Duration) time.Duration { return d * time.Duration(w.crowd.Load()) }

// Until returns once done does, or with an error if the job has failed or done
// never can. Whoever makes done true must call WakeWaiters on this rank's door, unless
// r's Mode says otherwise. Peer may be nil; it names a rank of the job that holds the wait up.
func (w *Waiter) Until(r Reason, peer func() int, done func() bool) error {
	return w.UntilContext(context.Background(), r, peer, done)
}

// UntilContext is Until, but returns the context's error, as it is, if the context ends first.
// A wait that is over is no error, and a failed job's error comes before the context's.
func (w *Waiter) UntilContext(ctx context.Context, r Reason, peer func() int, done func() bool) error {
	w.Annotator.Sync()
	var err error
	switch {
	case done():
	case w.Profile != nil:
		err = w.profiledWait(ctx, r, peer, done)
	default:
		err = w.stages(ctx, r, peer, done)
	}
	w.Annotator.Sync()
	return err
}

// stages spins, yields and sleeps.
func (w *Waiter) stages(ctx context.Context, r Reason, peer func() int, done func() bool) error {
	if inCrowd := w.hasCrowd() && r.namesWord(); !inCrowd && (w.spin(done) || w.yield(ctx, r, done)) {
		return nil
	}
	return w.sleep(ctx, r, peer, done)
}

// hasCrowd reports whether many waits of this rank are young. Were all to spin and yield, the one whose word has
// changed would queue for a P behind the rest. So the listener polls and watches the others' words, and those sleep at once.
func (w *Waiter) hasCrowd() bool { return w.yielders.Load()+w.sleepers.young.Load() > fewSleepers }

// SpinOnCount reports whether a count reaches its goal within a moment, before there is
// anything to serve. It is for a wait that is likely to be over before a poll would be.
func (w *Waiter) SpinOnCount(count *atomic.Uint64, goal uint64) bool {
	const looks = 24
	for i := range min(w.Pauses(), looks) {
		// To look at once would only take the cache line from whoever is about to write it.
		if i >= 2 && count.Load() >= goal {
			return true
		}
		if w.traffic.Unread() {
			break
		}
		cpu.Pause()
	}
	return false
}

// Spin runs only Until's first stage, so that a caller can avoid building Until's arguments.
func (w *Waiter) Spin(done func() bool) bool {
	if w.Profile != nil {
		return w.profiledSpin(done)
	}
	return w.spin(done)
}

func (w *Waiter) spin(done func() bool) bool {
	for i, restarts := 0, 0; i < w.Pauses(); i++ {
		moved := w.pollAsProgram()&Moved != 0
		if done() {
			return true
		}
		if !moved {
			if cpu.Pause(); done() {
				return true
			}
		} else if restarts++; restarts < maxRestarts && w.Job.Err() == nil {
			i = 0
		}
	}
	return false
}

// yield gives the core away by count and not by time, so that each of a crowd of ranks gets its turns.
func (w *Waiter) yield(ctx context.Context, r Reason, done func() bool) (finished bool) {
	if w.contention.present() {
		return w.spin(done)
	}
	w.yielders.Add(1)
	w.Door.state.yielding.Add(1)
	for i := 1; i <= w.yields && w.Job.Err() == nil && ctx.Err() == nil; i++ {
		moved := w.pollAsProgram()&Moved != 0
		if finished = done(); finished {
			break
		}
		if moved {
			if finished = w.spin(done); finished {
				break
			}
			i = w.restart(i)
			continue
		}
		if i%yieldsPerWake == 0 {
			w.traffic.WakeReaders(true)
		}
		if w.sleepers.young.Load() != 0 && w.hasCrowd() && r.namesWord() {
			break // the listener can watch this wait's word too
		}
		prompt := w.relax(i)
		if finished = done(); finished || !prompt {
			break
		}
	}
	w.yielders.Add(-1)
	w.stopYielding(finished)
	return finished
}

// yieldAsListener is yield for a whole crowd. Meanwhile nobody is on the doorbell and the transport
// is not armed, so an event wakes the follower that it concerns and no other goroutine.
// It ends at the limit however busy the crowd is, or the listener would never ask whether its own peer has left.
func (w *Waiter) yieldAsListener(ctx context.Context, limit time.Duration, done func() bool) (finished bool) {
	w.Door.state.yielding.Add(1)
	for i := 1; i <= w.yields && now() < limit && w.Job.Err() == nil && ctx.Err() == nil; i++ {
		moved := w.pollAsProgram()&Moved != 0
		woke := w.wakeFollowers()
		if finished = done(); finished {
			break
		}
		if woke {
			runtime.Gosched() // the follower is queued on this P
		}
		if woke || moved {
			i = w.restart(i)
			continue
		}
		if i%yieldsPerWake == 0 {
			w.traffic.WakeReaders(true)
		}
		if !w.relax(i) {
			break
		}
	}
	w.stopYielding(finished)
	return finished
}

func (w *Waiter) stopYielding(finished bool) {
	if w.Door.state.yielding.Add(-1); finished && w.traffic.Unread() {
		w.Door.WakeIdleProgress() // a peer may have skipped WakePoller's wake-up, counting on this wait
	}
}

// restart is the round from which a yielding stage goes on after it has found traffic. The stage starts
// again, because more is likely. But while waits are dormant it runs on to its end, or steady
// traffic would keep a wait from joining them, and the progress goroutine from waking them.
func (w *Waiter) restart(round int) int {
	if w.Door.state.dormant.Load() != 0 {
		return round
	}
	return 0
}

// hasCompany reports whether another wait of this rank may need the P of one that yields.
func (w *Waiter) hasCompany() bool { return w.yielders.Load() > 1 || w.sleepers.young.Load() != 0 }

// relax lets others run, and reports whether they gave the core back promptly.
func (w *Waiter) relax(round int) (prompt bool) {
	start := now()
	if round&w.goschedMask == 0 || w.hasCompany() {
		runtime.Gosched()
	}
	if !w.FewPs || round%4 == 0 {
		yieldCore()
	}
	end := now()
	if end-start > switchTime && w.Cores != nil && w.Neighbours > 1 && w.Pauses() > 0 { // each rank can have a core
		w.spread(end)
	}
	return w.contention.note(start, end, w.Neighbours)
}

// SpinWithoutPolling waits, serving nothing, for what another CPU is about to finish. It is
// for waits inside the handler of a frame.
func (w *Waiter) SpinWithoutPolling(done func() bool) error {
	for i, nap := 1, firstRepoll; !done(); i++ {
		if err := w.Job.Err(); err != nil {
			return err
		}
		switch {
		case i <= w.Pauses():
			cpu.Pause()
		case i <= w.Pauses()+yields:
			if !w.relax(i) {
				i += yields
			}
		default:
			time.Sleep(nap)
			nap = min(2*nap, time.Millisecond)
		}
	}
	return nil
}

// Pauses is how often a caller that watches for one thing itself may pause before it has to call Until.
func (w *Waiter) Pauses() int { return int(w.pauses.Load()) }

func (w *Waiter) pollAsProgram() Activity {
	if !w.polled.Load() {
		w.polled.Store(true)
	}
	return w.poll(false)
}

func (w *Waiter) poll(insist bool) Activity {
	activity := w.traffic.Poll(insist)
	if activity&(Moved|Flushed) != 0 {
		if !w.active.Load() {
			w.active.Store(true)
		}
		w.Door.WakeWaiters() // it may be what another goroutine waits for
	}
	return activity
}
