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
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/mpi/comm"
	"github.com/oriel-rma/oriel/internal/wait"
	"github.com/oriel-rma/oriel/mpi"
)

// PE is this rank's handle. Any number of goroutines may use it at once, but
// the collective calls on one team must come in the same order on every PE.
type PE struct {
	segments segmentList
	world    *backend.Team
	private  *backend.Team // for the messages of locks and SyncPEs
	waiter   *wait.Waiter
	reporter *errs.Reporter
	closed   atomic.Bool
	// immediate says that no operation is ever outstanding.
	immediate bool

	engines []backend.Engine
	heap    heap
	teams   teamTable
	locks   lockTable
	strides strideCache
	bounces sync.Pool // of *[]byte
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
	p.immediate = p.world.Immediate()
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
	p.private.AtFinalize(func() { _ = p.quiet() }) // an error here is Finalize's too
	first, err := p.grow(firstSegment, granule)
	if err != nil {
		return err
	}
	var neighbours []int
	for pe := range p.world.Size() {
		if p.engines = append(p.engines, first.region.Engine(pe)); p.world.Host(pe) == p.world.Host(p.MyPE()) {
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
	quietErr := p.quiet()
	err := p.world.Announce("shmembridge.Close")
	if err == nil {
		err = p.release()
	}
	return p.fail("Close", cmp.Or(quietErr, err))
}

func (p *PE) release() (err error) {
	p.closed.Store(true)
	p.segments.remove(func(*segment) bool { return true })
	for _, a := range p.heap.arenas {
		err = cmp.Or(err, a.free())
	}
	p.heap.arenas = nil
	p.teams.freeAll()
	if p.private != nil {
		p.private.Free()
	}
	return err
}

// MyPE is the caller's number, or -1 if p is nil.
func (p *PE) MyPE() int {
	if !p.exists() {
		return -1
	}
	return p.world.Rank()
}

// NPEs is the number of PEs, or -1 if p is nil.
func (p *PE) NPEs() int {
	if !p.exists() {
		return -1
	}
	return p.world.Size()
}

// SetErrhandler says what p's calls do with an error.
func (p *PE) SetErrhandler(h mpi.Errhandler) {
	if p.exists() {
		p.reporter.SetHandler(h)
	}
}

// Engine says how this PE reaches that one, or Auto if there is no such PE.
func (p *PE) Engine(pe int) backend.Engine {
	if p.checkPE(pe) != nil {
		return backend.Auto
	}
	return p.engines[pe]
}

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

func (p *PE) exists() bool { return p != nil && p.world != nil }

// check says why p can't be used, if it can't.
func (p *PE) check() error {
	if p.exists() && !p.world.Freed() {
		return nil
	}
	return p.unusable()
}

func (p *PE) unusable() error {
	switch {
	case !p.exists():
		return errs.New(errs.Comm, "the PE is nil; make one with Open")
	case p.closed.Load():
		return errs.New(errs.Comm, "the PE has been closed")
	}
	return errs.New(errs.Comm, "TeamWorld's communicator has been freed, by Free or by Finalize")
}

// checkPE is check for a call that names a PE.
func (p *PE) checkPE(pe int) error {
	if err := p.check(); err != nil {
		return err
	}
	if pe < 0 || pe >= p.world.Size() {
		return errs.New(errs.Rank, "there is no PE %d; the PEs are 0 to %d", pe, p.world.Size()-1)
	}
	return nil
}
