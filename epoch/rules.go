package epoch

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/group"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/sparse"
)

// Protocol carries out the calls that [Rules] allows. Calls reach it only in an order that is legal.
// The flushes aside, two calls overlap only if each is legal both before and after the other.
//
// The unlocks, Fence, Complete and Free first complete this rank's operations.
type Protocol interface {
	Fence(a Assert) error

	// Start and Post neither wait nor fail, and keep no slice that they are given.
	Start(targets []int)
	// PostFrom is the arrival of the Post of one of Start's targets. The caller may await it, but not finish it.
	PostFrom(target int) request.Request
	Complete() error
	Post(origins []int, a Assert)
	// Wait ends the epoch of Post if every origin has completed, or block is set.
	Wait(block bool) (done bool, err error)

	Lock(rank int, t LockType, a Assert) error
	Unlock(rank int, t LockType, a Assert) error
	LockAll(a Assert) error
	UnlockAll(a Assert) error

	// FlushAll and FlushLocalAll are those of every target.
	FlushAll() error
	FlushLocalAll() error

	// Free is collective. Freed reports whether a Free has taken effect, as one that fails may have.
	Free() error
	Freed() bool
}

// The states of the access epoch. Their order lets one comparison answer each question of a hot path.
const (
	idle    uint32 = iota
	started        // each target has its own state
	passive        // so it does here; see currentAccess for when this state ends
	freed

	// A call is under way.
	fencing
	completing
	lockingAll
	unlockingAll

	// These three follow a fence. An operation moves each of the first two on to the next.
	fenced  // no operation yet, so any epoch may still follow
	oneOp   // one operation, which Retract can take back
	manyOps // from here on an operation may go to any rank, and changes no state

	// From here on every rank is locked.
	lockedAll
	lockedAllNoCheck
)

// The states of a target, in the same kind of order.
const (
	outside  uint32 = iota
	unposted        // in Start's group; its Post may be yet to come
	lockable        // outside, and the access epoch is passive, so that Lock needs no mutex

	// A call is under way.
	locking
	unlocking

	// From here on an operation may go to the target.
	posted

	// From here on the target is locked.
	lockedShared
	lockedExclusive
	lockedNoCheck
)

// Rules is the state machine of one rank on one window. Each MPI call is a method, which
// makes its transition and has the Protocol do the work.
//
// The state is a word for the access epoch, a word for each target, and a flag for exposure.
// A transition that concerns one word is a compare-and-swap, which is all that the hot
// paths need. One that concerns several is made under mu. Two invariants join the words:
//
//   - No target is lockable, locked or between the two unless the access epoch is passive. The epoch
//     leaves passive only under mu, after every target has been moved to outside, from where Lock has to take mu.
//   - The rank is not exposed in a fence's states. Post, under mu, leaves fenced and is illegal
//     in the others, and a Fence from idle looks at the flag under mu.
//
// A state in which a call is under way is left by that call alone, or by Close or Abandon. Nothing waits while it holds mu.
type Rules struct {
	access   atomic.Uint32
	targets  sparse.Table[Target] // a rank that has none is outside
	noLocks  atomic.Bool
	protocol Protocol

	exposed atomic.Bool // set under mu, and cleared under waiting
	waiting sync.Mutex  // held by Wait and Test

	mu      sync.Mutex
	members group.List           // each rank's rank in the job
	rankOf  func(member int) int // the reverse, made at first use
	started []int                // the targets of the last Start
	scratch []int                // for ranksOf
}

// NewRules returns the rules of a new window over g.
func NewRules(g group.Group, p Protocol) *Rules {
	return &Rules{protocol: p, members: group.MemberList(g)}
}

// Target is the state of the access epoch on one rank. A caller that keeps it spares the hot paths a lookup.
type Target struct{ state atomic.Uint32 }

// Target is that of a rank of the window, and is always the same one.
func (r *Rules) Target(rank int) *Target { return r.targetOr(rank, (*Rules).targetSlow) }

// targetOr takes its slow path as a parameter, so that Target is inlined.
func (r *Rules) targetOr(rank int, slow func(*Rules, int) *Target) *Target {
	if t := r.targets.Near(rank); t != nil {
		return t
	}
	return slow(r, rank)
}

func (r *Rules) targetSlow(rank int) *Target { return r.targets.Add(rank, func(*Target) {}) }

// currentAccess is the state of the access epoch; the caller holds mu. The last Unlock leaves the
// word at passive, which makes the next Lock cheap, so it is here that passive ends.
func (r *Rules) currentAccess() uint32 {
	if access := r.access.Load(); access != passive {
		return access
	}
	for _, entry := range r.targets.All() {
		if t := &entry.Value.state; t.Load() != outside && !t.CompareAndSwap(lockable, outside) {
			return passive
		}
	}
	r.access.Store(idle)
	return idle
}

// begin moves the access epoch on from idle or fenced, and returns the state that it leaves; the caller
// holds mu. Fence and Free may also follow a fence's operations, and are illegal while the rank is exposed.
func (r *Rules) begin(next uint32) (before uint32, err error) {
	for collective := next == fencing || next == freed; ; {
		switch before = r.currentAccess(); {
		case before != idle && before != fenced && (!collective || !followsFence(before)):
			return before, forbiddenIn(before)
		case collective && r.exposed.Load():
			return before, errExposed
		case r.access.CompareAndSwap(before, next):
			return before, nil
		}
	}
}

