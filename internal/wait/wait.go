// Package wait does all of a rank's waiting. A wait spins, then yields, then
// sleeps on the rank's doorbell, and until it sleeps it serves the rank's peers.
// A service goroutine serves them when nothing waits.
package wait

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/race"
)

// Activity is what a poll found. Zero lets the poller sleep.
type Activity uint8

// The kinds of activity.
const (
	Moved   Activity = 1 << iota // bytes came in, or a backlog went out: more is likely
	Flushed                      // a batch went out
	Timed                        // something is due later, and nobody will ring for it
)

// Traffic is a rank's communication, which waiting drives.
type Traffic interface {
	// Poll sends and serves what it can without waiting for a peer. Unless it
	// insists, it does nothing while another goroutine is at work there.
	Poll(insist bool) Activity
	// Unread reports whether bytes are waiting that came without a call of Wake.
	Unread() bool
	// WakeReaders wakes the peers that are not reading what we sent; if patient, only
	// those that have read nothing since the last call.
	WakeReaders(patient bool)
	// Arm asks for a call of Wake when there is more to poll.
	Arm()
	// Tend is called each time the service wakes.
	Tend()
	// Departed reports whether peer is known to be in Finalize, with all its
	// messages here, and if not arranges to learn of it.
	Departed(peer int) bool
}

// Job tells of a failure, after which nothing waits.
type Job interface {
	Err() error
}

// Reason is what a wait is for.
type Reason struct {
	Text string // follows "waits for"; a wait with none is a server's, and is never reported
	Mode Mode
}

// Mode says how a wait can end.
type Mode uint8

// The modes.
const (
	NeedsProgram Mode = 1 << iota // only a call by the peer's program ends it
	Repoll                        // it can end without a ring
	onMemory
	OnMemory = onMemory | Repoll // a write to user memory ends it
)

// Nobody is the peer of a wait for no rank in particular.
const Nobody = -1

const (
	pauses          = 100
	networkedPauses = 10 // as long, where each poll is a system call
	yields          = 200
	yieldsPerNudge  = 16

	firstRepoll, lastRepoll = 50 * time.Microsecond, 10 * time.Millisecond
	// A wait that has slept this long asks whether its peer has left.
	suspicion = 100 * time.Millisecond
)

// Config is a rank's circumstances.
type Config struct {
	Door      *Door
	Job       Job
	Annotator *race.Annotator
	// Neighbours is the number of ranks on the host.
	Neighbours int
	Crowded    bool // there are more ranks than cores
	FewPs      bool // ranks and their services have to share Ps
	Networked  bool // there is a network to poll
	Sleepy     bool // never spin
	// HostWatchers counts the sleeping waits on user memory on the whole host.
	HostWatchers *atomic.Int32
}

// Waiter is a rank's way to wait. Any number of goroutines may use it at once.
type Waiter struct {
	Config
	traffic        Traffic
	pauses, yields int
	goschedMask    int
	ticks          uint32
	rivals         rivals

	polled  atomic.Bool // the program has polled since the service last looked
	active  atomic.Bool // there has been traffic since the service last looked
	stopped atomic.Bool
	served  chan struct{}
	blocked blockedSet
}

// New returns a waiter, which is of use once Start has been called.
func New(c Config) *Waiter {
	// A Gosched wakes an idle P's thread, which takes a core from a peer, so it is rare where Ps abound.
	w := &Waiter{Config: c, pauses: pauses, yields: yields, goschedMask: 127}
	if c.FewPs {
		w.goschedMask = 0
	}
	if c.Networked {
		w.pauses = networkedPauses
	}
	if c.Crowded || c.FewPs {
		w.pauses = 0
	}
	if c.Sleepy {
		w.pauses, w.yields = 0, 0
	}
	// The first sleep can come at any time, so it too should find its memory ready.
	w.blocked.remove(w.blocked.add(""))
	c.Door.program.prime()
	c.Door.service.prime()
	return w
}

// Until returns once done does, or with an error if the job has failed or done
// never can. Whoever makes done true must ring this rank's door, unless s says
// otherwise. Peer may be nil; it names a rank of the job that holds the wait up.
func (w *Waiter) Until(s Reason, peer func() int, done func() bool) error {
	w.Annotator.Sync()
	var err error
	if !done() && !w.Spin(done) {
		err = w.block(s, peer, done)
	}
	w.Annotator.Sync()
	return err
}

