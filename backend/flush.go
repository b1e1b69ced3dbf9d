package backend

import (
	"cmp"

	"github.com/oriel-rma/oriel/backend/internal/wire"
	"github.com/oriel-rma/oriel/internal/cpu"
)

func (r *region) FlushAll() error { return cmp.Or(r.flushRemote(nil), r.Sync()) }

// flushRemote completes all operations, but those of ahead, if it is not nil, only precede our next message.
func (r *region) flushRemote(ahead *wire.Port) (err error) {
	if len(r.remote) > 1 {
		for _, p := range r.remote {
			if p != Port(ahead) {
				p.Push()
			}
		}
	}
	if ahead != nil {
		err = ahead.OrderedFlush()
	}
	for _, p := range r.remote {
		if p != Port(ahead) {
			err = cmp.Or(err, p.Flush())
		}
	}
	return err
}

func (r *region) FlushLocalAll() (err error) {
	for _, p := range r.remote {
		err = cmp.Or(err, p.FlushLocal())
	}
	r.rt.waiter.Annotator.Sync()
	return cmp.Or(err, r.rt.waiter.Tick())
}

func (r *region) Sync() error { return r.team.Sync() }

// Sync is a full CPU fence, which wakes the members that wait on memory.
func (t *Team) Sync() error {
	t.rt.waiter.Annotator.Sync()
	cpu.Fence()
	if t.rt.waiter.HostWatchers.Load() != 0 {
		t.wakeWatchers()
	}
	return t.rt.waiter.Tick()
}

// wakeWatchers follows a fence, for whoever waits on memory that we may have written.
func (t *Team) wakeWatchers() {
	for _, door := range t.doors {
		door.WakeWatchers()
	}
}

// Immediate reports whether every operation on the members' heaps is complete at the call, so that Sync flushes them all.
func (t *Team) Immediate() bool {
	return t.rt.observer == nil && len(t.leaders) == 1 && (t.rt.forced != Copy || t.Size() == 1)
}

// Order makes sure that no atomic issued to rank from now on overtakes an earlier put to it, in any region.
func (t *Team) Order(rank int) error {
	if t.rt.observer != nil {
		if err := t.rt.observer.order(t.members[rank]); err != nil {
			return err
		}
	}
	return t.rt.orderNetwork(t.members[rank])
}
