package shmembridge

import (
	"cmp"
	"slices"

	"github.com/oriel-rma/oriel/internal/errs"
)

// In a barrier across a grid, each block completes its own operations and then arrives.
// The last to arrive makes the PE's call, while the others sleep, and hands them its result.

// gridBarrier is a barrier or a sync at which some blocks of a launch have arrived.
type gridBarrier struct {
	first   *gridBlock
	among   party
	quiet   bool // some block has called a barrier, and not a sync
	arrived int
	over    chan struct{}
	err     error
}

// party is the PEs of a barrier or a sync: a team, or else a sorted list with the numbers of TeamWorld.
type party struct {
	team Team
	pes  []int
}

// sync is the block's part in a barrier or a sync, which it has called on the handle p.
func (b *gridBlock) sync(p *PE, among party, quiet bool) error {
	if b.inBarrier.Swap(true) {
		return errs.New(errs.Other, "another goroutine of this block is in a barrier or a sync; make such calls one after another")
	}
	defer b.inBarrier.Store(false)
	var quietErr error
	if quiet {
		if quietErr = b.pe.context.FlushAll(); p != b.pe {
			quietErr = cmp.Or(quietErr, p.context.FlushAll())
		}
	}
	g := b.grid
	barrier, last := g.arrive(b, among, quiet)
	switch {
	case barrier == nil:
		return p.interruption()
	case !last:
		return cmp.Or(quietErr, g.awaitBarrier(barrier))
	case among.pes != nil:
		barrier.err = g.host.syncList(among.pes)
	default:
		barrier.err = g.host.sync(among.team, barrier.quiet)
	}
	close(barrier.over)
	return cmp.Or(quietErr, barrier.err)
}

// arrive returns nil if the launch has failed.
func (g *grid) arrive(b *gridBlock, among party, quiet bool) (barrier *gridBarrier, last bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.barrier == nil {
		g.barrier = &gridBarrier{first: b, among: among, over: make(chan struct{})}
	}
	switch barrier = g.barrier; {
	case g.returned != nil:
		g.failForAbsence()
	case among.team != barrier.among.team || !slices.Equal(among.pes, barrier.among.pes):
		g.fail(errs.New(errs.Comm, "blocks %d and %d give a barrier or a sync different PEs; all blocks must give the same", barrier.first.index, b.index))
	}
	if g.cause != nil {
		return nil, false
	}
	barrier.quiet = barrier.quiet || quiet
	if barrier.arrived++; barrier.arrived == g.size {
		g.barrier = nil
	}
	return barrier, g.barrier == nil
}

func (g *grid) failForAbsence() {
	g.fail(errs.New(errs.Other, "block %d has returned, but block %d is in a barrier or a sync; every block of a launch must call those",
		g.returned.index, g.barrier.first.index))
}

func (g *grid) awaitBarrier(barrier *gridBarrier) error {
	select {
	case <-barrier.over:
	case <-g.failed:
		select {
		case <-barrier.over: // a block has failed after this barrier
		default:
			return *g.failure.Load()
		}
	}
	return barrier.err
}