// SpinOnCount reports whether a count reaches its goal within a moment, before there is
// anything to serve. It is for a wait that is likely to be over before a poll would be.
func (w *Waiter) SpinOnCount(count *atomic.Uint64, goal uint64) bool {
	const glances = 24
	for i := range min(w.pauses, glances) {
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

// Spin is the first, short stage of Until, for callers to whom its arguments are dear.
func (w *Waiter) Spin(done func() bool) bool {
	for i := 0; i < w.pauses; i++ {
		moved := w.pollAsProgram()&Moved != 0
		if done() {
			return true
		}
		if !moved {
			if cpu.Pause(); done() {
				return true
			}
		} else if w.Job.Err() == nil {
			i = 0
		}
	}
	return false
}

func (w *Waiter) block(s Reason, peer func() int, done func() bool) error {
	for !w.yield(done) {
		if finished, err := w.sleep(s, peer, done); finished || err != nil {
			return err
		}
	}
	return nil
}

// yield gives the core away by count and not by time, so that each of a crowd of ranks gets its turns.
func (w *Waiter) yield(done func() bool) (finished bool) {
	if w.rivals.present() {
		return w.Spin(done)
	}
	w.Door.state.yielding.Add(1)
	for i := 1; i <= w.yields && w.Job.Err() == nil; i++ {
		moved := w.pollAsProgram()&Moved != 0
		if finished = done(); finished {
			break
		}
		if moved {
			if finished = w.Spin(done); finished {
				break
			}
			i = 0
			continue
		}
		if i%yieldsPerNudge == 0 {
			w.traffic.WakeReaders(true)
		}
		prompt := w.relax(i)
		if finished = done(); finished || !prompt {
			break
		}
	}
	w.Door.state.yielding.Add(-1)
	if finished && w.traffic.Unread() {
		w.Door.WakeIdleProgress() // a peer may have left its nudge out, counting on us
	}
	return finished
}

// relax lets others run, and reports whether they gave the core back promptly.
func (w *Waiter) relax(round int) (prompt bool) {
	start := now()
	if round&w.goschedMask == 0 {
		runtime.Gosched()
	}
	if !w.FewPs || round%4 == 0 {
		yieldCore()
	}
	return w.rivals.note(start, now(), w.Neighbours)
}

// sleep returns when the wait is over, or when there is traffic to serve.
func (w *Waiter) sleep(s Reason, peer func() int, done func() bool) (finished bool, err error) {
	record := w.blocked.add(s.Text)
	defer w.blocked.remove(record)
	if s.Mode&onMemory != 0 {
		w.watch(1)
		defer w.watch(-1)
	}
	start := time.Now()
	for repoll := firstRepoll; ; repoll = min(2*repoll, lastRepoll) {
		ticket := w.Door.program.listen()
		activity := w.poll(true)
		blocker := Nobody
		if peer != nil {
			blocker = peer()
			w.blocked.setPeer(record, blocker)
		}
		// Both are read before done: what the peer did before it left must count.
		failure := w.Job.Err()
		departed := s.Mode&NeedsProgram != 0 && blocker != Nobody &&
			time.Since(start) >= suspicion && w.traffic.Departed(blocker)
		switch {
		case done():
			return true, nil
		case failure != nil:
			return false, failure
		case departed && peer() == blocker:
			return false, errs.New(errs.ProcFailed,
				"rank %d of the job has called Finalize, but this call still needs it for %s", blocker, s.Text)
		case activity&Moved != 0:
			if w.yields > 0 {
				return false, nil
			}
			continue
		}
		w.traffic.WakeReaders(false)
		w.traffic.Arm()
		limit := forever
		if s.Mode&Repoll != 0 {
			limit = repoll
		} else if peer != nil {
			limit = suspicion
		}
		w.Door.program.sleep(ticket, limit)
	}
}

func (w *Waiter) watch(delta int32) {
	w.HostWatchers.Add(delta)
	w.Door.state.watchers.Add(delta)
}

// SpinWithoutPolling waits, serving nothing, for what another CPU is about to finish. It is
// for waits inside a request's handler.
func (w *Waiter) SpinWithoutPolling(done func() bool) error {
	for i, nap := 1, firstRepoll; !done(); i++ {
		if err := w.Job.Err(); err != nil {
			return err
		}
		switch {
		case i <= w.pauses:
			cpu.Pause()
		case i <= w.pauses+yields:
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
func (w *Waiter) Pauses() int { return w.pauses }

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
