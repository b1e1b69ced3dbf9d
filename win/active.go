package win

import (
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/group"
	"github.com/oriel-rma/oriel/mpi"
)

// Fence is collective. It completes all operations since the last fence, and may
// open an epoch on every rank: if no operation follows it, any other epoch may.
func (w *Win) Fence(asserts ...epoch.Assert) error {
	a, err := joined(asserts), w.check()
	if err == nil {
		err = w.rules.Fence(a)
	}
	if err == nil {
		err = w.region.Fence(a)
	}
	return w.fail("Fence", err)
}

// Post exposes this rank's part to the origins, until Wait. It never blocks.
func (w *Win) Post(origins mpi.Group, asserts ...epoch.Assert) error {
	a := joined(asserts)
	return w.fail("Post", w.withRanks(origins, func(ranks []int) error {
		if err := w.rules.Post(a); err != nil {
			return err
		}
		return w.region.Post(ranks, a)
	}))
}

// Start opens an epoch on the targets. It does not block: the first operation on
// a target, or else Complete, waits for that target's Post.
func (w *Win) Start(targets mpi.Group, asserts ...epoch.Assert) error {
	a := joined(asserts)
	return w.fail("Start", w.withRanks(targets, func(ranks []int) error {
		if err := w.rules.Start(ranks, a); err != nil {
			return err
		}
		return w.region.Start(ranks, a)
	}))
}

// withRanks calls f, which must not block, with g's members as ranks of the window.
func (w *Win) withRanks(g mpi.Group, f func(ranks []int) error) error {
	if err := w.check(); err != nil {
		return err
	}
	w.active.Lock()
	defer w.active.Unlock()
	if w.rankOf == nil {
		w.rankOf = map[int]int{}
		for rank, member := range w.team.Members() {
			w.rankOf[member] = rank
		}
	}
	w.ranks = w.ranks[:0]
	for i, member := range group.Members(group.Group(g)) {
		rank, ok := w.rankOf[member]
		if !ok {
			return errs.New(errs.Group, "the group's rank %d, which is rank %d of the job, is not in the window", i, member)
		}
		w.ranks = append(w.ranks, rank)
	}
	return f(w.ranks)
}

// Complete completes the operations since Start and ends its epoch. It does not wait for the targets' Wait.
func (w *Win) Complete() error {
	err := w.check()
	if err == nil {
		err = w.rules.Complete()
	}
	if err == nil {
		err = w.region.Complete()
	}
	return w.fail("Complete", err)
}

// Wait ends the epoch of Post, once every origin has called Complete.
func (w *Win) Wait() error {
	_, err := w.endExposure(true)
	return w.fail("Wait", err)
}

// Test is Wait if that would not block.
func (w *Win) Test() (done bool, err error) {
	done, err = w.endExposure(false)
	return done, w.fail("Test", err)
}

func (w *Win) endExposure(block bool) (done bool, err error) {
	if err = w.check(); err == nil {
		err = w.rules.CheckPosted()
	}
	if err != nil {
		return false, err
	}
	if done, err = w.region.Wait(block); done {
		w.rules.Waited()
	}
	return done, err
}
