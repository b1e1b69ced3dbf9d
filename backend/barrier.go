package backend

import (
	"slices"

	"github.com/oriel-rma/oriel/backend/internal/wire"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/wait"
)

var (
	forBarrier  = wait.Reason{Text: "a barrier", Mode: wait.NeedsProgram}
	forFinalize = wait.Reason{Text: "every rank to call Finalize"}
)

// Barrier returns once every member has called it.
func (t *Team) Barrier() error { return t.barrier(forBarrier, nil) }

// barrier counts a node's arrivals on one word that only grows: nobody can
// arrive twice before all have arrived once, so round r is complete when the count
// is r times the node's size. With several nodes, their leaders then meet by
// messages, and each releases its own.
//
// A leader may give a port to nextLeader(1) whose operations precede its next message. They
// are complete before anybody leaves, and an error of theirs is returned after a whole barrier.
func (t *Team) barrier(s wait.Reason, ahead *wire.Port) error {
	if t.rt.abandoned() {
		return t.rt.Err()
	}
	waiter, shared := t.rt.waiter, t.shared
	waiter.Annotator.Sync()
	t.round++
	round, size := t.round, uint64(len(t.node))
	cpu.StoreRelease(&t.controlBlock(t.rank).round, round)
	arrivals := shared.arrivals.Add(1)
	complete := (arrivals + size - 1) / size * size
	if arrivals == complete {
		t.ring()
	}
	if len(t.leaders) == 1 && (arrivals == complete || waiter.SpinOnCount(&shared.arrivals, complete)) {
		waiter.Annotator.Sync()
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
	met, err := t.meetLeaders(s, ahead)
	if met {
		waiter.Annotator.Sync()
		shared.released.Store(round)
		t.ring()
	}
	return err
}

// late is the rank in the job of a member on this node that has not arrived,
// or else of the leader, who waits for other nodes.
func (t *Team) late(round uint32) int {
	for localRank := range t.controlBlocks {
		if int32(t.controlBlocks[localRank].round.Load()-round) < 0 {
			return t.members[t.node[localRank]]
		}
	}
	if t.leads() {
		return wait.Nobody
	}
	return t.members[t.node[0]]
}

// meetLeaders is a dissemination barrier: after step k a leader has heard, at first or second hand, from 2^k others.
// Our first message arrives behind the operations of ahead, and the rest leave after them, so all news of us implies them.
func (t *Team) meetLeaders(s wait.Reason, ahead *wire.Port) (met bool, err error) {
	for distance := 1; distance < len(t.leaders); distance *= 2 {
		t.notify(t.nextLeader(distance), barrierTag)
		heard := t.expect(t.nextLeader(-distance), barrierTag, s)
		if distance == 1 && ahead != nil {
			if err = ahead.Flush(); t.rt.abandoned() {
				return false, t.rt.Err()
			}
		}
		if failure := heard.Wait(); failure != nil {
			return false, failure
		}
	}
	return true, err
}

// nextLeader is the leader so many places after this rank, which is one too.
func (t *Team) nextLeader(distance int) int {
	me, _ := slices.BinarySearch(t.leaders, t.rank)
	return t.leaders[(me+distance+len(t.leaders))%len(t.leaders)]
}
