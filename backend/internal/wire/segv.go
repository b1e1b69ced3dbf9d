package wire

// A window may lie over a file that is mapped read-only, or that somebody has since truncated. A peer's
// access then raises SIGSEGV or SIGBUS at the target, which would end that process with a dump of its goroutines and
// no word of the peer. So whatever moves a stream's bytes has Go make a panic of the signal, and fails the job with the cause.

import (
	"fmt"
	"maps"
	"runtime/debug"
	"slices"

	"github.com/oriel-rma/oriel/backend/internal/host"
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/caller"
)

const whyInaccessible = "that memory is read-only, or no longer mapped"

// ExpectFaults comes before memory that may fault is served. To be ready for that slows a round trip by a twentieth.
func (e *Endpoint) ExpectFaults() {
	e.lock()
	defer e.unlock()
	e.mayFault = true
}

// receiveSafely is receive, for memory that may fault.
func (c *conn) receiveSafely() (moved bool) {
	if c.e.mayFault {
		defer c.recoverReading(debug.SetPanicOnFault(true))
	}
	return c.receive()
}

// recoverReading is deferred, with the result of debug.SetPanicOnFault(true), by a call that serves frames.
func (c *conn) recoverReading(before bool) {
	debug.SetPanicOnFault(before)
	if p := recover(); p != nil {
		what := "data"
		switch c.in.kind {
		case putKind:
			what = "a put"
		case getKind:
			what = "a get"
		case accumulateKind, atomicKind:
			what = "an accumulate"
		}
		c.out.batch, c.lastOperation = c.out.batch[:0], notInBatch // It may end in half a reply.
		c.failAt(p, fmt.Sprintf("%s from rank %d", what, c.peer))
	}
}

// recoverWriting is recoverReading for a call that writes to the stream, and may so have left it within a frame.
func (c *conn) recoverWriting(before bool) {
	debug.SetPanicOnFault(before)
	if p := recover(); p != nil {
		c.mute()
		c.failAt(p, fmt.Sprintf("a transfer to rank %d", c.peer))
	}
}

// failAt fails the job if the panic p is that of a signal, and otherwise lets it go on.
func (c *conn) failAt(p any, access string) {
	address, ok := caller.FaultAddress(p)
	if !ok {
		panic(p)
	}
	where := c.e.describe(address)
	if where == "" {
		where = fmt.Sprintf("a buffer at %#x", address)
	}
	c.in.broken = true
	c.e.config.Job.Fail(host.Failure{Rank: c.e.config.Rank, Status: 1, Cause: fmt.Sprintf("%s reached %s; %s", access, where, whyInaccessible)})
	c.tellFailure()
}

// ExplainFault says which of this rank's windows an access has faulted in, or returns "" if the address is in none.
func (e *Endpoint) ExplainFault(address int) string {
	e.lock()
	defer e.unlock()
	if where := e.describe(address); where != "" {
		return where + "; " + whyInaccessible
	}
	return ""
}

// describe names an address in a window. Of windows that overlap it takes the one that was last served, or else the oldest.
func (e *Endpoint) describe(address int) string {
	for _, id := range append([]uint32{e.regions.lastID}, slices.Sorted(maps.Keys(e.regions.byID))...) {
		r := e.regions.byID[id]
		if r == nil {
			continue
		}
		window := fmt.Sprintf("rank %d's window from %s", e.config.Rank, caller.Of(r.Table.Creator).Place)
		if a := r.Table.Find(0); a != nil && uint(address-shm.Address(a.Mem)) < uint(len(a.Mem)) {
			return fmt.Sprintf("byte %d of %s", address-shm.Address(a.Mem), window)
		}
		if a := r.Table.Find(address); a != nil && a.Start == shm.Address(a.Mem) { // In a dynamic window, offsets are addresses.
			return fmt.Sprintf("address %#x of %s", address, window)
		}
	}
	return ""
}
