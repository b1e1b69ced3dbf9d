// Package check is the layer that ORIEL_CHECK puts around the backend. It completes
// every operation as late as the rules allow, and reports changed buffers,
// races, broken assertions and collective calls that differ.
//
// The file order.go says what orders two accesses, ledger.go how the operations that
// nothing orders are found, and replay.go how the race detector comes to find the loads and stores.
// Two files only save time: shared.go says when a record needs no query, and repeat.go when an atomic needs no record.
//
// A port's lock may be held while an engine waits. No other is, and the endpoint's lock comes before a target's,
// which comes before a ledger's, which comes before a timeline's.
package check

import (
	"fmt"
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

	rank       int // in the job
	ranks      int // of the job
	network    Network
	timeline   timeline
	target     target
	ledgers    sync.Map // those of other processes that this one has mapped, by rank
	messages   messageClocks
	questions  sync.Map // those that await their answers, by id
	unreported sync.Map // the ports that have a race to report
	finalizing atomic.Bool
	returning  sync.Mutex // held while sources are replayed

	mu        sync.Mutex
	buffers   accessSet          // by address: those that operations own, in any window
	holding   map[*port]struct{} // the ports that may hold puts back
	sending   []request.Request
	ibarriers map[Team]*ibarriers
	mapped    []*Checker // in race builds, those in this process whose memory this rank has mapped
	sources   []replay
}

// New returns the checker of a rank. Job is a team of all ranks, in order.
func New(job Team, network Network, waiter *wait.Waiter) *Checker {
	c := &Checker{
		waiter: waiter, rank: job.Rank(), ranks: job.Size(), network: network,
		holding: map[*port]struct{}{}, ibarriers: map[Team]*ibarriers{},
	}
	c.detector = detector{checker: c, job: job, waiters: map[int]uint64{}}
	c.timeline.start(c.rank)
	c.target.start(c)
	return c
}

// call is a call of the library in a report.
type call struct {
	caller.Site
	Rank int
}

func (c call) String() string { return fmt.Sprintf("%s by rank %d at %s", c.Call, c.Rank, c.Place) }

// here is the call that this goroutine is in.
func (c *Checker) here(t Team) call { return call{*caller.Cached(), t.Rank()} }

// DeliverPuts completes the puts to a rank of the job, on every window's own port. What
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
		if err := p.AwaitTransfers(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Checker) setHolding(p *port, holding bool) {
	if p != &p.window.ports[p.rank] { // a context's signals deliver its own puts
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if holding {
		c.holding[p] = struct{}{}
	} else {
		delete(c.holding, p)
	}
}
