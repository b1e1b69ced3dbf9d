package backend

// A flush completes this rank's operations. Those on mapped memory need only what is in the rank's direct.Batch
// applied, and a CPU fence. For the rest, every target is asked before any is awaited, so that the round trips overlap:
//
//	origin                          target A      target B
//	operations, flush  ---------->  applies
//	operations, flush  ------------------------>  applies
//	                   <----------  reply
//	                   <------------------------  reply
//	CPU fence
//
// A local flush asks nothing. It waits until the origin's buffers have been sent or filled.

import (
	"cmp"

	"github.com/oriel-rma/oriel/backend/internal/direct"
)

func (r *region) FlushAll() error {
	r.pushExcept(nil)
	return cmp.Or(r.flushExcept(nil), r.Sync())
}

// pushExcept starts the flush of every port but one, which may be nil. A lone port needs no head start.
func (r *region) pushExcept(skipped Port) {
	ports := r.remotePorts()
	for _, p := range ports {
		if p != skipped && len(ports) > 1 {
			p.Push()
		}
	}
}

// flushExcept completes the operations of every port but one, which may be nil.
func (r *region) flushExcept(skipped Port) (err error) {
	for _, p := range r.remotePorts() {
		if p != skipped {
			err = cmp.Or(err, p.Flush())
		}
	}
	return err
}

func (r *region) FlushLocalAll() error {
	err := r.rt.batch.Flush()
	for _, p := range r.remotePorts() {
		err = cmp.Or(err, p.FlushLocal())
	}
	r.rt.waiter.Annotator.Sync()
	return cmp.Or(err, r.rt.waiter.Polled())
}

func (r *region) Sync() error { return r.team.Sync() }

// Sync completes the operations on mapped memory with a full CPU fence, and wakes the members that wait on memory. A program may poll with it.
func (t *Team) Sync() error { return t.sync(&t.rt.batch) }

func (t *Team) sync(batch *direct.Batch) error {
	if err := batch.Flush(); err != nil {
		return err
	}
	if err := t.rt.waiter.CompletedAll(t.doors); err != nil {
		return err
	}
	return t.rt.waiter.Polled()
}

// Order makes sure that no atomic issued to rank from now on overtakes an earlier put to it, in any region.
func (t *Team) Order(rank int) error {
	if t.rt.observer != nil {
		if err := t.rt.observer.order(t.members.At(rank)); err != nil {
			return err
		}
	}
	return t.rt.orderNetwork(t.members.At(rank))
}
