package backend

// A fence is a flush and then a barrier. In its plain form, it is this:
//
//	origin                          target
//	operations, flush  ---------->
//	                   <----------  reply
//	barrier            <--------->  barrier
//
// No rank hears of another's arrival before that rank's operations are complete, so every operation is complete
// when any rank leaves. On TCP a node's leader overlaps the flush of its first partner with the barrier; see flushIntoBarrier.

import (
	"cmp"

	"github.com/oriel-rma/oriel/backend/internal/wire"
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/wait"
)

var forFence = wait.Reason{Text: "every rank to reach this call", Mode: wait.NeedsProgram}

// Fence does the same under every assertion, since no access may reach a rank before that rank has entered.
func (r *region) Fence(epoch.Assert) error {
	if err := r.rt.batch.Flush(); err != nil {
		return err
	}
	// Wake any wait that sleeps on memory that our puts may have changed. With no such wait the call is needless,
	// because the barrier's atomic is a CPU fence. Its error is dropped, because the barrier reports a failed job.
	if r.rt.waiter.HostWatchers.Load() != 0 {
		_ = r.rt.waiter.CompletedAll(r.team.doors)
	}
	if rank, ok := r.team.firstPartner(); ok && r.peers.Find(rank) != nil && r.inOrder(rank) != nil {
		return r.flushIntoBarrier(r.inOrder(rank))
	}
	r.pushExcept(nil)
	err := r.flushExcept(nil)
	return cmp.Or(r.team.barrier(forFence, nil), err)
}

// flushIntoBarrier is Fence for a rank whose first message in the barrier goes on the stream of the port partner.
//
//	origin                                   partner
//	operations, flush, round 1  ---------->
//	                            <----------  reply
//	round 2, and so on
//
// Round 1's message follows our operations on that stream, so the partner has applied them when it reads the
// message. We await the reply before round 2. So no rank can hear of our arrival before they are complete.
func (r *region) flushIntoBarrier(partner *wire.Port) error {
	r.pushExcept(partner)
	err := cmp.Or(partner.OrderedFlush(), r.flushExcept(partner))
	return cmp.Or(r.team.barrier(forFence, partner.Flush), err)
}

// Freed reports whether Free has released the region.
func (r *region) Freed() bool { return r.team.Freed() }
