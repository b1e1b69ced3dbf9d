package backend

import (
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
)

// orderObserver is the part of the observers' seam for what orders ranks without a region or an announced call.
type orderObserver interface {
	// send takes the place of the endpoint's.
	send(t *Team, lane Lane, data layout.Data, dest, tag int) request.Request
	// expect comes before a receive. What it returns is called at the end of that, with the message or with nil.
	expect(t *Team, lane Lane) (ended func(*request.Status))
	// probed tells of a message that a probe has found.
	probed(t *Team, lane Lane, message request.Status)
	// nonblockingEnded tells of a nonblocking collective call whose request has been completed.
	nonblockingEnded(t *Team)
	// saw tells of bytes of this rank's memory that a wait or a test has read.
	saw(address uintptr, size int) error
	// finalize begins Finalize. What it returns is called at the end, and gives a fault that no call has returned.
	finalize() (ended func() error)
	// barrier takes the place of one in the middle of a collective call.
	barrier(t *Team) error
}

// observesOrder leaves out the lanes of calls that are announced, or that a region makes.
func (t *Team) observesOrder(lane Lane) bool {
	return t.rt.orderObserver != nil && (lane == UserLane || lane == IbarrierLane)
}

func (t *Team) probed(lane Lane, message request.Status) {
	if t.observesOrder(lane) {
		t.rt.orderObserver.probed(t, lane, message)
	}
}

// AnnounceEnd says that the request of a nonblocking collective call on t has been completed.
func (t *Team) AnnounceEnd() {
	if t.rt.orderObserver != nil {
		t.rt.orderObserver.nonblockingEnded(t)
	}
}

// Saw tells the checker, if there is one, that a wait or a test has read size bytes of the caller's own symmetric memory.
func (c *Context) Saw(address uintptr, size int) error {
	if c.team.rt.orderObserver == nil {
		return nil
	}
	return c.team.rt.orderObserver.saw(address, size)
}

func (rt *Runtime) observeFinalize() (ended func() error) {
	if rt.orderObserver == nil {
		return func() error { return nil }
	}
	return rt.orderObserver.finalize()
}

func (t *Team) observedBarrier() error {
	if t.rt.orderObserver != nil {
		return t.rt.orderObserver.barrier(t)
	}
	return t.Barrier()
}
