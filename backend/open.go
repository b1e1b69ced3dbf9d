package backend

import (
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/backend/internal/wire"
)

// part is what every rank is told of each. Parts that are alike cost as much as one, so
// what differs from rank to rank, and matters only on a node, is in the control block.
type part struct {
	Part
	id       uint32 // under which its owner serves it
	onDevice bool
	short    bool         // its memory could not be allocated at the first attempt
	sharedAt shm.Location // only in a shared region that spans several nodes of its host
	key      remoteKey
}

// openRegion finishes r, whose memory it allocates if toAllocate is not 0.
func (t *Team) openRegion(r *region, toAllocate, unit int, localErr error) (Region, error) {
	rt := t.rt
	r.rt, r.team = rt, t.twin()
	wantedID := t.nextRegionID()
	var mine part
	offer := func(lastAttempt bool) (part, error) {
		if toAllocate != 0 && localErr == nil {
			var err error
			if r.owned, err = rt.heap.Alloc(toAllocate, false); err != nil && !lastAttempt {
				return part{short: true}, nil
			}
			r.mem, localErr = r.owned, err
		}
		if localErr == nil {
			mine = r.publish(unit)
		}
		return mine, localErr
	}
	parts, err := establish(r.team, func() (part, error) {
		r.id = rt.endpoint.Register(&wire.RegisteredRegion{
			Table: &r.table, Space: rt.host.Space, Lock: &r.team.controlBlock(t.rank).lock, Group: r.openGroupLock(),
			WakeLockers: func() { r.wakeLockers(t.rank) }, WantedID: wantedID,
		})
		return offer(false)
	})
	if r.team.shared == nil { // this node has no block, so nothing has been offered
		rt.heap.Free(r.owned, false)
		return nil, err
	}
	// Where a host has several nodes, only now is it sure that its ranks have freed what they freed before this call.
	if err == nil && parts.first(func(p part) bool { return p.short }) >= 0 {
		if parts.at(t.rank).short {
			mine, localErr = offer(true)
		}
		parts, err = exchange(r.team, mine, localErr)
	}
	if err == nil {
		r.parts = parts
		err = r.connectDevice()
	}
	if err != nil {
		r.release()
		return nil, err
	}
	if rt.observer != nil {
		return r.profiled(rt.observer.observe(r)), nil
	}
	return r.profiled(r), nil
}

// nextRegionID is the same on every member, and unlikely to be that of any other region of theirs.
func (t *Team) nextRegionID() uint32 {
	const odd = 0x9e3779b97f4a7c15
	t.regions++
	return uint32(t.id*odd>>32) + t.regions
}

// publish lets peers reach this rank's part, and describes it.
func (r *region) publish(unit int) part {
	host := r.rt.host
	mine := part{Part: Part{len(r.mem), unit}, id: r.id}
	if r.device != nil {
		mine.Size, mine.onDevice = r.device.size, true
	}
	location := host.Space.Locate(r.mem)
	if r.team.controlBlock(r.team.rank).location = location; r.shared && !r.team.topology.OneNode() {
		mine.sharedAt = location
	}
	if len(r.mem) > 0 {
		r.table.Add(&memory.Attachment{End: len(r.mem), Mem: r.mem, Guards: host.Guards(location, r.rt.index)})
	}
	r.offerMemory(location)
	mine.key = r.register()
	return mine
}
