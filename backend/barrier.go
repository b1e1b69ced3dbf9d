package backend

import (
	"slices"

	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/wait"
)

var (
	forBarrier  = wait.Subject{Text: "a barrier", Mode: wait.NeedsProgram}
	forFinalize = wait.Subject{Text: "every rank to call Finalize"}
)

// Barrier returns once every member has called it.
func (t *Team) Barrier() error { return t.barrier(forBarrier) }

// barrier counts an island's arrivals on one word that only grows: nobody can
// arrive twice before all have arrived once, so round r is complete when the count
// is r times the island's size. With several islands, their leaders then meet by
// messages, and each releases its own.
func (t *Team) barrier(s wait.Subject) error {
	waiter, shared := t.rt.waiter, t.shared
	waiter.Order.Touch()
	t.round++
	round, size := t.round, uint64(len(t.island))
	cpu.StoreRelease(&t.cell(t.rank).round, round)
	arrivals := shared.arrivals.Add(1)
	complete := (arrivals + size - 1) / size * size
	if arrivals == complete {
		t.ring()
	}
	if len(t.leaders) == 1 && (arrivals == complete || waiter.Glance(&shared.arrivals, complete)) {
		waiter.Order.Touch()
		return nil
	}
	late := func() int { return t.late(round) }
	if len(t.leaders) > 1 && !t.leads() {
		return waiter.Until(s, late, func() bool { return shared.released.Load() == round })
	}
	err := waiter.Until(s, late, func() bool { return arrivals == complete || shared.arrivals.Load() >= complete })
	if err != nil || len(t.leaders) == 1 {
		return err
	}
	if err := t.meetLeaders(s); err != nil {
		return err
	}
	waiter.Order.Touch()
	shared.released.Store(round)
	t.ring()
	return nil
}

// late is the rank in the job of a member on this island that has not arrived,
// or else of the leader, who waits for other islands.
func (t *Team) late(round uint32) int {
	for seat := range t.cells {
		if int32(t.cells[seat].round.Load()-round) < 0 {
			return t.members[t.island[seat]]
		}
	}
	if t.leads() {
		return wait.Nobody
	}
	return t.members[t.island[0]]
}

// meetLeaders is a dissemination barrier: after step k a leader has heard, at first or second hand, from 2^k others.
func (t *Team) meetLeaders(s wait.Subject) error {
	n := len(t.leaders)
	me, _ := slices.BinarySearch(t.leaders, t.rank)
	for distance := 1; distance < n; distance *= 2 {
		t.notify(t.leaders[(me+distance)%n], barrierTag)
		heard := t.expect(t.leaders[(me-distance+n)%n], barrierTag, s)
		if err := heard.Wait(); err != nil {
			return err
		}
	}
	return nil
}
