package epoch

import (
	"runtime"
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/group"
)

// Each state below has these bits, so that an operation tests the epoch and its target at once.
const (
	isOpen   = 1 << iota // an operation may go ahead with nothing more to do
	isLocked             // under a lock
	step                 // from one state to the next
)

// The kinds of access epoch. Those from locking on are passive.
const (
	none      uint32 = iota * step
	fenced                                // after a fence, with no operation yet: any epoch may still follow
	fenceOps  uint32 = iota*step | isOpen // after a fence and an operation
	started   uint32 = iota * step
	locking          // until another epoch opens, so that Lock and Unlock change one word; see epoch
	lockedAll uint32 = iota*step | isOpen | isLocked
	lockedAllNoCheck
)

// What a rank is to this one, in the started and locking epochs.
const (
	outside uint32 = iota * step
	unposted
	posted        uint32 = iota*step | isOpen
	lockedNoCheck uint32 = iota*step | isOpen | isLocked
	lockedShared
	lockedExclusive
)

// Rules is the epochs of one rank on one window. A method that returns an error
// has changed nothing. Operations only read the state. Changes of epoch, which are
// a few stores, take turns under a spin lock, at half the cost of a mutex.
type Rules struct {
	access atomic.Uint32
	ranks  []atomic.Uint32

	busy    atomic.Uint32
	targets []int
	exposed bool
}

// NewRules returns the rules of a new window over g.
func NewRules(g group.Group) *Rules {
	return &Rules{ranks: make([]atomic.Uint32, len(group.Members(g)))}
}

func (r *Rules) enter() {
	for !r.busy.CompareAndSwap(0, 1) {
		runtime.Gosched()
	}
}

func (r *Rules) leave() { cpu.StoreRelease(&r.busy, 0) }

// epoch is the kind of access epoch that is open.
func (r *Rules) epoch() uint32 {
	access := r.access.Load()
	if access != locking {
		return access
	}
	for i := range r.ranks {
		if r.ranks[i].Load() != outside {
			return locking
		}
	}
	return none
}

// Open reports whether an operation on rank may go ahead with nothing more to do.
// If not, CheckAccess says whether it is illegal or merely the first.
func (r *Rules) Open(rank int) bool {
	return r.access.Load()&isOpen != 0 || r.ranks[rank].Load()&isOpen != 0
}

// Admit is Open, but also lets in and records the first operation after a fence, which has passed all other checks.
func (r *Rules) Admit(rank int) bool {
	return r.Open(rank) || r.access.CompareAndSwap(fenced, fenceOps)
}

// CheckAccess says why an operation on rank is illegal, if it is.
func (r *Rules) CheckAccess(rank int) error {
	if r.ranks[rank].Load() != outside {
		return nil
	}
	switch r.epoch() {
	case none:
		return errs.New(errs.RMASync, "no access epoch is open for rank %d; call Fence, Start, Lock or LockAll first", rank)
	case started:
		return errs.New(errs.RMASync, "rank %d is not in the group that was given to Start", rank)
	case locking:
		return errs.New(errs.RMASync, "rank %d is not locked; Lock it first", rank)
	}
	return nil
}

// Unposted reports whether an operation on rank must first wait for that rank's Post.
func (r *Rules) Unposted(rank int) bool { return r.ranks[rank].Load() == unposted }

// Access records that an operation on rank goes ahead.
func (r *Rules) Access(rank int) {
	if !r.access.CompareAndSwap(fenced, fenceOps) {
		r.ranks[rank].CompareAndSwap(unposted, posted)
	}
}

// Locked reports whether this rank has a lock on that one.
func (r *Rules) Locked(rank int) bool {
	return r.access.Load()&isLocked != 0 || r.ranks[rank].Load()&isLocked != 0
}

// CheckLocked says why a call that needs a lock on rank is illegal, if it is.
func (r *Rules) CheckLocked(rank int) error {
	if r.Locked(rank) {
		return nil
	}
	return errs.New(errs.RMASync, "rank %d is not locked, and this call needs a passive epoch; call Lock or LockAll first", rank)
}

// CheckPassive says why a call that needs some lock is illegal, if it is.
func (r *Rules) CheckPassive() error {
	if r.epoch() >= locking {
		return nil
	}
	return errs.New(errs.RMASync, "no rank is locked, and this call needs a passive epoch; call Lock or LockAll first")
}

// stillOpen is the error of a call that the access epoch forbids.
func stillOpen(access uint32) error {
	switch access {
	case fenceOps:
		return errs.New(errs.RMASync, "operations have followed the last Fence; complete them with another Fence first")
	case started:
		return errs.New(errs.RMASync, "the epoch of an earlier Start is open; call Complete first")
	case locking:
		return errs.New(errs.RMASync, "a Lock is held; call Unlock first")
	default:
		return errs.New(errs.RMASync, "the epoch of an earlier LockAll is open; call UnlockAll first")
	}
}

func checkAsserts(given, allowed Assert) error {
	if given&^allowed == 0 {
		return nil
	}
	return errs.New(errs.Assert, "this call does not take the assertion %v; it takes %v", given&^allowed, allowed)
}
