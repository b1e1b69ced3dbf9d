package backend

// A barrier has three steps, of which a team on one node needs only the first:
//
//  1. The members of each node count their arrivals in shared memory.
//  2. The nodes' leaders run a dissemination barrier, with empty messages.
//  3. Each leader releases its node, in shared memory.

import (
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/pattern"
	"github.com/oriel-rma/oriel/internal/wait"
)

var (
	forBarrier  = wait.Reason{Text: "a barrier", Mode: wait.NeedsProgram}
	forFinalize = wait.Reason{Text: "every rank to call Finalize"}
)

// Barrier returns once every member has called it.
func (t *Team) Barrier() error { return t.barrier(forBarrier, nil) }

// barrier counts a node's arrivals on one word that only grows: nobody can arrive twice before
// all have arrived once, so the nth barrier is complete when the count is n times the node's size.
//
// A leader calls meanwhile, if that is not nil, between its message to firstPartner and any
// other. An error from meanwhile is returned after a whole barrier, so that no rank hangs.
func (t *Team) barrier(reason wait.Reason, meanwhile func() error) error {
	if t.rt.abandoned() {
		return t.rt.Err()
	}
	waiter, shared := t.rt.waiter, t.shared
	waiter.Annotator.Sync()
	t.round++
	round, size := t.round, uint64(len(t.controlBlocks))
	cpu.StoreRelease(&t.controlBlock(t.rank).round, round)
	arrivals := shared.arrivals.Add(1)
	complete := (arrivals + size - 1) / size * size
	if arrivals == complete {
		t.wakeWaiters()
	}
	if t.topology.OneNode() && (arrivals == complete || waiter.SpinOnCount(&shared.arrivals, complete)) {
		waiter.Annotator.Sync()
		return nil
	}
	late := func() int { return t.late(round) }
	if !t.topology.OneNode() && !t.leads() {
		return waiter.Until(reason, late, func() bool { return shared.released.Load() == round })
	}
	err := waiter.Until(reason.On(&shared.arrivals), late, func() bool { return arrivals == complete || shared.arrivals.Load() >= complete })
	if err != nil || t.topology.OneNode() {
		return err
	}
	return t.joinNodes(reason, meanwhile)
}

// joinNodes is steps 2 and 3, for a leader whose node has arrived.
func (t *Team) joinNodes(reason wait.Reason, meanwhile func() error) (err error) {
	t.ConnectLeaders()
	leaders := &t.topology.Leaders
	for step := range pattern.Dissemination(t.topology.Here, leaders.Len()) {
		t.notify(leaders.At(step.To), barrierTag)
		heard := t.expect(leaders.At(step.From), barrierTag, reason)
		if step.Distance == 1 && meanwhile != nil {
			if err = meanwhile(); t.rt.abandoned() {
				return t.rt.Err()
			}
		}
		if failure := heard.Wait(); failure != nil {
			return failure
		}
	}
	t.rt.waiter.Annotator.Sync()
	t.shared.released.Store(t.round)
	t.wakeWaiters()
	return err
}

// firstPartner is the rank that gets this rank's first message in a barrier, if it sends any.
func (t *Team) firstPartner() (rank int, ok bool) {
	if t.topology.OneNode() {
		return 0, false
	}
	leaders := &t.topology.Leaders
	return leaders.At((t.topology.Here + 1) % leaders.Len()), t.leads()
}

// partners is the ranks in the job to or from which this rank has a message in a barrier.
func (t *Team) partners() (ranks []int) {
	leaders := &t.topology.Leaders
	for step := range pattern.Dissemination(t.topology.Here, leaders.Len()) {
		if t.leads() {
			ranks = append(ranks, t.members.At(leaders.At(step.To)), t.members.At(leaders.At(step.From)))
		}
	}
	return ranks
}

// late is the rank in the job of a member on this node that has not arrived,
// or else of the leader, who waits for other nodes.
func (t *Team) late(round uint32) int {
	for localRank := range t.controlBlocks {
		if int32(t.controlBlocks[localRank].round.Load()-round) < 0 {
			return t.members.At(t.topology.Node.At(localRank))
		}
	}
	if t.leads() {
		return wait.Nobody
	}
	return t.members.At(t.topology.Node.At(0))
}
