package backend

import (
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/errs"
)

func (r *region) Attach(mem []byte) error {
	if len(mem) == 0 {
		return nil
	}
	r.rt.expectFaults(mem)
	start, location := shm.Address(mem), r.rt.host.Space.Locate(mem)
	a := &memory.Attachment{Start: start, End: start + len(mem), Mem: mem, Guards: r.rt.host.Guards(location, r.rt.index)}
	if other := r.table.Add(a); other != nil {
		return errs.New(errs.RMAAttach, "addresses %#x..%#x overlap the attachment at %#x..%#x; detach that first",
			a.Start, a.End, other.Start, other.End)
	}
	r.rt.keep(mem, r)
	r.tally(location).Add(1)
	r.rt.waiter.Annotator.Sync()
	return nil
}

func (r *region) Detach(mem []byte) error {
	if len(mem) == 0 {
		return nil
	}
	a := r.table.Remove(shm.Address(mem))
	if a == nil {
		return errs.New(errs.RMAAttach, "no attachment begins at %#x; give Detach the memory that Attach was given", shm.Address(mem))
	}
	r.rt.drop(a.Mem, r)
	r.team.controlBlock(r.team.rank).attachCounters.Detaches.Add(1)
	r.tally(r.rt.host.Space.Locate(a.Mem)).Add(-1)
	r.rt.waiter.Annotator.Sync()
	return nil
}

// tally counts this rank's attachments of the same kind as one at l.
func (r *region) tally(l shm.Location) *atomic.Int32 {
	attachCounters := &r.team.controlBlock(r.team.rank).attachCounters
	if l.Valid() {
		return &attachCounters.Mappable
	}
	return &attachCounters.Ordinary
}
