package wait

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/oriel-rma/oriel/internal/caller"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/errs"
)

const (
	firstRepoll, lastRepoll = 50 * time.Microsecond, 10 * time.Millisecond
	// A wait that has slept this long asks whether its peer has left, and asks again as often.
	suspicion = 100 * time.Millisecond

	// A dormant wait may end a nap late. So a wait becomes dormant only when a nap is little
	// beside its age, and when there are more sleepers than are cheap to wake.
	dormantAge  = 10 * nap
	fewSleepers = 4
	// dormantRepoll is how often a dormant wait tests its condition unwoken, if it has a peer or is on user memory.
	dormantRepoll = 2 * time.Second
)

// sleepers holds the waits that have reached their last stage, so that a hang can explain
// itself and the progress goroutine can wake those that are dormant.
//
// A dormant wait records its word's value, then tests its condition, and then parks. The
// progress goroutine compares the word with that value within a nap of each WakeWaiters.
// So a change that the test has missed is one that the comparison finds, unless the word
// went away from that value for the test and came back. Only user memory can do that.
// The wait looks again after its test to make that rare, and dormantRepoll covers the rest.
type sleepers struct {
	mu sync.Mutex
	pool[sleeper]
}

type sleeper struct {
	word *uint64 // nil unless the wait is dormant
	seen uint64

	text  string
	peer  int
	stack [32]uintptr
	depth int
}

// sleep is the last stage of a wait. It goes back to yielding while there is traffic to serve.
func (w *Waiter) sleep(r Reason, peer func() int, done func() bool) error {
	p, start := w.addSleeper(r), now()
	defer w.removeSleeper(r, p)
	for repoll := firstRepoll; ; repoll = min(2*repoll, lastRepoll) {
		age := now() - start
		dormant := r.mayBeDormant() && age >= dormantAge && w.makeDormant(p, r.word)
		var seen uint32
		if !dormant {
			seen = w.Door.program.listen()
		}
		activity := w.poll(true)
		blocker := Nobody
		if peer != nil {
			blocker = peer()
			w.sleepers.mu.Lock()
			p.value.peer = blocker
			w.sleepers.mu.Unlock()
		}
		// Both are read before done: what the peer did before it left must count.
		failure := w.Job.Err()
		departed := r.Mode&NeedsProgram != 0 && blocker != Nobody && age >= suspicion && w.traffic.Departed(blocker)
		switch {
		case done():
			return nil
		case failure != nil:
			return failure
		case departed && peer() == blocker:
			return r.departure(blocker)
		case activity&Moved != 0 && !dormant:
			if repoll = firstRepoll / 2; w.yield(done) {
				return nil
			}
			continue
		}
		w.traffic.WakeReaders(false)
		w.traffic.Arm()
		switch {
		case dormant && peek(r.word) != p.value.seen:
		case dormant && (peer != nil || r.Mode&onMemory != 0):
			p.park(dormantRepoll, r.cancelled)
		case dormant:
			p.park(forever, r.cancelled)
		case r.Mode&Repoll != 0:
			w.Door.program.sleep(seen, repoll)
		case peer != nil:
			w.Door.program.sleep(seen, suspicion)
		default:
			w.Door.program.sleep(seen, forever)
		}
	}
}

// Abandoned is the error of a wait whose peer has finalized, or else nil. It is for a call that can't block in Until.
// Peer is asked again afterwards, since what that rank sent before it left may have made it needless.
func (w *Waiter) Abandoned(r Reason, peer func() int) error {
	if blocker := peer(); r.Mode&NeedsProgram != 0 && blocker != Nobody && w.traffic.Departed(blocker) && peer() == blocker {
		return r.departure(blocker)
	}
	return nil
}

func (r Reason) departure(peer int) error {
	return errs.New(errs.ProcFailed, "rank %d of the job has called Finalize, but this call still needs it for %s", peer, r.Text)
}

func (w *Waiter) addSleeper(r Reason) *parking[sleeper] {
	w.watch(r, 1)
	w.sleepers.mu.Lock()
	defer w.sleepers.mu.Unlock()
	p := w.sleepers.take()
	p.value.text, p.value.peer, p.value.depth = r.Text, Nobody, runtime.Callers(3, p.value.stack[:])
	return p
}

func (w *Waiter) removeSleeper(r Reason, p *parking[sleeper]) {
	w.watch(r, -1)
	w.sleepers.mu.Lock()
	defer w.sleepers.mu.Unlock()
	if p.value.word != nil {
		p.value.word = nil
		w.Door.state.dormant.Add(-1)
	}
	w.sleepers.give(p)
}

func (w *Waiter) watch(r Reason, delta int32) {
	if r.Mode&onMemory != 0 {
		w.HostWatchers.Add(delta)
		w.Door.state.attention.Add(delta)
	}
}

// makeDormant leaves word to the progress goroutine, unless the sleepers are few. A wait that is dormant stays so.
func (w *Waiter) makeDormant(p *parking[sleeper], word *uint64) bool {
	w.sleepers.mu.Lock()
	defer w.sleepers.mu.Unlock()
	if p.value.word == nil {
		if w.sleepers.n <= fewSleepers {
			return false
		}
		w.Door.state.dormant.Add(1)
		w.Door.WakeIdleProgress() // it may have gone to sleep with no time limit
	}
	p.value.word, p.value.seen = word, peek(word)
	cpu.Acquire()
	return true
}

// wakeDormant wakes the dormant waits whose words have changed, or all of them in a failed job.
// It reports whether any wait is dormant.
func (w *Waiter) wakeDormant() bool {
	if w.Door.state.dormant.Load() == 0 {
		return false
	}
	failed := w.Job.Err() != nil
	w.sleepers.mu.Lock()
	defer w.sleepers.mu.Unlock()
	for _, p := range w.sleepers.taken() {
		if s := &p.value; s.word != nil && (failed || peek(s.word) != s.seen) {
			p.unpark()
		}
	}
	return true
}

// Blocked has a line for each call that is blocked: its name, its place in the
// program, and what and whom it waits for.
func (w *Waiter) Blocked() []string {
	w.sleepers.mu.Lock()
	defer w.sleepers.mu.Unlock()
	var lines []string
	for _, p := range w.sleepers.taken() {
		s := &p.value
		if s.text == "" {
			continue
		}
		site := caller.Of(s.stack[:s.depth])
		line := fmt.Sprintf("blocked in %s at %s: waits for %s", site.Call, site.Place, s.text)
		if s.peer != Nobody {
			line += fmt.Sprintf(", from rank %d", s.peer)
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}
