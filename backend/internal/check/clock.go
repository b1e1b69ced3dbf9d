package check

import (
	"slices"
	"sync"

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

// stamp is a rank's clock at one of its ticks. Stamps share Known for as long as their rank learns nothing.
type stamp struct {
	Known clock
	Rank  int
	Tick  uint64
}

func (s stamp) at(rank int) uint64 {
	if rank == s.Rank {
		return s.Tick
	}
	return s.Known.at(rank)
}

func (s stamp) clock() clock {
	c := slices.Grow(slices.Clone(s.Known), s.Rank+1)[:max(len(s.Known), s.Rank+1)]
	c[s.Rank] = s.Tick
	return c
}

// keptSnapshots is how many ticks the race detector's clock is kept for. An older tick gets a later one's, which can only hide a race.
const keptSnapshots = 4096

// timeline is a rank's own clock, which all its goroutines share.
type timeline struct {
	mu        sync.Mutex
	now       stamp
	snapshots []race.Token // by tick, in race builds
}

// release ticks. Whoever acquires the stamp follows all that the rank has done so far.
func (t *timeline) release() stamp {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.now.Tick++; race.Enabled {
		t.snapshot(t.now.Tick).Release()
	}
	return t.now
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
	t.now.Known = t.now.Known.join(c)
	return t.now
}

func (t *timeline) current() stamp { return t.learn(nil) }
