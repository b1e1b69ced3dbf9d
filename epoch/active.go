package epoch

import (
	"runtime"

	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/group"
)

// Fence closes a fence epoch and, without NoSucceed, lets another begin.
func (r *Rules) Fence(a Assert) error {
	if err := checkAsserts(a, NoStore|NoPut|NoPrecede|NoSucceed); err != nil {
		return err
	}
	// Fast path: the last call was a fence too.
	if access := r.access.Load(); !followsFence(access) || !r.access.CompareAndSwap(access, fencing) {
		if _, err := r.lockAndBegin(fencing); err != nil {
			return err
		}
	}
	err, next := r.protocol.Fence(a), fenced
	if a&NoSucceed != 0 {
		next = idle
	}
	r.leave(fencing, next)
	return err
}

// leave ends a state in which a call is under way, unless Close has. Lock says why this is no compare-and-swap.
func (r *Rules) leave(during, next uint32) {
	if r.access.Load() == during {
		cpu.StoreRelease(&r.access, next)
	}
}

var errExposed = errs.New(errs.RMASync, "the epoch of an earlier Post is open; call Wait first")

// Start opens an access epoch on the targets.
func (r *Rules) Start(targets group.Group, a Assert) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	ranks, err := r.ranksOf(targets)
	if err == nil {
		err = checkAsserts(a, NoCheck)
	}
	if err != nil {
		return err
	}
	if _, err := r.begin(started); err != nil {
		return err
	}
	r.protocol.Start(ranks)
	r.started = append(r.started[:0], ranks...)
	for _, rank := range ranks {
		cpu.StoreRelease(&r.Target(rank).state, unposted)
	}
	return nil
}

// ranksOf returns g's members as ranks of the window. The slice is valid while the caller holds mu.
func (r *Rules) ranksOf(g group.Group) ([]int, error) {
	if r.rankOf == nil {
		r.rankOf = r.members.Indexer()
	}
	r.scratch = r.scratch[:0]
	members := group.MemberList(g)
	for i, member := range members.All() {
		rank := r.rankOf(member)
		if rank < 0 {
			return nil, errs.New(errs.Group, "the group's rank %d, which is rank %d of the job, is not in the window", i, member)
		}
		r.scratch = append(r.scratch, rank)
	}
	return r.scratch, nil
}

// awaitPost moves a target from unposted to posted if its Post has come. If not, it gives up mu and
// waits; the epoch may be over by then, so the caller has to look at the state again.
func (r *Rules) awaitPost(rank int) error {
	post := r.protocol.PostFrom(rank)
	if post.Ready() {
		defer cpu.StoreRelease(&r.Target(rank).state, posted)
	} else {
		r.mu.Unlock()
		defer r.mu.Lock()
	}
	return post.Await() // even if it is ready, this orders the target's stores before our operation
}

// Complete closes the epoch of Start.
func (r *Rules) Complete() error {
	r.mu.Lock()
	if !r.access.CompareAndSwap(started, completing) {
		defer r.mu.Unlock()
		return r.refuse("no epoch of Start is open; call Start first")
	}
	for _, rank := range r.started {
		cpu.StoreRelease(&r.Target(rank).state, outside)
	}
	r.mu.Unlock()
	err := r.protocol.Complete()
	r.leave(completing, idle)
	return err
}

// Post opens an exposure epoch for the origins.
func (r *Rules) Post(origins group.Group, a Assert) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	ranks, err := r.ranksOf(origins)
	if err == nil {
		err = checkAsserts(a, NoCheck|NoStore|NoPut)
	}
	if err != nil {
		return err
	}
	if r.exposed.Load() {
		return errExposed
	}
	if access := r.access.Load(); followsFence(access) || access == fencing || access == freed {
		if _, err := r.begin(idle); err != nil {
			return err
		}
	}
	r.protocol.Post(ranks, a)
	r.exposed.Store(true)
	return nil
}

// Wait closes the epoch of Post, once every origin has completed.
func (r *Rules) Wait() error {
	r.waiting.Lock()
	defer r.waiting.Unlock()
	_, err := r.endExposure(true)
	return err
}

// Test is Wait if that would not block. While another goroutine is in
// Wait or Test, the end of the epoch is that goroutine's to report.
func (r *Rules) Test() (done bool, err error) {
	if !r.waiting.TryLock() {
		runtime.Gosched() // the caller may be looping on the only P
		return false, r.checkExposed()
	}
	defer r.waiting.Unlock()
	return r.endExposure(false)
}

func (r *Rules) endExposure(block bool) (done bool, err error) {
	if err := r.checkExposed(); err != nil {
		return false, err
	}
	if done, err = r.protocol.Wait(block); done {
		r.exposed.Store(false)
	}
	return done, err
}

func (r *Rules) checkExposed() error {
	if r.exposed.Load() {
		return nil
	}
	return r.refuse("no epoch of Post is open; call Post first")
}
