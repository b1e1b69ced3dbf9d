// Package host is what the ranks on one host share: a space of memory and,
// in that, their doorbells, guards and news of failure.
package host

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/wait"
)

// MailSize is each rank's share of Host.Mail.
const MailSize = 256 << 10

type header struct {
	failed   atomic.Int32 // 1 + the index of the rank whose rankState tells of the first failure
	watchers atomic.Int32
	claimed  atomic.Bool // a survivor has undertaken to tell the user
	wide     atomic.Int32
	_        [cpu.CacheLine - 16]byte
	usage    shm.Usage
	cores    wait.Cores
}

type rankState struct {
	bell    wait.Doorbell
	guard   memory.Guard
	leaving atomic.Bool // it has called Finalize
	left    atomic.Bool // it has been through Finalize
	_       [cpu.CacheLine - 8]byte
	failure failureRecord
	cpus    CPUs
}

// Host is a process's view of its host. Ranks in one process share it. Here a
// rank is known by its index among the host's ranks.
type Host struct {
	Space     *shm.Space
	Annotator race.Annotator
	// Private reports that the ranks are goroutines of this process.
	Private bool
	// Mail is MailSize bytes for each rank, for the transport between them. It is mapped from the start.
	Mail []byte

	header *header
	ranks  []rankState
	guards memory.Guards
	doors  []atomic.Pointer[wait.Door] // made when first needed

	failing sync.Mutex
	failure atomic.Pointer[Failure]
	links   *links
}

func controlChunk(start, size int) shm.ChunkID {
	bytes := shm.SizeOf[header](1) + shm.SizeOf[rankState](size) + size*MailSize
	return shm.ChunkID{Start: start, Size: shm.RoundChunk(bytes)}
}

// open lays a host over space, from start on. Every rank of it creates the control chunk, which changes nothing if it is there.
func open(space *shm.Space, start, size int, private bool) (*Host, error) {
	id := controlChunk(start, size)
	mem, err := space.Create(id)
	if err != nil {
		return nil, fmt.Errorf("setting up %d ranks on this host: %w", size, err)
	}
	h := &Host{Space: space, Private: private, Mail: mem[len(mem)-size*MailSize:], doors: make([]atomic.Pointer[wait.Door], size)}
	headers, mem := shm.Carve[header](mem, 1)
	h.header = &headers[0]
	h.ranks, _ = shm.Carve[rankState](mem, size)
	h.header.usage.End.CompareAndSwap(0, int64(id.Start+id.Size))
	space.SetUsage(&h.header.usage)
	h.guards = make(memory.Guards, size)
	for i := range h.ranks {
		h.guards[i] = &h.ranks[i].guard
	}
	return h, nil
}

// NewPrivate returns a host for size ranks in this process.
func NewPrivate(size int) (*Host, error) {
	// Roughly what they take from Go's heap, which ends the process when it runs out.
	const perRank, perPair = 512<<10 + MailSize, 256
	if need := size * (perRank + size*perPair); !shm.HasAddressSpace(need) {
		return nil, errs.New(errs.NoMem, "%d ranks in one process need about %d MiB, and ulimit -v leaves less", size, need>>20)
	}
	return open(shm.NewPrivateSpace(), 0, size, true)
}

// Size is the number of ranks on the host.
func (h *Host) Size() int { return len(h.ranks) }

// Door is a rank's door.
func (h *Host) Door(index int) *wait.Door {
	if h.doors[index].Load() == nil {
		h.doors[index].CompareAndSwap(nil, wait.NewDoor(&h.ranks[index].bell, !h.Private))
	}
	return h.doors[index].Load()
}

// Guards is the guard of memory at l, or of self's ordinary memory if l is not
// valid. Ranks in one process may have ordinary memory in common.
func (h *Host) Guards(l shm.Location, self int) memory.Guards {
	index := self
	if l.Valid() || h.Private {
		index = l.Chunk.Owner
	}
	return h.guards[index : index+1 : index+1]
}

// Watchers counts the waits on user memory that sleep on this host.
func (h *Host) Watchers() *atomic.Int32 { return &h.header.watchers }

// Cores tells where the host's ranks run.
func (h *Host) Cores() *wait.Cores { return &h.header.cores }

// WideAreas counts the rings on this host that have asked to grow.
func (h *Host) WideAreas() *atomic.Int32 { return &h.header.wide }

// Leaving is set once a rank has called Finalize.
func (h *Host) Leaving(index int) *atomic.Bool { return &h.ranks[index].leaving }

// Leave says that this rank's end is no failure, and lets go of the host. A failed
// job keeps its memory, in which the ranks have yet to settle who reports it.
func (h *Host) Leave(self int) {
	if h.Private {
		return
	}
	h.ranks[self].left.Store(true)
	h.links.close()
	if !h.Failed() {
		h.Space.Close()
	}
}
