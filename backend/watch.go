package backend

import (
	"bytes"
	"fmt"
	"runtime/debug"

	"github.com/oriel-rma/oriel/backend/internal/deadlock"
)

// Watch looks out for the faults that no call could return: a deadlock, and a panic in a goroutine of
// Oriel's own. Fail must fail the job. If all ranks are in this process, one call covers them all,
// and label is the value of a profiler label that their programs' goroutines have.
//
// The channel is closed once the job has failed or rt is closed, and the watch has ended.
func (rt *Runtime) Watch(label string, fail func(rank int, cause error)) <-chan struct{} {
	c := deadlock.Config{Size: rt.Size(), Label: label, Checking: rt.observer != nil, Fail: func(err error) { fail(rt.rank, err) }}
	runtimes := rt.siblings
	if runtimes == nil {
		runtimes = []*Runtime{rt}
		if rt.rank != 0 {
			rt.last.AtFinalize(func() { rt.endpoint.ExpectNotices(deadlock.Parent(rt.rank)) })
		}
	}
	for _, one := range runtimes {
		c.Ranks = append(c.Ranks, deadlock.Rank{Number: one.rank, Waiter: one.waiter, Endpoint: one.endpoint, Transferring: one.transferring})
		one.waiter.OnPanic(func(err error) {
			one.Salvage()
			fail(one.rank, fmt.Errorf("in a goroutine of Oriel's own: %w", err))
		})
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer rt.waiter.Recover()
		deadlock.Watch(c)
	}()
	return ended
}

// Salvage is for a deferred call that has recovered from a panic. If that came from
// the endpoint, whose lock no deferred call frees, it lets the rank tell of its failure.
func (rt *Runtime) Salvage() {
	if bytes.Contains(debug.Stack(), []byte("/backend/internal/wire.")) {
		rt.endpoint.Salvage()
	}
}
