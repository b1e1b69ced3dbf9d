package backend

import (
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/errs"
)

var errOverlap = errs.New(errs.Other, "another goroutine of this rank is in a collective call on the same team or communicator; "+
	"make such calls one after another, or give each goroutine a team or communicator of its own")

// EnterCollective claims t for one collective call of this rank. If another goroutine
// holds the claim, it changes nothing and returns an error, which only this rank sees.
//
// Members match collective calls by their order alone: a barrier is a count, and the
// messages of an exchange all have one tag. Two calls that overlap on one rank have no
// order, so their steps would pair with those of the wrong calls on other ranks. Making
// the second call wait would not help, because ranks might then choose different orders.
//
// A public call enters once, before it has any effect, and leaves before its error
// handler runs. Barrier, Exchange and Dup are steps of such calls, and do not enter.
func (t *Team) EnterCollective() error {
	if !t.inCollective.CompareAndSwap(0, 1) {
		return errOverlap
	}
	if t.rt.profile != nil {
		t.beginCall()
	}
	return nil
}

// LeaveCollective ends the claim of an EnterCollective that has succeeded. A freed
// team stays claimed, so that a call which found it alive just before can't enter now.
func (t *Team) LeaveCollective() {
	if t.call != nil {
		t.call.End()
	}
	if !t.Freed() {
		cpu.StoreRelease(&t.inCollective, 0)
	}
}
