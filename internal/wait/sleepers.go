package wait

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oriel-rma/oriel/internal/cpu"
)

const (
	// fewSleepers is how many waits are cheap to wake at every event.
	fewSleepers = 4
	// A dormant wait may end a nap late, so a wait becomes dormant only when a nap is little beside its age.
	dormantAge = 10 * nap
)

// role says who wakes a sleeper. Only a wait that names its word, among more than a few sleepers, is not alone.
type role uint8

const (
	alone    role = iota // it sleeps on the doorbell
	listener             // it does too, polls for the followers, and wakes those whose words have changed
	follower
	dormant // the progress goroutine wakes it, so that events which don't concern it cost their senders nothing
)

func (r role) onDoorbell() bool { return r <= listener }

// sleepers holds the waits that have reached their last stage.
//
// A wait that is off the doorbell records its word's value, then tests its condition, and then parks.
// After each WakeWaiters the word is compared with that value: at once by the listener, or within a nap
// by the progress goroutine. So a change that the test has missed is one that the comparison finds,
// unless the word went away from that value for the test and came back. Only user memory can do
// that. The wait looks at the word again after its test to make that rare, and secondLook covers the rest.
//
// While there are followers there is a listener. One that leaves makes the youngest follower the next.
// A listener that yields is off the doorbell, but compares the words in each round, and again once it is back on.
type sleepers struct {
	mu sync.Mutex
	pool[sleeper]
	listener  *parking[sleeper]
	followers []*parking[sleeper]
	looks     uint64
	young     atomic.Int32 // the listener and the followers; may be read without the lock

	wokeDormant time.Duration // when the progress goroutine, which alone uses this, last woke a wait

	// The rest is for the search for a deadlock.
	servers, external int // sleepers that have no text, and that have the mode External
	changes           uint64
	round             atomic.Uint64 // counts the calls of Rouse
	deadlock          error
	unwindUntil       time.Duration
}

// sleeper is one wait. Others read it under the lock of sleepers.
type sleeper struct {
	Reason
	start time.Duration
	role  role
	seen  uint64 // in the word, before the last test
	woken bool   // by the listener, since seen was recorded
	peer  int

	looked uint64 // the round before its last test
	broken error  // if not nil, it must end with this

	stack [32]uintptr
	depth int
}

func (w *Waiter) addSleeper(r Reason) *parking[sleeper] {
	w.watch(r, 1)
	w.sleepers.mu.Lock()
	defer w.sleepers.mu.Unlock()
	p := w.sleepers.take()
	p.value = sleeper{Reason: r, start: now(), peer: Nobody}
	p.value.depth = runtime.Callers(3, p.value.stack[:])
	if w.sleepers.count(r, 1); w.sleepers.deadlock != nil && p.value.start < w.sleepers.unwindUntil {
		w.sleepers.breakIfFreeing(&p.value)
	}
	return p
}

func (w *Waiter) removeSleeper(p *parking[sleeper]) {
	w.watch(p.value.Reason, -1)
	w.sleepers.mu.Lock()
	defer w.sleepers.mu.Unlock()
	w.dropRole(p)
	w.sleepers.count(p.value.Reason, -1)
	p.value.word = nil // it would keep a window's memory alive
	w.sleepers.give(p)
}

func (all *sleepers) count(r Reason, delta int) {
	all.changes++
	if r.Text == "" {
		all.servers += delta
	} else if r.Mode&External != 0 {
		all.external += delta
	}
}

func (w *Waiter) watch(r Reason, delta int32) {
	if r.Mode&onMemory != 0 {
		w.HostWatchers.Add(delta)
		w.Door.state.attention.Add(delta)
	}
}

// takeRole comes before each test of p's condition. It reports whether the word is not as at the test before.
func (w *Waiter) takeRole(p *parking[sleeper], age time.Duration) (_ role, changed bool) {
	all, s := &w.sleepers, &p.value
	all.mu.Lock()
	defer all.mu.Unlock()
	before := s.role
	switch {
	case !s.namesWord() || s.role == dormant || s.role == follower:
	case all.n <= fewSleepers && len(all.followers) == 0 && !w.hasCrowd():
		w.dropRole(p)
	case age >= dormantAge:
		w.dropRole(p)
		w.makeDormant(s)
	case all.listener == nil:
		s.role, all.listener = listener, p
		all.young.Add(1)
	case s.role == alone:
		s.role, all.followers = follower, append(all.followers, p)
		all.young.Add(1)
	}
	if !s.role.onDoorbell() {
		value := s.peek()
		s.woken = false
		s.seen, changed = value, value != s.seen || before.onDoorbell()
		cpu.Acquire()
	}
	return s.role, changed
}

