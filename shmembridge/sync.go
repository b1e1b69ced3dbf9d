package shmembridge

import (
	"slices"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
)

// Quiet completes this PE's earlier operations at both ends, and ends with a full CPU fence.
func (p *PE) Quiet() error { return p.fail("Quiet", p.heap().FlushAll()) }

// Fence orders this PE's earlier operations before its later ones. It is as strong as Quiet.
func (p *PE) Fence() error { return p.fail("Fence", p.heap().FlushAll()) }

// QuietPE is Quiet for the operations on pe.
func (p *PE) QuietPE(pe int) error { return p.fail("QuietPE", p.heap().Flush(pe)) }

// BarrierAll is Quiet and then SyncAll.
func (p *PE) BarrierAll() error { return p.fail("BarrierAll", p.barrier(TeamWorld)) }

// BarrierAllVec is BarrierAll: a CPU has one kind of core.
func (p *PE) BarrierAllVec() error { return p.fail("BarrierAllVec", p.barrier(TeamWorld)) }

// Barrier is Quiet and then Sync.
func (p *PE) Barrier(t Team) error { return p.fail("Barrier", p.barrier(t)) }

// BarrierVec is Barrier.
func (p *PE) BarrierVec(t Team) error { return p.fail("BarrierVec", p.barrier(t)) }

// SyncAll is Sync for TeamWorld.
func (p *PE) SyncAll() error { return p.fail("SyncAll", p.sync(TeamWorld)) }

// SyncVecAll is SyncAll.
func (p *PE) SyncVecAll() error { return p.fail("SyncVecAll", p.sync(TeamWorld)) }

// Sync returns once every PE of t has called it. Their earlier stores are then
// visible, but their NBI operations need not be complete.
func (p *PE) Sync(t Team) error { return p.fail("Sync", p.sync(t)) }

// SyncVec is Sync.
func (p *PE) SyncVec(t Team) error { return p.fail("SyncVec", p.sync(t)) }

func (p *PE) barrier(t Team) error {
	quietErr := p.heap().FlushAll()
	if err := p.sync(t); quietErr == nil {
		return err
	}
	return quietErr
}

func (p *PE) sync(t Team) error {
	members, err := p.members(t)
	if err == nil {
		err = members.Announce("shmembridge.Sync") // a barrier is one too
	}
	if err == nil {
		err = members.Barrier()
	}
	return err
}

// SyncPEs is Sync for the PEs listed, in any order. Only they call it.
func (p *PE) SyncPEs(pes ...int) error {
	var room [16]int
	return p.fail("SyncPEs", p.syncPEs(append(room[:0], pes...)))
}

// syncPEs is a dissemination barrier: after step k a PE has heard, at first or second hand, from 2^k others.
func (p *PE) syncPEs(pes []int) error {
	if err := p.check(); err != nil {
		return err
	}
	slices.Sort(pes)
	tag := 0 // a hash of the list, which keeps apart the calls of goroutines that sync with different PEs
	for i, pe := range pes {
		if err := p.checkPE(pe); err != nil {
			return err
		}
		if i > 0 && pe == pes[i-1] {
			return errs.New(errs.Rank, "PE %d is listed twice; each may be listed once", pe)
		}
		tag = (tag*1_000_003 + pe + 1) % backend.MaxTag
	}
	me, listed := slices.BinarySearch(pes, p.MyPE())
	if !listed {
		return errs.New(errs.Rank, "this PE is not among the %d listed; only those may call", len(pes))
	}
	for n, distance := len(pes), 1; distance < n; distance *= 2 {
		heard := p.private.Receive(backend.CollectiveLane, layout.Data{}, pes[(me-distance+n)%n], tag)
		if err := p.notify(backend.CollectiveLane, pes[(me+distance)%n], tag); err != nil {
			return err
		}
		if err := heard.Wait(); err != nil {
			return err
		}
	}
	return nil
}
