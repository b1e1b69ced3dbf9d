package shmembridge

import (
	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
)

var (
	errDestroyed     = errs.New(errs.Comm, "the context has been destroyed")
	errTeamDestroyed = errs.New(errs.Comm, "the context has been destroyed with its team")
)

// CtxCreate is local. It returns a handle on the same heap whose Quiet and Fence cover only its own
// operations, and whose PE numbers are those of t. Every transfer, signal, wait and atomic takes it.
//
// A signal follows only the puts of its own context. The handle starts with p's error handler.
// One that a block makes counts as that block's, and ends with the launch.
func (p *PE) CtxCreate(t Team) (*PE, error) {
	on, err := p.team(t)
	if err != nil {
		return nil, p.report("CtxCreate", err)
	}
	c := p.withContext(p.symmetric.NewContext(on.members), t, p.block)
	if p.block != nil {
		p.block.grid.adopt(c)
	}
	return c, nil
}

func (p *PE) withContext(c *backend.Context, t Team, b *gridBlock) *PE {
	return &PE{context: c, instance: p.instance, on: t, block: b, reporter: p.reporter.Inherit(p.world.members.Rank())}
}

// CtxDestroy completes the handle's operations, and ends it. TeamDestroy does so for the contexts of its team, and Close for all.
func (p *PE) CtxDestroy() error {
	err := p.check()
	switch {
	case err != nil:
	case p.isDefault():
		err = errs.New(errs.Comm, "this is the PE's default context, which Close alone ends")
	case p.block != nil && p == p.block.pe:
		err = errs.New(errs.Unsupported, "this is a block's own context, which ends with its launch")
	default:
		err = p.context.End(errDestroyed)
	}
	return p.fail("CtxDestroy", err)
}

// CtxTeam is the team whose PE numbers p takes, or TeamInvalid if p can't be used.
func (p *PE) CtxTeam() Team {
	if p.check() != nil {
		return TeamInvalid
	}
	return p.on
}

func (p *PE) isDefault() bool { return p.context == p.symmetric.Default() }

// checkOutsideBlock is check for a collective call that a block may not make.
func (p *PE) checkOutsideBlock() error {
	err := p.check()
	if err == nil && p.block != nil {
		return errs.New(errs.Unsupported, "block %d of a launch has made this call; of the collective calls a block may make only barriers and syncs, "+
			"so make it before or after Launch", p.block.index)
	}
	return err
}
