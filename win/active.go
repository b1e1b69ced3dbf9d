package win

import (
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/group"
	"github.com/oriel-rma/oriel/mpi"
)

// Fence is collective. It completes all operations since the last fence, and may
// open an epoch on every rank: if no operation follows it, any other epoch may.
func (w *Win) Fence(asserts ...epoch.Assert) error {
	err := w.check()
	if err == nil {
		err = w.rules.Fence(joined(asserts))
	}
	return w.fail("Fence", err)
}

// Post exposes this rank's part to the origins, until Wait. It never blocks.
func (w *Win) Post(origins mpi.Group, asserts ...epoch.Assert) error {
	err := w.check()
	if err == nil {
		err = w.rules.Post(group.Group(origins), joined(asserts))
	}
	return w.fail("Post", err)
}

// Start opens an epoch on the targets. It does not block: the first operation on
// a target, or else Complete, waits for that target's Post.
func (w *Win) Start(targets mpi.Group, asserts ...epoch.Assert) error {
	err := w.check()
	if err == nil {
		err = w.rules.Start(group.Group(targets), joined(asserts))
	}
	return w.fail("Start", err)
}

// Complete completes the operations since Start and ends its epoch. It does not wait for the targets' Wait.
func (w *Win) Complete() error { return w.do("Complete", (*epoch.Rules).Complete) }

// Wait ends the epoch of Post, once every origin has called Complete.
func (w *Win) Wait() error { return w.do("Wait", (*epoch.Rules).Wait) }

// Test is Wait if that would not block. If several goroutines call it, one of them sees the epoch end.
func (w *Win) Test() (done bool, err error) {
	if err = w.check(); err == nil {
		done, err = w.rules.Test()
	}
	return done, w.fail("Test", err)
}
