package backend

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/direct"
	"github.com/oriel-rma/oriel/backend/internal/host"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/backend/internal/ring"
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/backend/internal/wire"
	"github.com/oriel-rma/oriel/internal/boot"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/fifo"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Runtime is one rank of a job.
//
// Ranks that synchronise through shared memory form a node. That is a host,
// unless a network engine is forced, which makes each rank a node of its own.
type Runtime struct {
	boot   boot.Job
	rank   int
	forced Engine

	census     census
	places     []place
	host       *host.Host
	index      int        // on the host
	neighbours []int      // the host's ranks
	siblings   []*Runtime // every rank, if all are in this process

	heap          *shm.Heap
	waiter        *wait.Waiter
	atomics       memory.AtomicContext
	batch         direct.Batch
	dueBatches    direct.DueList // those of contexts
	batches       atomic.Uint32  // counts those
	endpoint      *wire.Endpoint
	ring          *ring.Transport
	network       network
	networkEngine Engine
	observer      observer      // nil if there is none
	orderObserver orderObserver // nil unless the observer follows what orders the ranks
	profile       *profiler     // nil if there is none

	world, self, last *Team
	serving, closed   atomic.Bool
	blamed, noticed   sync.Once
	failed            chan struct{}

	mu      sync.Mutex
	teams   map[*Team]struct{}
	teamIDs uint64
	retired fifo.Queue[retiredBlock]
}

// Rank is this rank's number in the job.
func (rt *Runtime) Rank() int { return rt.rank }

// Size is the job's number of ranks.
func (rt *Runtime) Size() int { return len(rt.places) }

// World is the team of all ranks.
func (rt *Runtime) World() *Team { return rt.world }

// Self is the team of this rank alone.
func (rt *Runtime) Self() *Team { return rt.self }

// Waiter is this rank's way to wait.
func (rt *Runtime) Waiter() *wait.Waiter { return rt.waiter }

func (rt *Runtime) oneHost() bool        { return len(rt.neighbours) == rt.Size() }
func (rt *Runtime) onHost(rank int) bool { return rt.places[rank].host == rt.places[rt.rank].host }

// node names a rank's node by its lowest rank.
func (rt *Runtime) node(rank int) int {
	if rt.forced.networked() {
		return rank
	}
	return int(rt.places[rank].host)
}

func (rt *Runtime) onNode(rank int) bool { return rt.node(rank) == rt.node(rt.rank) }

// door is that of a rank on this host.
func (rt *Runtime) door(rank int) *wait.Door { return rt.host.Door(int(rt.places[rank].index)) }

// AllocMem returns zeroed memory in this rank's heap.
func (rt *Runtime) AllocMem(size int) ([]byte, error) {
	mem, err := rt.heap.Alloc(size, true)
	rt.keep(mem, rt)
	return mem, err
}

// FreeMem undoes AllocMem.
func (rt *Runtime) FreeMem(mem []byte) error {
	if rt.drop(mem, rt); !rt.heap.Free(mem, true) {
		return errs.New(errs.Base, "the memory at %#x is not from AllocMem, or is already freed", shm.Address(mem))
	}
	return nil
}

// Finalize ends this rank's part in the job, once every rank has come this far.
func (rt *Runtime) Finalize() error {
	defer func() {
		if rt.network != nil && !rt.closed.Load() && rt.Failure() != nil {
			rt.endpoint.SpreadFailure()
			rt.boot.Linger()
		}
		rt.Close()
	}()
	ended := rt.observeFinalize()
	for _, t := range rt.liveTeams() {
		if t.atFinalize != nil {
			t.atFinalize()
		}
	}
	rt.host.Leaving(rt.index).Store(true)
	if err := rt.lastBarrier(); err != nil {
		return err
	}
	if err := rt.endpoint.Farewell(); err != nil {
		return err
	}
	rt.Close()
	return cmp.Or(rt.boot.Close(), ended())
}

func (rt *Runtime) depart() error {
	if err := rt.endpoint.Depart(rt.last.partners()); err != nil {
		return err
	}
	return rt.last.barrier(forFinalize, nil)
}

func (rt *Runtime) liveTeams() []*Team {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	return slices.Collect(maps.Keys(rt.teams))
}

// Close frees this rank's goroutines, sockets and memory, and waits for nobody.
// Unless Finalize has succeeded, the job must have failed.
func (rt *Runtime) Close() {
	if rt.closed.Swap(true) {
		return
	}
	teams := rt.liveTeams()
	for _, t := range teams {
		t.freed.Store(true)
	}
	rt.endpoint.SpreadFailure()
	if rt.serving.Swap(false) {
		rt.waiter.Stop()
	}
	rt.endpoint.Close()
	rt.waiter.Door.WakeWaiters()
	if rt.network != nil {
		_ = rt.network.Close() // every peer has had what it needs, or the job has failed
	}
	for _, t := range teams {
		for _, f := range t.atClose {
			f()
		}
	}
	rt.host.Leave(rt.index)
}

// traffic is the runtime as its waiter sees it.
type traffic Runtime

func (t *traffic) Poll(insist bool) wait.Activity {
	flushed := !t.batch.Empty() && t.batch.Poll(insist)
	if !t.dueBatches.Empty() && t.dueBatches.Poll(insist) || flushed {
		return wait.Flushed | t.endpoint.Poll(insist)
	}
	return t.endpoint.Poll(insist)
}

func (t *traffic) Unread() bool             { return !t.ring.Idle() }
func (t *traffic) WakeReaders(patient bool) { t.ring.WakeReaders(patient) }

func (t *traffic) Err() error {
	if !t.host.Failed() && !t.closed.Load() {
		return nil
	}
	return cmp.Or((*Runtime)(t).Err(), errFinalized)
}

var errFinalized = errs.New(errs.Other, "this rank has called Finalize, so what the call waits for can't come")

func (t *traffic) Tend() { (*Runtime)(t).noticeFailure() }

func (t *traffic) Arm() {
	if t.network != nil {
		t.network.Arm()
	}
}

// Departed opens a stream to a peer on this host only once that peer is leaving.
func (t *traffic) Departed(peer int) bool {
	if (*Runtime)(t).onHost(peer) && !t.host.Leaving(int(t.places[peer].index)).Load() {
		return false
	}
	return t.endpoint.Departed(peer)
}