// dropRole leaves p alone. The caller has the lock.
func (w *Waiter) dropRole(p *parking[sleeper]) {
	switch all := &w.sleepers; p.value.role {
	case alone:
	case listener:
		all.listener = nil
		all.young.Add(-1)
		if last := len(all.followers) - 1; last >= 0 {
			all.listener, all.followers = all.followers[last], all.followers[:last]
			all.listener.value.role = listener
			all.listener.unpark()
		}
	case follower:
		i := slices.Index(all.followers, p)
		all.followers = slices.Delete(all.followers, i, i+1)
		all.young.Add(-1)
	case dormant:
		w.Door.state.dormant.Add(-1)
	}
	p.value.role = alone
}

// makeDormant leaves s to the progress goroutine. The caller has the lock.
func (w *Waiter) makeDormant(s *sleeper) {
	s.role = dormant
	w.Door.state.dormant.Add(1)
	w.Door.WakeIdleProgress() // it may have gone to sleep with no time limit
}

// noteLook follows a test of p's condition that has failed. It returns the error that Break has given p, if any.
func (w *Waiter) noteLook(p *parking[sleeper], blocker int, round uint64) error {
	w.sleepers.mu.Lock()
	defer w.sleepers.mu.Unlock()
	w.sleepers.looks++
	s := &p.value
	if s.looked = round; s.peer != blocker {
		if s.peer = blocker; s.role == dormant {
			w.Door.WakeIdleProgress() // it has a new peer to ask about
		}
	}
	return s.broken
}

// wakeFollowers wakes the followers whose words have changed, and makes the old ones dormant. It reports whether it woke any.
func (w *Waiter) wakeFollowers() (woke bool) {
	all, old := &w.sleepers, now()-dormantAge
	all.mu.Lock()
	defer all.mu.Unlock()
	all.followers = slices.DeleteFunc(all.followers, func(p *parking[sleeper]) bool {
		s := &p.value
		if s.start <= old {
			w.makeDormant(s)
			all.young.Add(-1)
		}
		if !s.woken && s.peek() != s.seen {
			p.unpark()
			s.woken, woke = true, true
		}
		return s.role == dormant
	})
	return woke
}

// wakeDormant wakes the dormant waits whose words have changed or whose peers have left, or all of
// them in a failed job. It returns the time within which it must be called again, even with no event.
func (w *Waiter) wakeDormant(askPeers bool) (limit time.Duration) {
	if w.Door.state.dormant.Load() == 0 {
		return forever
	}
	failed, at := w.Job.Err() != nil, now()
	w.sleepers.mu.Lock()
	defer w.sleepers.mu.Unlock()
	limit = forever
	for _, p := range w.sleepers.taken() {
		s := &p.value
		if s.role != dormant {
			continue
		}
		if failed || s.peek() != s.seen || askPeers && w.hasDeparted(s.Reason, s.peer, at-s.start) {
			p.unpark()
			w.sleepers.wokeDormant = at
		}
		if s.Mode&onMemory != 0 {
			limit = lastRepoll // a plain store wakes nobody
		} else if s.peer != Nobody {
			limit = min(limit, w.Period(suspicion))
		}
	}
	return limit
}

// attentive reports whether events have just concerned a dormant wait. The next may too, so it must not wait for the end of a nap.
// Or else waits that end one after another would each end a nap late, and so stay old enough to be dormant for good.
func (w *Waiter) attentive() bool {
	return w.Door.state.dormant.Load() != 0 && w.sleepers.wokeDormant != 0 && now()-w.sleepers.wokeDormant < 2*nap
}

// Looks counts the times that a sleeping wait has tested its condition in vain.
func (w *Waiter) Looks() uint64 {
	w.sleepers.mu.Lock()
	defer w.sleepers.mu.Unlock()
	return w.sleepers.looks
}
