// Package shmembridge is the shmem device API on the runtime that windows use.
// It runs on CPUs and host memory.
//
// A symmetric object is a plain slice, or a pointer into one: pass your own
// copy and the number of the PE whose copy you mean. Errors carry mpi classes.
// Every call checks its arguments, and one that fails changes nothing.
package shmembridge

import (
	"cmp"
	"sync"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/mpi/comm"
	"github.com/oriel-rma/oriel/internal/wait"
	"github.com/oriel-rma/oriel/mpi"
)

// PE is this rank's handle. Any number of goroutines may use it at once, but
// the collective calls on one team must come in the same order on every PE.
type PE struct {
	symmetric *backend.SymmetricHeap // nil unless Open made the PE
	world     *backend.Team
	private   *backend.Team // for the messages of locks and SyncPEs
	waiter    *wait.Waiter
	reporter  *errs.Reporter

	teams   teamTable
	locks   lockTable
	strides strideCache
	bounces sync.Pool // of *[]byte
}

// heap is p's symmetric heap. That of a nil or zero PE is nil, and refuses every call.
func (p *PE) heap() *backend.SymmetricHeap {
	if p == nil {
		return nil
	}
	return p.symmetric
}

// Open is collective. The ranks of comm become the PEs of TeamWorld, and comm may then be freed.
func Open(comm *mpi.Comm) (*PE, error) {
	p, err := open(inside(comm))
	return p, inside(comm).Reporter().Fail("shmembridge.Open", err)
}

func inside(c *mpi.Comm) *comm.Comm { return (*comm.Comm)(c) }

func open(parent *comm.Comm) (*PE, error) {
	team, err := parent.Collective("shmembridge.Open")
	if err != nil {
		return nil, err
	}
	p := &PE{waiter: team.Runtime().Waiter(), reporter: parent.Reporter().Inherit(team.Rank())}
	p.waiter.Annotator.SetStrict()
	if p.world, err = team.Dup(); err != nil {
		return nil, err
	}
	p.teams.add(parent, p.world)
	if err := p.start(parent); err != nil {
		return nil, cmp.Or(err, p.release())
	}
	return p, nil
}

func (p *PE) start(parent *comm.Comm) (err error) {
	if p.private, err = p.world.Dup(); err != nil {
		return err
	}
	if p.symmetric, err = backend.NewSymmetricHeap(p.world); err != nil {
		return err
	}
	var neighbours []int
	for pe := range p.NPEs() {
		if p.world.Host(pe) == p.world.Host(p.MyPE()) {
			neighbours = append(neighbours, pe)
		}
	}
	shared, err := p.world.Subteam(neighbours)
	if err == nil {
		p.teams.add(parent, shared)
	}
	return err
}

// Close is collective. It completes this PE's operations, and frees its teams and
// the symmetric heap. Windows over symmetric objects must be freed first.
func (p *PE) Close() error {
	if err := p.check(); err != nil {
		return p.report("Close", err)
	}
	quietErr := p.heap().FlushAll()
	err := p.world.Announce("shmembridge.Close")
	if err == nil {
		err = p.release()
	}
	return p.fail("Close", cmp.Or(quietErr, err))
}

func (p *PE) release() (err error) {
	if p.symmetric != nil {
		err = p.symmetric.Free()
	}
	p.teams.freeAll()
	if p.private != nil {
		p.private.Free()
	}
	return err
}

// MyPE is the caller's number, or -1 if p is nil.
func (p *PE) MyPE() int {
	if p.heap() == nil {
		return -1
	}
	return p.world.Rank()
}

// NPEs is the number of PEs, or -1 if p is nil.
func (p *PE) NPEs() int {
	if p.heap() == nil {
		return -1
	}
	return p.world.Size()
}

// SetErrhandler says what p's calls do with an error.
func (p *PE) SetErrhandler(h mpi.Errhandler) {
	if p.heap() != nil {
		p.reporter.SetHandler(h)
	}
}

// Engine says how this PE reaches that one, or Auto if there is no such PE.
func (p *PE) Engine(pe int) backend.Engine { return p.heap().Engine(pe) }

// fail is what the call named returns for err, which may be nil.
func (p *PE) fail(call string, err error) error {
	if err == nil {
		return nil
	}
	return p.report(call, err)
}

func (p *PE) report(call string, err error) error {
	var reporter *errs.Reporter
	if p != nil {
		reporter = p.reporter
	}
	return reporter.Fail("shmembridge."+call, err)
}

// check says why p can't be used, if it can't.
func (p *PE) check() error { return p.heap().Check() }

// checkPE is check for a call that names a PE.
func (p *PE) checkPE(pe int) error { return p.heap().CheckPE(pe) }
