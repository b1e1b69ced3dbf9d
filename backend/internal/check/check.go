// Package check is the layer that ORIEL_CHECK puts around the backend. It completes
// every operation as late as the rules allow, and reports changed buffers,
// conflicting accesses, broken assertions and collective calls that differ.
//
// A port's lock may be held while an engine waits; the checker's own is taken last and never is.
package check

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/caller"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Checker checks one rank.
type Checker struct {
	waiter   *wait.Waiter
	serial   atomic.Uint64 // of operations, collective checks and stalls
	detector detector

	mu        sync.Mutex
	sites     map[stack]caller.Site
	buffers   accessSet          // by address: those that operations own, in any window
	holding   map[*port]struct{} // the ports that may hold puts back
	sending   []request.Request
	ibarriers map[Team]*ibarriers
}

// New returns the checker of a rank. Job is a team of all ranks, in order.
func New(job Team, waiter *wait.Waiter) *Checker {
	c := &Checker{
		waiter: waiter, sites: map[stack]caller.Site{},
		holding: map[*port]struct{}{}, ibarriers: map[Team]*ibarriers{},
	}
	c.detector = detector{checker: c, job: job, waiters: map[int]uint64{}}
	return c
}

// call is a call of the library in a report.
type call struct {
	caller.Site
	Rank int
}

func (c call) String() string { return fmt.Sprintf("%s by rank %d at %s", c.Call, c.Rank, c.Place) }

type stack [24]uintptr

// here is the call that this goroutine is in. Naming a stack costs far more than taking it, so names are kept.
func (c *Checker) here(t Team) call {
	var s stack
	depth := runtime.Callers(2, s[:])
	c.mu.Lock()
	defer c.mu.Unlock()
	site, known := c.sites[s]
	if !known {
		site = caller.Of(append([]uintptr(nil), s[:depth]...))
		c.sites[s] = site
	}
	return call{site, t.Rank()}
}

// DeliverPuts completes the puts to a rank of the job, in every window. What
// is wrong with them is left for the next flush to report.
func (c *Checker) DeliverPuts(peer int) error {
	var ports []*port
	c.mu.Lock()
	for p := range c.holding {
		if p.window.team.Member(p.rank) == peer {
			ports = append(ports, p)
		}
	}
	c.mu.Unlock()
	for _, p := range ports {
		if err := p.deliverPuts(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Checker) setHolding(p *port, holding bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if holding {
		c.holding[p] = struct{}{}
	} else {
		delete(c.holding, p)
	}
}
