package backend

import (
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
)

// orderObserver is the part of the observers' seam for what orders ranks without a region or an announced call.
type orderObserver interface {
	// send and receive take the place of the team's.
	send(t *Team, lane Lane, data layout.Data, dest, tag int) request.Request
	receive(t *Team, lane Lane, data layout.Data, source, tag int) request.Request
	// matched tells of a message that a probe has found, or that was taken without a call of receive.
	matched(t *Team, lane Lane, message request.Status, taken bool)
	// barrier takes the place of one in the middle of a collective call.
	barrier(t *Team) error
}

// observesOrder leaves out the lanes of calls that are announced, or that a region makes.
func (t *Team) observesOrder(lane Lane) bool {
	return t.rt.orderObserver != nil && (lane == UserLane || lane == IbarrierLane)
}

func (t *Team) matched(lane Lane, message request.Status, taken bool) {
	if t.observesOrder(lane) {
		t.rt.orderObserver.matched(t, lane, message, taken)
	}
}

func (t *Team) observedBarrier() error {
	if t.rt.orderObserver != nil {
		return t.rt.orderObserver.barrier(t)
	}
	return t.Barrier()
}
