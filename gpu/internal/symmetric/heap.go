package symmetric

import (
	"cmp"
	"slices"
	"sync"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/gpu/internal/cuda"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
)

// Heap is one PE's part of the symmetric heap. Any number of goroutines may use it at
// once, but its collective methods take turns, and come in the same order on every PE.
type Heap struct {
	team   *backend.Team
	device Device
	peers  []peer
	peOf   map[int]int // by rank in the job
	// OnGPU counts the PEs that use this one's GPU, itself included.
	OnGPU int
	// Staged reports whether any PE has to reach another through staging buffers.
	Staged bool

	pinned  []byte
	stages  chan *stage // those not in use; closed by Release
	stopped chan error  // gets the server's end

	// Tasks hold mu for reading, so that no segment is released under them.
	mu       sync.RWMutex
	segments []*segment // by address
	byID     map[uint32]*segment
	lastID   uint32
}

// peer is another PE, or this one.
type peer struct {
	mapped bool
	link
}

// Open is collective over team, which the heap then owns. A PE that has no device gives the reason, and all fail.
func Open(team *backend.Team, device Device, localErr error) (_ *Heap, err error) {
	h := &Heap{team: team, device: device, peers: make([]peer, team.Size()), peOf: map[int]int{}, byID: map[uint32]*segment{}}
	var gpu cuda.UUID
	if localErr == nil {
		gpu = device.ID()
	}
	gpus, err := backend.Exchange(team, gpu, localErr)
	if err != nil {
		return nil, err
	}
	unmapped := false
	for pe, member := range team.Members().All() {
		h.peOf[member] = pe
		h.peers[pe].mapped = team.Engine(pe) == backend.Direct && device.Reaches(gpus[pe])
		unmapped = unmapped || !h.peers[pe].mapped
		if gpus[pe] == gpu {
			h.OnGPU++
		}
	}
	// Pinning can wait for running kernels, so every buffer is made now.
	h.pinned, err = device.Pin((originStages + 1) * stageSize)
	all, err := backend.Exchange(team, unmapped, err)
	if err != nil {
		return nil, cmp.Or(err, h.unpin())
	}
	stages := layout.View[stage](h.pinned)
	h.stages = make(chan *stage, originStages)
	for i := range originStages {
		h.stages <- &stages[i]
	}
	if h.Staged = slices.Contains(all, true); h.Staged {
		h.stopped = make(chan error, 1)
		go func() { h.stopped <- h.serve(&stages[originStages]) }()
	}
	return h, nil
}

// Engine says how this PE reaches another.
func (h *Heap) Engine(pe int) backend.Engine {
	engine := h.team.Engine(pe)
	if engine == backend.Direct && !h.peers[pe].mapped {
		return backend.Copy
	}
	return engine
}

// Close is collective. It frees the segments and stops the server, and then only Release may follow.
// It does not close a heap that a window uses, or one in a failed job, but a broken GPU does not stop it.
func (h *Heap) Close() (closed bool, err error) {
	var localErr error
	for _, s := range h.segments {
		for _, o := range s.objects {
			localErr = cmp.Or(localErr, o.checkUnexposed())
		}
	}
	if err := h.team.Agree(localErr); err != nil {
		return false, err
	}
	for _, s := range h.byAge() {
		err = cmp.Or(err, h.shrink(s))
	}
	if failure := h.team.Runtime().Err(); failure != nil {
		return false, failure
	}
	if h.Staged {
		err = cmp.Or(err, h.stopServer())
	}
	return true, err
}

// Release frees everything without the peers' help. The server must have been stopped, or the runtime closed.
func (h *Heap) Release() (err error) {
	if h.stopped != nil {
		<-h.stopped // the job has its error
	}
	for range originStages { // every operation holds one
		<-h.stages
	}
	close(h.stages)
	for len(h.segments) > 0 {
		s := h.segments[0]
		h.forget(s)
		err = cmp.Or(err, h.unmap(s), h.device.Release(s.base))
	}
	return cmp.Or(err, h.unpin())
}

func (h *Heap) unpin() error {
	if h.pinned == nil {
		return nil
	}
	return h.device.Unpin(h.pinned)
}

// ErrClosed is the error of any use after Close or Release.
var ErrClosed = errs.New(errs.Comm, "the PE has been closed, by Close or by Finalize")
