package check

// A rank ticks when it releases, and joins another's clock when it acquires:
//
//	release                          acquire                                   the clock travels
//	entering a collective or Fence   leaving it                                with the collective check
//	starting a nonblocking one       the end of its request                    with its messages
//	a send                           the end of its receive, or a probe        in a query ahead of the message
//	an unlock                        any later lock, unless both are shared    by way of the lock's owner
//	Post                             the first operation, or Complete          in a message of the checker's
//	Complete                         Wait                                      with the epoch's accesses
//	an atomic write, a signal        an atomic read of those bytes, or a wait  in its record
//	a put                            a wait on those bytes                     in its record

import (
	"slices"

	"github.com/oriel-rma/oriel/internal/race"
)

// acquire makes this rank follow a clock, and replays what is then known to be complete.
func (c *Checker) acquire(other clock) {
	now := c.timeline.learn(other)
	if race.Enabled {
		c.returnSources()
		c.catchUp(now)
	}
}

func (c *Checker) catchUp(now stamp) {
	c.target.catchUp(now)
	c.mu.Lock()
	mapped := c.mapped
	c.mu.Unlock()
	for _, other := range mapped {
		other.target.catchUp(now)
	}
}

// acquireRead is acquire for what a read has learnt.
func (c *Checker) acquireRead(a answer) error {
	for _, rank := range a.mappers {
		theirs, err := c.ask(rank, &query{wantsCurrent: true})
		if err != nil {
			return err
		}
		a.clock = a.clock.join(theirs.clock)
	}
	c.acquire(a.clock)
	return nil
}

// Saw says that a wait or a test has read elements of this rank's own memory.
func (c *Checker) Saw(address, size int) error {
	if !race.Enabled {
		if ask, err := c.readShared(c.target.ledger, address, []run{{0, size}}); !ask {
			return err
		}
	}
	var a answer
	c.target.mu.Lock()
	c.target.withLedger(func(l *ledger) {
		l.latest.visit(c.rank, nil)
		c.target.read(run{address, address + size}, c.rank, &a)
	})
	c.target.mu.Unlock()
	return c.acquireRead(a)
}

// Map says that this rank's loads and stores may reach another's part from now on.
func (w *Window) Map(rank int) error {
	c, owner := w.checker, w.team.Member(rank)
	if rank == w.team.Rank() || w.ports[rank].mapped.Load() {
		return nil
	}
	_, err := c.ask(owner, &query{window: w.id, maps: true})
	if other := c.network.Sibling(owner); other != nil && race.Enabled {
		c.mu.Lock()
		if !slices.Contains(c.mapped, other) {
			c.mapped = append(slices.Clip(c.mapped), other)
		}
		c.mu.Unlock()
		c.catchUp(c.timeline.current())
	}
	w.ports[rank].mapped.Store(true)
	return err
}

// clocksAfter is what each rank acquires from a collective call. The checker makes all wait for all, but a
// program can count only on the order that the call's data needs.
func clocksAfter(all []arrival) []clock {
	after := make([]clock, len(all))
	var joined clock
	for rank, a := range all {
		joined = joined.join(a.Clock)
		after[rank] = joined
	}
	name, callsRoot := all[root].Name, all[root].Root
	for rank := range after {
		switch {
		case name == "mpi.Scan", name == "mpi.Exscan":
		case callsRoot < 0 || callsRoot >= len(all):
			after[rank] = joined
		case slices.Contains(fromRoot, name):
			after[rank] = all[callsRoot].Clock
		case slices.Contains(toRoot, name) && rank != callsRoot:
			after[rank] = nil
		default:
			after[rank] = joined
		}
	}
	return after
}

var (
	fromRoot = []string{"mpi.Bcast", "mpi.BcastValue", "mpi.Scatter", "mpi.Scatterv", "mpi.ScatterValue"}
	toRoot   = []string{"mpi.Reduce", "mpi.Gather", "mpi.Gatherv", "mpi.GatherValue"}
)
