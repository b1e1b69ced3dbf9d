package backend

import (
	"cmp"
	"errors"

	"github.com/oriel-rma/oriel/backend/internal/direct"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/backend/internal/wire"
	"github.com/oriel-rma/oriel/internal/errs"
)

// region is the Region that moves data.
type region struct {
	rt   *Runtime
	team *Team
	id   uint32

	dynamic, shared bool
	mem             []byte // this rank's part
	owned           []byte // what Free gives back to the heap
	block           []byte
	table           memory.Table
	device          *devicePart // in place of mem

	parts  []part
	ports  []Port
	wires  []*wire.Port // by rank, for the parts that need their owner's runtime
	remote []Port       // the ports that can have operations outstanding

	adopters []*SymmetricHeap // those that have it as a segment; under rt.mu

	stillReached bool // Free has failed, so peers may go on using the part

	passive
	generalActive
	registration
}

// connect chooses an engine for each part, once.
func (r *region) connect() error {
	if err := r.checkOneKindOfMemory(); err != nil {
		return err
	}
	if r.device != nil {
		return r.connectDevice()
	}
	rt := r.rt
	r.ports, r.wires = make([]Port, len(r.parts)), make([]*wire.Port, len(r.parts))
	for rank, peer := range r.team.members {
		if !r.isDirect(rank) {
			r.wires[rank] = r.wirePort(rank)
			r.ports[rank] = r.wires[rank]
		}
		switch {
		case !r.dynamic && r.wires[rank] == nil:
			r.ports[rank] = r.directPort(rank, &rt.batch)
		case r.wires[rank] == nil:
			r.ports[rank] = direct.NewDynamic(&rt.batch, rt.door(peer), rank, r.tableOf(rank))
		case r.dynamic && r.mayBeDirect(rank):
			remote := &direct.Remote{Rank: rank, Counters: &r.team.controlBlock(rank).attachCounters, Query: r.querier(rank)}
			r.ports[rank] = direct.NewRemote(&rt.batch, rt.door(peer), remote, r.wires[rank])
		}
		if r.wires[rank] != nil {
			if !rt.onNode(peer) {
				r.ports[rank] = r.networkPort(rank, r.wires[rank])
			}
			r.remote = append(r.remote, r.ports[rank])
		}
	}
	return nil
}

// wirePort returns a new port whose operations rank's runtime applies.
func (r *region) wirePort(rank int) *wire.Port {
	p := r.rt.endpoint.NewPort(r.team.members[rank], rank, r.parts[rank].id)
	p.InRange, p.Memory = !r.dynamic, r.crossMemory(rank, r.parts[rank].location)
	return p
}

// directPort returns a new port on a part that is direct, and not dynamic.
func (r *region) directPort(rank int, batch *direct.Batch) *direct.Port {
	guards := r.rt.host.Guards(r.parts[rank].location, r.rt.index)
	return direct.NewPort(batch, r.rt.door(r.team.members[rank]), guards, func() ([]byte, error) { return r.reach(rank) })
}

// inOrder is rank's port if all its operations are frames, which share a stream with messages and unlocks; or else nil.
func (r *region) inOrder(rank int) *wire.Port {
	p, _ := r.ports[rank].(*wire.Port)
	return p
}

func (r *region) mayBeDirect(rank int) bool {
	return r.rt.onNode(r.team.members[rank]) && r.rt.forced != Copy
}

// isDirect reports whether loads and stores reach all of rank's part, now and later.
func (r *region) isDirect(rank int) bool {
	p := r.parts[rank]
	return rank == r.team.rank ||
		r.mayBeDirect(rank) && (r.rt.host.Private || p.location.Valid() || p.Size == 0 && !r.dynamic)
}

// tableOf is that of a rank in this process.
func (r *region) tableOf(rank int) *memory.Table {
	if rank == r.team.rank {
		return &r.table
	}
	if x := r.rt.siblings[r.team.members[rank]].endpoint.Registered(r.parts[rank].id); x != nil {
		return x.Table
	}
	return &memory.Table{} // that rank has failed
}

// reach maps the part of a rank on this host.
func (r *region) reach(rank int) ([]byte, error) {
	switch p := r.parts[rank]; {
	case rank == r.team.rank && r.mem != nil:
		return r.mem, nil
	case r.block != nil && p.Size == 0:
		offset := 0
		for _, before := range r.parts[:rank] {
			offset += before.Size
		}
		return shm.Cut(r.block[:cap(r.block)], offset, 0), nil
	case p.Size == 0:
		return []byte{}, nil
	case p.location.Valid():
		return r.rt.host.Space.Map(p.location, p.Size)
	}
	if a := r.tableOf(rank).Find(0); a != nil {
		return a.Mem, nil
	}
	return nil, cmp.Or(r.rt.Err(), errs.New(errs.Win, "rank %d has freed the window", rank))
}

func (r *region) querier(rank int) func(address int) (*memory.Attachment, error) {
	return func(address int) (*memory.Attachment, error) {
		found, err := r.wires[rank].Query(address)
		if err != nil || found.Start == found.End {
			return nil, err
		}
		a := &memory.Attachment{Start: found.Start, End: found.End}
		if found.Location.Valid() {
			a.Guards = r.rt.host.Guards(found.Location, r.rt.index)
			a.Mem, err = r.rt.host.Space.Map(found.Location, a.End-a.Start)
		}
		return a, err
	}
}

func (r *region) Team() *Team            { return r.team }
func (r *region) Part(rank int) Part     { return r.parts[rank].Part }
func (r *region) Target(rank int) Target { return newTarget(r.ports[rank]) }
func (r *region) Block() []byte          { return r.block[:len(r.block):len(r.block)] }

func (r *region) Engine(rank int) Engine {
	switch c := r.team.controlBlock(rank); {
	case r.device != nil:
		return r.device.Engine(r.team.members[rank])
	case r.wires[rank] == nil:
		return Direct
	case c == nil:
		return r.rt.networkEngine
	case r.dynamic && r.mayBeDirect(rank) && c.attachCounters.Mappable.Load() > 0 && c.attachCounters.Ordinary.Load() == 0:
		return Direct
	}
	return Copy
}

func (r *region) Memory(rank int) ([]byte, error) {
	if r.shared || r.wires[rank] == nil {
		return r.reach(rank)
	}
	return nil, nil
}

func (r *region) Free() error {
	err := cmp.Or(r.flushAdopters(), r.Fence(0))
	if errors.Is(err, errs.ErrDeadlock) {
		r.team.freed.Store(true) // the job goes on, so the part is served until Finalize
		return err
	}
	r.stillReached = err != nil
	r.release()
	return err
}

func (r *region) release() {
	r.rt.endpoint.Unregister(r.id)
	for _, p := range r.wires {
		if p != nil {
			p.Close()
		}
	}
	if r.device != nil && r.device.connected {
		r.device.Disconnect()
	}
	r.unregister()
	r.withdrawMemory()
	if r.rt.Failure() == nil { // or else peers may still be using it
		r.table.Clear()
		r.rt.heap.Free(r.owned, false)
	}
	r.team.Free()
}
