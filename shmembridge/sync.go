package shmembridge

import (
	"cmp"
	"slices"
	"sync"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/pattern"
)

// Quiet completes the earlier operations of p's context at both ends, and ends with a full CPU fence.
func (p *PE) Quiet() error { return p.fail("Quiet", p.heap().FlushAll()) }

// Fence orders the earlier operations of p's context before its later ones. It is as strong as Quiet.
func (p *PE) Fence() error { return p.fail("Fence", p.heap().FlushAll()) }

// QuietPE is Quiet for the operations on pe.
func (p *PE) QuietPE(pe int) error { return p.fail("QuietPE", p.heap().Flush(pe)) }

// BarrierAll is Quiet and then SyncAll. On any handle, a barrier completes the default context too.
func (p *PE) BarrierAll() error { return p.fail("BarrierAll", p.sync(TeamWorld, withQuiet)) }

// BarrierAllVec is BarrierAll: a CPU has one kind of core.
func (p *PE) BarrierAllVec() error { return p.fail("BarrierAllVec", p.sync(TeamWorld, withQuiet)) }

// Barrier is Quiet and then Sync.
func (p *PE) Barrier(t Team) error { return p.fail("Barrier", p.sync(t, withQuiet)) }

// BarrierVec is Barrier.
func (p *PE) BarrierVec(t Team) error { return p.fail("BarrierVec", p.sync(t, withQuiet)) }

// SyncAll is Sync for TeamWorld.
func (p *PE) SyncAll() error { return p.fail("SyncAll", p.sync(TeamWorld, syncOnly)) }

// SyncVecAll is SyncAll.
func (p *PE) SyncVecAll() error { return p.fail("SyncVecAll", p.sync(TeamWorld, syncOnly)) }

// Sync returns once every PE of t has called it. Their earlier stores are then
// visible, but their NBI operations need not be complete.
func (p *PE) Sync(t Team) error { return p.fail("Sync", p.sync(t, syncOnly)) }

// SyncVec is Sync.
func (p *PE) SyncVec(t Team) error { return p.fail("SyncVec", p.sync(t, syncOnly)) }

// A barrier is a sync with a quiet.
const withQuiet, syncOnly = true, false

// sync goes on after an error of the quiet, or the other PEs would be left waiting.
func (p *PE) sync(t Team, quiet bool) error {
	on, err := p.team(t)
	if err != nil {
		return err
	}
	if p.block != nil {
		return p.block.sync(p, party{team: t}, quiet)
	}
	if err := on.members.EnterCollective(); err != nil {
		return err
	}
	var quietErr error
	if quiet {
		if quietErr = p.context.FlushAll(); !p.isDefault() {
			quietErr = cmp.Or(quietErr, p.symmetric.Default().FlushAll())
		}
	}
	if err = on.members.Announce("shmembridge.Sync"); err == nil { // one name, because a barrier may meet a sync
		err = on.members.Barrier()
	}
	on.members.LeaveCollective()
	if quietErr != nil { // cmp.Or would cost a barrier two calls
		return quietErr
	}
	return err
}

// SyncPEs is Sync for the PEs listed, in any order. Only they call it.
func (p *PE) SyncPEs(pes ...int) error {
	var room [16]int
	return p.fail("SyncPEs", p.syncPEs(append(room[:0], pes...)))
}

func (p *PE) syncPEs(pes []int) error {
	if err := p.check(); err != nil {
		return err
	}
	slices.Sort(pes)
	for i, pe := range pes {
		if err := p.checkPE(pe); err != nil {
			return err
		}
		if i > 0 && pe == pes[i-1] {
			return errs.New(errs.Rank, "PE %d is listed twice; each may be listed once", pe)
		}
	}
	if !slices.Contains(pes, p.MyPE()) {
		return errs.New(errs.Rank, "this PE is not among the %d listed; only those may call", len(pes))
	}
	p.waiter.Profile.Called()
	for i, pe := range pes {
		pes[i] = p.context.HeapPE(pe)
	}
	if slices.Sort(pes); p.block != nil {
		return p.block.sync(p, party{TeamInvalid, slices.Clone(pes)}, syncOnly)
	}
	return p.syncList(pes)
}

// syncList is a dissemination barrier of messages, because the PEs have no team. They are sorted, and have the numbers of TeamWorld.
// No collective check precedes it, so it uses the lane whose messages the checker follows.
func (p *PE) syncList(pes []int) error {
	tag := 0 // a hash of the list, which keeps apart the calls of goroutines that sync with different PEs
	for _, pe := range pes {
		tag = (tag*1_000_003 + pe + 1) % backend.MaxTag
	}
	me := slices.Index(pes, p.world.members.Rank())
	if !p.syncs.enter(tag) {
		return errs.New(errs.Other, "another goroutine of this PE is in SyncPEs with the same PEs; make such calls one after another")
	}
	defer p.syncs.leave(tag)
	for round := range pattern.Dissemination(me, len(pes)) {
		heard := p.private.Receive(backend.IbarrierLane, layout.Data{}, pes[round.From], tag)
		if err := p.notify(backend.IbarrierLane, pes[round.To], tag); err != nil {
			return err
		}
		if err := heard.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// syncTable holds the tags of the SyncPEs calls in progress. It does for a list of PEs what EnterCollective does for a team.
type syncTable struct {
	mu   sync.Mutex
	tags []int
}

func (t *syncTable) enter(tag int) (ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if ok = !slices.Contains(t.tags, tag); ok {
		t.tags = append(t.tags, tag)
	}
	return ok
}

func (t *syncTable) leave(tag int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tags = slices.DeleteFunc(t.tags, func(other int) bool { return other == tag })
}
