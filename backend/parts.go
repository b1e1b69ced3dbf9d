package backend

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/direct"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/backend/internal/wire"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/sparse"
	"github.com/oriel-rma/oriel/internal/wait"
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

	parts    runs[part]
	peers    sparse.Table[peer]
	remote   atomic.Pointer[[]Port] // those of the peers' ports that can have operations outstanding
	mu       sync.Mutex             // keeps release apart from the making of a peer
	released bool

	adopters []*SymmetricHeap // those that have it as a segment; under rt.mu

	stillReached bool // Free has failed, so peers may go on using the part

	passive
	generalActive
}

// peer is how this rank reaches one part. It is made at first use, so a region costs nothing for a rank that this one leaves alone.
type peer struct {
	port  Port
	wire  *wire.Port    // if the part needs its owner's runtime
	block *controlBlock // if the owner is on this node, and then its door too
	door  *wait.Door
	post  request.Request // its "post" for the epoch of Start
}

func (r *region) peer(rank int) *peer { return r.peerOr(rank, (*region).peerSlow) }

// peerOr takes its slow path as a parameter, so that peer is inlined.
func (r *region) peerOr(rank int, slow func(*region, int) *peer) *peer {
	if p := r.peers.Near(rank); p != nil {
		return p
	}
	return slow(r, rank)
}

func (r *region) peerSlow(rank int) *peer {
	return r.peers.Add(rank, func(p *peer) { r.connect(p, rank) })
}

// connect chooses an engine for a part.
func (r *region) connect(p *peer, rank int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	rt, owner := r.rt, r.team.Member(rank)
	if p.block = r.team.controlBlock(rank); p.block != nil {
		p.door = rt.door(owner)
	}
	isDirect := !r.released && r.device == nil && r.isDirect(rank)
	var table *memory.Table
	if isDirect && r.dynamic {
		table = r.tableOf(rank)
		isDirect = table != gone // a stream will tell of the failure
	}
	if !isDirect {
		p.wire = rt.endpoint.NewPort(owner, rank, r.parts.at(rank).id)
		p.wire.InRange, p.port = !r.dynamic, p.wire
	}
	switch {
	case r.released: // the control block may be another's by now, and no operation will be admitted
		return
	case r.device != nil: // locks still go through the owner's runtime
		p.port = r.device.ports[rank]
	case p.wire == nil && r.dynamic:
		p.port = direct.NewDynamic(&rt.batch, p.door, rank, table)
	case p.wire == nil:
		p.port = r.directPort(rank, &rt.batch)
	case p.block == nil:
		p.port = r.networkPort(rank, p.wire)
	case r.dynamic && r.mayBeDirect(rank) && table == nil:
		remote := &direct.Remote{Rank: rank, Counters: &p.block.attachCounters, Query: r.querier(p.wire)}
		p.port = direct.NewRemote(&rt.batch, p.door, remote, p.wire)
	default:
		p.wire.Memory = r.crossMemory(rank, p.block.location)
	}
	if p.wire != nil {
		r.remote.Store(new(append(r.remotePorts(), p.port)))
	}
}

func (r *region) remotePorts() []Port { return load(&r.remote) }

// wirePort returns a new port whose operations rank's runtime applies.
func (r *region) wirePort(rank int) *wire.Port {
	p := r.rt.endpoint.NewPort(r.team.members.At(rank), rank, r.parts.at(rank).id)
	p.InRange, p.Memory = !r.dynamic, r.crossMemory(rank, r.location(rank))
	return p
}

// directPort returns a new port on a part that is direct, and not dynamic.
func (r *region) directPort(rank int, batch *direct.Batch) *direct.Port {
	guards := r.rt.host.Guards(r.location(rank), r.rt.index)
	return direct.NewPort(batch, r.rt.door(r.team.members.At(rank)), guards, func() ([]byte, error) { return r.reach(rank) })
}

// inOrder is rank's port if all its operations are frames, which share a stream with messages and unlocks; or else nil.
func (r *region) inOrder(rank int) *wire.Port {
	p, _ := r.peer(rank).port.(*wire.Port)
	return p
}

func (r *region) mayBeDirect(rank int) bool {
	return r.rt.onNode(r.team.members.At(rank)) && r.rt.forced != Copy
}

// isDirect reports whether loads and stores reach all of rank's part, now and later.
func (r *region) isDirect(rank int) bool {
	return rank == r.team.rank ||
		r.mayBeDirect(rank) && (r.rt.host.Private || r.location(rank).Valid() || r.parts.at(rank).Size == 0 && !r.dynamic)
}

// location is where in the host's heaps the part of a rank on this host lies, if it does.
func (r *region) location(rank int) shm.Location {
	if block := r.team.controlBlock(rank); block != nil {
		return block.location
	}
	return r.parts.at(rank).sharedAt
}

// tableOf is that of a rank in this process.
func (r *region) tableOf(rank int) *memory.Table {
	if rank == r.team.rank {
		return &r.table
	}
	if x := r.rt.siblings[r.team.members.At(rank)].endpoint.Registered(r.parts.at(rank).id); x != nil {
		return x.Table
	}
	return gone
}

// gone is the table of a rank that has released the region in a failed job. It stays empty.
var gone = new(memory.Table)

// reach maps the part of a rank on this host.
func (r *region) reach(rank int) ([]byte, error) {
	switch p := r.parts.at(rank); {
	case rank == r.team.rank && r.mem != nil:
		return r.mem, nil
	case r.block != nil && p.Size == 0:
		offset := 0
		for before := range rank {
			offset += r.parts.at(before).Size
		}
		return shm.Cut(r.block[:cap(r.block)], offset, 0), nil
	case p.Size == 0:
		return []byte{}, nil
	case r.location(rank).Valid():
		return r.rt.host.Space.Map(r.location(rank), p.Size)
	}
	if a := r.tableOf(rank).Find(0); a != nil {
		return a.Mem, nil
	}
	return nil, cmp.Or(r.rt.Err(), errs.New(errs.Win, "rank %d has freed the window", rank))
}

func (r *region) querier(owner *wire.Port) func(address int) (*memory.Attachment, error) {
	return func(address int) (*memory.Attachment, error) {
		found, err := owner.Query(address)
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
func (r *region) Part(rank int) Part     { return r.parts.at(rank).Part }
func (r *region) Target(rank int) Target { return newTarget(r.peer(rank).port) }
func (r *region) Block() []byte          { return r.block[:len(r.block):len(r.block)] }

func (r *region) Engine(rank int) Engine {
	switch c := r.team.controlBlock(rank); {
	case r.device != nil:
		return r.device.Engine(r.team.members.At(rank))
	case r.isDirect(rank):
		return Direct
	case c == nil:
		return r.rt.networkEngine
	case r.dynamic && r.mayBeDirect(rank) && c.attachCounters.Mappable.Load() > 0 && c.attachCounters.Ordinary.Load() == 0:
		return Direct
	}
	return Copy
}

func (r *region) Memory(rank int) ([]byte, error) {
	if r.shared || r.device == nil && r.isDirect(rank) {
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
	r.mu.Lock()
	r.released = true
	r.mu.Unlock()
	for _, p := range r.peers.All() {
		if p.Value.wire != nil {
			p.Value.wire.Close()
		}
	}
	if r.device != nil && r.device.ports != nil {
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
