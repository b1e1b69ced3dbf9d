// Package shmembridge is the shmem device API on the runtime that windows use.
// It runs on CPUs and host memory.
//
// A symmetric object is a plain slice, or a pointer into one: pass your own
// copy and the number of the PE whose copy you mean. Errors carry mpi classes.
// Every call checks its arguments, and one that fails changes nothing.
package shmembridge

import (
	"cmp"
	"errors"
	"sync"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/caller"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/mpi/comm"
	"github.com/oriel-rma/oriel/internal/mpi/queuelock"
	"github.com/oriel-rma/oriel/internal/wait"
	"github.com/oriel-rma/oriel/mpi"
)

// PE is this rank's handle. Any number of goroutines may use it at once, but the collective
// calls on one team must come in the same order on every PE. So a collective call that overlaps
// another on its team gives ErrOther, on that PE alone. Calls on the heap are calls on TeamWorld.
//
// The handle that Open returns is the default context. CtxCreate and Launch give others.
type PE struct {
	context *backend.Context // nil in a zero PE
	*instance
	on       Team       // whose numbers the handle takes
	block    *gridBlock // nil outside a launch
	reporter *errs.Reporter
	strides  strideCache
}

// instance is what Open makes, and all of its contexts share.
type instance struct {
	symmetric *backend.SymmetricHeap
	world     *team
	private   *backend.Team // for the messages of locks and SyncPEs
	waiter    *wait.Waiter

	teams   teamTable
	syncs   syncTable
	locks   *queuelock.Locks
	bounces sync.Pool // of *[]byte
}

// heap is p's way to the symmetric heap. That of a nil or zero PE is nil, and refuses every call.
func (p *PE) heap() *backend.Context {
	if p == nil {
		return nil
	}
	return p.context
}

// Open is collective. The ranks of comm become the PEs of TeamWorld, and comm may then be freed.
func Open(comm *mpi.Comm) (*PE, error) {
	p, err := open(inside(comm))
	return p, inside(comm).Reporter().Fail("shmembridge.Open", err)
}

func inside(c *mpi.Comm) *comm.Comm { return (*comm.Comm)(c) }

func open(parent *comm.Comm) (*PE, error) {
	ranks, err := parent.Team()
	if err == nil {
		err = ranks.EnterCollective()
	}
	if err != nil {
		return nil, err
	}
	defer ranks.LeaveCollective()
	if err := ranks.Announce("shmembridge.Open"); err != nil {
		return nil, err
	}
	p := &PE{instance: &instance{waiter: ranks.Runtime().Waiter()}, reporter: parent.Reporter().Inherit(ranks.Rank())}
	p.waiter.Annotator.SetStrict()
	if err := p.start(parent); err != nil {
		return nil, cmp.Or(err, p.release())
	}
	return p, nil
}

// start makes TeamWorld, the heap and TeamShared. The teams get their handles in that order.
func (p *PE) start(parent *comm.Comm) error {
	world, err := parent.Members().Dup()
	if err != nil {
		return err
	}
	p.world = p.teams.get(p.teams.add(parent, world))
	if p.private, err = world.Dup(); err != nil {
		return err
	}
	p.locks = queuelock.New(p.private)
	if p.symmetric, err = backend.NewSymmetricHeap(world); err != nil {
		return err
	}
	p.context = p.symmetric.Default()
	var neighbours []int
	for pe := range world.Size() {
		if world.Host(pe) == world.Host(world.Rank()) {
			neighbours = append(neighbours, pe)
		}
	}
	shared, err := world.Subteam(neighbours)
	if err == nil {
		p.teams.add(parent, shared)
	}
	return err
}

// Close is collective. It completes the operations of all this PE's contexts, and frees those, its
// teams and the symmetric heap. Windows over symmetric objects must be freed first.
//
// A deferred Close hides no error. During a panic it returns nil at once, and finishes in the
// background. If it waits in a deadlock it returns an error, and the heap stays until Finalize.
func (p *PE) Close() error {
	err := p.checkOutsideBlock()
	switch {
	case err != nil:
	case !p.isDefault():
		err = errs.New(errs.Comm, "this is a context from CtxCreate; end it with CtxDestroy, and close the PE that Open returned")
	case caller.Panicking():
		p.waiter.Postpone(func(awaitEarlier func() error) {
			if awaitEarlier() == nil { // which may be the Free of a window over the heap
				_ = p.close()
			}
		})
	default:
		if err = p.waiter.AwaitPostponed(); err == nil || errors.Is(err, errs.ProcFailed) {
			err = p.close()
		}
	}
	return p.fail("Close", err)
}

func (p *PE) close() error {
	if err := p.check(); err != nil {
		return err
	}
	for t := range Team(p.teams.made.Load()) { // Close frees every team, so it is a call on each
		switch on, err := p.enter(t); {
		case err == nil:
			defer on.members.LeaveCollective()
		case t == TeamWorld || !errors.Is(err, errs.Comm): // any other team may have been destroyed
			return err
		}
	}
	quietErr := p.symmetric.FlushAll()
	err := p.world.members.Announce("shmembridge.Close")
	if err == nil {
		err = p.release()
	}
	return cmp.Or(quietErr, err)
}

// release frees whatever start has made.
func (p *PE) release() (err error) {
	if p.symmetric != nil {
		err = p.symmetric.Free()
	}
	for t := range Team(p.teams.made.Load()) {
		p.teams.free(t)
	}
	if p.private != nil {
		p.private.Free()
	}
	return err
}

// MyPE is the caller's number in the team of p's context, or -1 if p is nil.
func (p *PE) MyPE() int {
	if p.heap() == nil {
		return -1
	}
	return p.context.Rank()
}

// NPEs is the number of PEs in that team, or -1 if p is nil.
func (p *PE) NPEs() int {
	if p.heap() == nil {
		return -1
	}
	return p.context.Size()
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

// notify sends an empty message.
func (p *PE) notify(lane backend.Lane, pe, tag int) error {
	sent := p.private.Send(lane, layout.Data{}, pe, tag)
	return sent.Wait()
}
