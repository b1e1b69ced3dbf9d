package check

import "maps"

// An Ibarrier must not wait, so it holds no collective check. It leaves a note with the root,
// or the root's with every member; whoever waits at a collective check for a rank that
// has begun more Ibarriers than itself is in the wrong call.

type note struct {
	Count int // of its sender's Ibarriers on the team, with this one
	Call  call
}

// ibarriers is what a rank knows of those on one team. Collective calls take turns, so only its relay needs a lock.
type ibarriers struct {
	count int
	notes map[int]note // the last from each rank
	relay relay
}

func (c *Checker) ibarriersOf(t Team, create bool) *ibarriers {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ibarriers[t] == nil && create {
		maps.DeleteFunc(c.ibarriers, func(t Team, _ *ibarriers) bool { return t.Freed() })
		c.ibarriers[t] = &ibarriers{notes: map[int]note{}}
	}
	return c.ibarriers[t]
}

// AnnounceNonblocking is Announce for a call that must not wait.
func (c *Checker) AnnounceNonblocking(t Team) error {
	state := c.ibarriersOf(t, true)
	state.count++
	state.relay.join(c.timeline.release().clock())
	mine := note{state.count, c.here(t)}
	for rank := range t.Size() {
		if (rank == root) == (t.Rank() == root) {
			continue
		}
		c.send(t, rank, ibarrierTag, mine)
		if err := c.readNotes(t, rank); err != nil {
			return err
		}
	}
	return nil
}

func (c *Checker) readNotes(t Team, source int) error {
	for {
		if _, found := t.Peek(source, ibarrierTag); !found {
			return nil
		}
		var n note
		if err := c.receive(t, source, ibarrierTag, &n); err != nil {
			return err
		}
		c.ibarriersOf(t, true).notes[source] = n
	}
}

// passedBy says, once, if source has begun an Ibarrier in place of the call mine.
func (c *Checker) passedBy(t Team, source int, mine call) error {
	if err := c.readNotes(t, source); err != nil {
		return err
	}
	state := c.ibarriersOf(t, false)
	if state == nil || state.notes[source].Count <= state.count {
		return nil
	}
	defer delete(state.notes, source)
	return mismatch(mine, state.notes[source].Call)
}
