package epoch

import (
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/errs"
)

// Fence closes a fence epoch and, without NoSucceed, lets another begin.
func (r *Rules) Fence(a Assert) error {
	if err := checkAsserts(a, NoStore|NoPut|NoPrecede|NoSucceed); err != nil {
		return err
	}
	r.enter()
	defer r.leave()
	if err := r.checkOnlyFenced(); err != nil {
		return err
	}
	if a&NoSucceed != 0 {
		cpu.StoreRelease(&r.access, none)
	} else {
		cpu.StoreRelease(&r.access, fenced)
	}
	return nil
}

// Free checks that the window may be freed.
func (r *Rules) Free() error { return r.Fence(NoSucceed) }

func (r *Rules) checkOnlyFenced() error {
	if access := r.epoch(); access > fenceOps {
		return stillOpen(access)
	}
	return r.checkNotExposed()
}

func (r *Rules) checkNotExposed() error {
	if r.exposed {
		return errs.New(errs.RMASync, "the epoch of an earlier Post is open; call Wait first")
	}
	return nil
}

// Start opens an access epoch on the targets.
func (r *Rules) Start(targets []int, a Assert) error {
	if err := checkAsserts(a, NoCheck); err != nil {
		return err
	}
	r.enter()
	defer r.leave()
	if access := r.epoch(); access > fenced {
		return stillOpen(access)
	}
	r.targets = append(r.targets[:0], targets...)
	for _, rank := range targets {
		cpu.StoreRelease(&r.ranks[rank], unposted)
	}
	cpu.StoreRelease(&r.access, started)
	return nil
}

// Complete closes the epoch of Start.
func (r *Rules) Complete() error {
	r.enter()
	defer r.leave()
	if r.access.Load() != started {
		return errs.New(errs.RMASync, "no epoch of Start is open; call Start first")
	}
	for _, rank := range r.targets {
		cpu.StoreRelease(&r.ranks[rank], outside)
	}
	cpu.StoreRelease(&r.access, none)
	return nil
}

// Post opens an exposure epoch.
func (r *Rules) Post(a Assert) error {
	if err := checkAsserts(a, NoCheck|NoStore|NoPut); err != nil {
		return err
	}
	r.enter()
	defer r.leave()
	if err := r.checkNotExposed(); err != nil {
		return err
	}
	if r.access.Load() == fenceOps {
		return stillOpen(fenceOps)
	}
	r.access.CompareAndSwap(fenced, none)
	r.exposed = true
	return nil
}

// CheckPosted says why Wait and Test are illegal, if they are.
func (r *Rules) CheckPosted() error {
	r.enter()
	defer r.leave()
	if !r.exposed {
		return errs.New(errs.RMASync, "no epoch of Post is open; call Post first")
	}
	return nil
}

// Waited closes the epoch of Post.
func (r *Rules) Waited() {
	r.enter()
	r.exposed = false
	r.leave()
}

// Close ends whatever access epoch is open, when the job ends.
func (r *Rules) Close() {
	_ = r.Complete() // it fails only where there is nothing to do
	r.access.Store(none)
}
