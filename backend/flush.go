package backend

import (
	"cmp"

	"github.com/oriel-rma/oriel/internal/cpu"
)

func (r *region) FlushAll() error { return cmp.Or(r.flushRemote(), r.Sync()) }

func (r *region) flushRemote() (err error) {
	if len(r.remote) > 1 {
		for _, p := range r.remote {
			p.Push()
		}
	}
	for _, p := range r.remote {
		err = cmp.Or(err, p.Flush())
	}
	return err
}

func (r *region) FlushLocalAll() (err error) {
	for _, p := range r.remote {
		err = cmp.Or(err, p.FlushLocal())
	}
	r.rt.waiter.Order.Touch()
	return cmp.Or(err, r.rt.waiter.Tick())
}

func (r *region) Sync() error {
	r.rt.waiter.Order.Touch()
	cpu.Fence()
	r.wakeWatchers()
	return r.rt.waiter.Tick()
}

// wakeWatchers follows a fence, for whoever waits on memory that we may have written.
func (r *region) wakeWatchers() {
	if r.rt.waiter.HostWatchers.Load() != 0 {
		for _, door := range r.team.doors {
			door.Written()
		}
	}
}

// Order makes sure that no atomic issued to rank from now on overtakes an earlier put to it, in any region.
func (t *Team) Order(rank int) error {
	if t.rt.checked {
		if err := t.rt.deliverPuts(t.members[rank]); err != nil {
			return err
		}
	}
	return t.rt.orderNetwork(t.members[rank])
}
