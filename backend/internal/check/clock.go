package check

import (
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/race"
)

// clock is a vector clock: for each rank of the job, the last of its ticks that is known. Ranks
// beyond its end are at 0. A clock that has been handed to anyone is never changed.
type clock []uint64

func (c clock) at(rank int) uint64 {
	if rank < len(c) {
		return c[rank]
	}
	return 0
}

func (c clock) covers(other clock) bool {
	for rank, tick := range other {
		if tick > c.at(rank) {
			return false
		}
	}
	return true
}

// join returns what either clock knows.
func (c clock) join(other clock) clock {
	switch {
	case c.covers(other):
		return c
	case other.covers(c):
		return other
	}
	both := make(clock, max(len(c), len(other)))
	for rank := range both {
		both[rank] = max(c.at(rank), other.at(rank))
	}
	return both
}

// raise joins other to c in place. It is for a clock of all ranks that nobody has been handed.
func (c clock) raise(other clock) {
	for rank, tick := range other[:min(len(c), len(other))] {
		c[rank] = max(c[rank], tick)
	}
}

// stamp is a rank's clock at one of its ticks. Stamps share Known for as long as their rank learns nothing.
type stamp struct {
	Known clock
	Rank  int
	Tick  uint64
}

// set copies field by field. A copy of the whole would wait for the narrower stores that have just made it.
func (s *stamp) set(to *stamp) { s.Known, s.Rank, s.Tick = to.Known, to.Rank, to.Tick }

func (s *stamp) at(rank int) uint64 {
	if rank == s.Rank {
		return s.Tick
	}
	return s.Known.at(rank)
}

func (s stamp) clock() clock {
	c := make(clock, max(len(s.Known), s.Rank+1))
	copy(c, s.Known)
	c[s.Rank] = s.Tick
	return c
}

// covers reports whether s's rank has nothing to learn from c. It knows its own ticks best.
func (s *stamp) covers(c clock) bool {
	known := s.Known
	for rank, tick := range c {
		if tick > known.at(rank) && rank != s.Rank {
			return false
		}
	}
	return true
}

// keptSnapshots is how many ticks the race detector's clock is kept for. An older tick gets a later one's, which can only hide a race.
const keptSnapshots = 4096

// timeline is a rank's own clock, which all its goroutines share.
type timeline struct {
	mu        sync.Mutex
	now       stamp
	changes   atomic.Uint64 // counts the ticks, and all else after which a record needs a new stamp
	snapshots []race.Token  // by tick, in race builds
}

func (t *timeline) start(rank int) {
	if t.now.Rank = rank; race.Enabled {
		t.snapshots = make([]race.Token, keptSnapshots)
	}
}

// release ticks. Whoever acquires the stamp follows all that the rank has done so far.
func (t *timeline) release() (now stamp) {
	t.releaseInto(&now)
	return now
}

// releaseInto is release, and returns the count of changes.
func (t *timeline) releaseInto(now *stamp) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.now.Tick++; race.Enabled {
		t.snapshot(t.now.Tick).Release()
	}
	now.set(&t.now)
	return t.changes.Add(1)
}

// next is the least tick that the rank's later operations and releases can have.
func (t *timeline) next() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.changes.Add(1)
	return t.now.Tick + 1
}

// extend counts what the calling goroutine has done since a tick as done before it.
func (t *timeline) extend(tick uint64) {
	if race.Enabled {
		t.snapshot(tick).Extend()
	}
}

func (t *timeline) snapshot(tick uint64) *race.Token { return &t.snapshots[tick%keptSnapshots] }

// learn joins c to the rank's clock, and returns the result.
func (t *timeline) learn(c clock) stamp {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.now.covers(c) {
		t.now.Known = t.now.Known.join(c)
		t.changes.Add(1)
	}
	return t.now
}

func (t *timeline) current() (now stamp) {
	t.currentInto(&now)
	return now
}

func (t *timeline) currentInto(now *stamp) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now.set(&t.now)
}
