package wait

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oriel-rma/oriel/internal/caller"
)

// Blocked has a line for each call that is blocked: its name, its place in the
// program, and what and whom it waits for.
func (w *Waiter) Blocked() []string {
	w.sleepers.mu.Lock()
	defer w.sleepers.mu.Unlock()
	var lines []string
	for _, p := range w.sleepers.taken() {
		s := &p.value
		if s.Text == "" {
			continue
		}
		site := s.site()
		line := fmt.Sprintf("blocked in %s at %s: waits for %s", site.Call, site.Place, s.Text)
		if s.peer != Nobody {
			line += fmt.Sprintf(", from rank %d", s.peer)
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

func (s *sleeper) site() caller.Site { return caller.Of(s.stack[:s.depth]) }

// frees reports whether the wait is in a Free or a Close, which a program may have deferred on its way out with an error.
func (s *sleeper) frees() bool {
	call := s.site().Call
	return strings.HasSuffix(call, ".Free") || strings.HasSuffix(call, ".Close")
}

// Sleep is a rank's sleeping waits, as a search for a deadlock sees them.
type Sleep struct {
	Waits   int    // all of them
	Changes uint64 // counts each wait that has begun to sleep, or has ended
	// Stuck reports that some are the program's, and that only a call on some rank can end any of them.
	Stuck bool
}

// Sleep is cheap enough to call at intervals.
func (w *Waiter) Sleep() Sleep {
	all := &w.sleepers
	all.mu.Lock()
	defer all.mu.Unlock()
	return Sleep{all.n, all.changes, all.n > all.servers && all.external == 0}
}

// Rouse has every sleeping wait test its condition again.
func (w *Waiter) Rouse() {
	w.sleepers.mu.Lock()
	w.sleepers.round.Add(1)
	for _, p := range w.sleepers.taken() {
		p.unpark()
	}
	w.sleepers.mu.Unlock()
	w.Door.WakeWaiters()
}

// Roused reports whether every sleeping wait has found its condition false since the last Rouse.
func (w *Waiter) Roused() bool {
	return !w.anySleeper(func(s *sleeper) bool { return s.looked != w.sleepers.round.Load() })
}

// Freeing reports whether a Free or a Close sleeps.
func (w *Waiter) Freeing() bool { return w.anySleeper((*sleeper).frees) }

func (w *Waiter) anySleeper(is func(*sleeper) bool) bool {
	w.sleepers.mu.Lock()
	defer w.sleepers.mu.Unlock()
	return slices.ContainsFunc(w.sleepers.taken(), func(p *parking[sleeper]) bool { return is(&p.value) })
}

// unwindTime is how soon after a Free that Break has ended another must come, to be ended too.
const unwindTime = time.Second

// Break ends with err the waits in a Free or a Close. The program may have deferred
// several such calls, so it also ends those that follow them closely and have to sleep.
// WasFreeing is what Freeing said during the deadlock. The rank may be between two such calls by now,
// since other ranks have had their Break and gone on.
func (w *Waiter) Break(err error, wasFreeing bool) {
	w.sleepers.mu.Lock()
	if w.sleepers.deadlock = err; wasFreeing {
		w.sleepers.unwindUntil = now() + unwindTime
	}
	for _, p := range w.sleepers.taken() {
		w.sleepers.breakIfFreeing(&p.value)
	}
	w.sleepers.mu.Unlock()
	w.Rouse()
}

func (all *sleepers) breakIfFreeing(s *sleeper) {
	if s.frees() {
		s.broken, all.unwindUntil = all.deadlock, now()+unwindTime
	}
}

// Deadlock is the error that Break was last given, or nil.
func (w *Waiter) Deadlock() error {
	w.sleepers.mu.Lock()
	defer w.sleepers.mu.Unlock()
	return w.sleepers.deadlock
}