// lockAndBegin is begin for a caller that has nothing else to do under mu.
func (r *Rules) lockAndBegin(next uint32) (before uint32, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.begin(next)
}

func followsFence(access uint32) bool { return fenced <= access && access <= manyOps }

// Admit lets an operation on t go ahead, if that takes no waiting. It is the one question of an operation's
// fast path, and is asked after the arguments have been checked. If the answer is no, AdmitSlow has to decide.
func (r *Rules) Admit(t *Target) bool {
	access := r.access.Load()
	return access >= manyOps || t.state.Load() >= posted || access >= fenced && r.access.CompareAndSwap(access, access+1)
}

// AdmitSlow is Admit for every case. It says why an operation is illegal, or else returns localErr, the
// fault that the caller has found in its range. The first operation on a target of Start waits for that target's Post.
func (r *Rules) AdmitSlow(rank int, localErr error) error {
	for localErr != nil || !r.Admit(r.Target(rank)) {
		r.mu.Lock()
		err := r.checkAccess(rank)
		if err == nil {
			err = localErr
		}
		if err == nil && r.Target(rank).state.Load() == unposted {
			err = r.awaitPost(rank)
		}
		if r.mu.Unlock(); err != nil {
			return err
		}
	}
	return nil
}

// Retract follows an operation that was admitted and then failed, as one does if a dynamic window has no memory
// at its address. If that was the only operation since a fence, any epoch may follow that fence again.
func (r *Rules) Retract() { r.access.CompareAndSwap(oneOp, fenced) }

func (r *Rules) checkAccess(rank int) error {
	switch access, target := r.currentAccess(), r.Target(rank).state.Load(); {
	case access >= fenced || target == unposted || target >= posted:
		return nil
	case access == idle:
		return errs.New(errs.RMASync, "no access epoch is open for rank %d; call Fence, Start, Lock or LockAll first", rank)
	case access == started:
		return errs.New(errs.RMASync, "rank %d is not in the group that was given to Start", rank)
	case access == passive:
		return errs.New(errs.RMASync, "rank %d is not locked; Lock it first", rank)
	default:
		return forbiddenIn(access)
	}
}

// Free ends the window. It is legal where a Fence is.
func (r *Rules) Free() error {
	before, err := r.lockAndBegin(freed)
	if err != nil {
		return err
	}
	if err = r.protocol.Free(); !r.protocol.Freed() {
		r.access.Store(before) // the checker has found that another rank is in a different call
	}
	return err
}

// Close ends the window from any state, and tells no other rank. It is for the end of the job.
func (r *Rules) Close() { r.close() }

// Abandon is Close, and then releases this rank's locks. A Lock that is still waiting releases its own.
func (r *Rules) Abandon() {
	access, locks := r.close()
	if access >= lockedAll {
		_ = r.unlockAll(access)
	}
	for rank, locked := range locks {
		_ = r.unlock(rank, locked)
	}
}

// close returns the state that it ends: that of the access epoch, and that of each locked rank.
func (r *Rules) close() (access uint32, locks map[int]uint32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	access, locks = r.access.Swap(freed), map[int]uint32{}
	r.exposed.Store(false)
	for _, entry := range r.targets.All() {
		if state := entry.Value.state.Swap(outside); state >= lockedShared {
			locks[entry.Rank] = state
		}
	}
	return access, locks
}

// Check returns the error of every call on a window that is freed, or else nil.
func (r *Rules) Check() error {
	if r.access.Load() == freed {
		return errFreed
	}
	return nil
}

var errFreed = errs.New(errs.Win, "the window has been freed, by Free or by Finalize")

// refuse is the error of a call that its epoch forbids, unless the window is freed, which comes first.
func (r *Rules) refuse(format string, args ...any) error {
	return cmp.Or(r.Check(), errs.New(errs.RMASync, format, args...))
}

// forbiddenIn is the error of a call that needs the access epoch to be in another state.
func forbiddenIn(access uint32) error {
	switch access {
	case freed:
		return errFreed
	case oneOp, manyOps:
		return errs.New(errs.RMASync, "operations have followed the last Fence; complete them with another Fence first")
	case started:
		return errs.New(errs.RMASync, "the epoch of an earlier Start is open; call Complete first")
	case passive:
		return errs.New(errs.RMASync, "a Lock is held; call Unlock first")
	case lockedAll, lockedAllNoCheck:
		return errs.New(errs.RMASync, "the epoch of an earlier LockAll is open; call UnlockAll first")
	}
	call := [...]string{fencing: "Fence", completing: "Complete", lockingAll: "LockAll", unlockingAll: "UnlockAll"}[access]
	return errs.New(errs.RMASync, "another goroutine is in %s on this window; wait for that call to return", call)
}

func checkAsserts(given, allowed Assert) error {
	if given&^allowed == 0 {
		return nil
	}
	return errs.New(errs.Assert, "this call does not take the assertion %v; it takes %v", given&^allowed, allowed)
}
