package check

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/oriel-rma/oriel/internal/caller"
	"github.com/oriel-rma/oriel/internal/errs"
)

// Ranks that are in collective checks of different teams can wait for each other in a cycle.
// A rank that has waited long sends a probe to the rank that it waits for, which
// passes it on if it has waited as long. A probe that goes round twice and finds the
// same waits proves that they all held at one moment. The news then travels
// backwards, to everyone who has said that it waits for a rank that has the news.
//
// Only the goroutine that runs a rank's program takes part. Where goroutines use
// different teams at once, a cycle is legal, since another of them can end it.
//
// Package deadlock needs every goroutine of the job to wait. This search finds a cycle among some
// ranks while others work, and calls off the collective checks, so that the job can go on.
const (
	slow             = 100 * time.Millisecond // after which a rank says whom it waits for
	suspicionTimeout = 2 * time.Second        // after which it suspects a cycle
)

// hop is one rank's wait.
type hop struct {
	Stall uint64
	Call  call // with its rank in the job
}

// notice is one of three things.
type notice struct {
	Waiting  uint64 `json:",omitempty"` // the sender waits for the receiver, in this stall
	Probe    []hop  `json:",omitempty"`
	Deadlock string `json:",omitempty"` // it ends the receiver's stall that Ends names
	Ends     uint64 `json:",omitempty"`
}

// stall is a wait at a collective check.
type stall struct {
	hop
	peer    int // in the job
	since   time.Time
	arrived func() bool

	slow, watched, probed bool
	deadlock              error
}

// detector looks for cycles.
type detector struct {
	checker *Checker
	job     Team
	program string // the goroutine that runs the rank's program

	mu      sync.Mutex
	current *stall
	waiters map[int]uint64 // the last stall in which each rank has waited for this one
}

// MarkProgram says that the calling goroutine runs the rank's program. It comes before any collective call.
func (c *Checker) MarkProgram() { c.detector.program = caller.Goroutine() }

func (p *detector) newStall(peer int, c call, arrived func() bool) *stall {
	c.Rank = p.job.Rank()
	return &stall{hop: hop{p.checker.serial.Add(1), c}, peer: peer, since: time.Now(), arrived: arrived}
}

func (p *detector) end(s *stall) {
	if s.watched {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.current = nil
	}
}

// look is called again and again during s, by the goroutine that waits.
func (p *detector) look(s *stall) (deadlock, err error) {
	age := time.Since(s.since)
	if !s.slow && age >= slow {
		s.slow, s.watched = true, caller.Goroutine() == p.program
	}
	if !s.watched {
		return nil, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current != s {
		p.current = s
		p.send(s.peer, notice{Waiting: s.Stall})
	}
	if !s.probed && age >= suspicionTimeout {
		s.probed = true
		p.send(s.peer, notice{Probe: []hop{s.hop}})
	}
	err = p.drain()
	return s.deadlock, err
}

func (p *detector) send(rank int, m notice) { p.checker.send(p.job, rank, detectorTag, m) }

// readNotices keeps notices from piling up at a rank that never waits.
func (p *detector) readNotices() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.drain()
}

func (p *detector) drain() error {
	for {
		status, found := p.job.PeekAny(detectorTag)
		if !found {
			return nil
		}
		var m notice
		if err := p.checker.receive(p.job, status.Source, detectorTag, &m); err != nil {
			return err
		}
		switch s := p.current; {
		case m.Waiting != 0:
			p.waiters[status.Source] = m.Waiting
		case s == nil || s.deadlock != nil:
		case m.Ends == s.Stall:
			p.spread(s, m.Deadlock)
		case len(m.Probe) > 0 && time.Since(s.since) >= suspicionTimeout && !s.arrived():
			p.follow(s, m.Probe)
		}
	}
}

func (p *detector) follow(s *stall, path []hop) {
	visits := 0
	for _, h := range path {
		if h.Call.Rank == s.Call.Rank {
			visits++
		}
	}
	switch lap := path[:len(path)/2]; {
	case visits < 2:
		p.send(s.peer, notice{Probe: append(path, s.hop)})
	case path[0] == s.hop && slices.Equal(lap, path[len(lap):]):
		p.spread(s, describeCycle(lap))
	}
}

func describeCycle(cycle []hop) string {
	calls := make([]string, len(cycle))
	for i, h := range cycle {
		calls[i] = h.Call.String()
	}
	return strings.Join(calls, " waits for ") + ", which waits for the first; these ranks of the job are in collective calls " +
		"on different windows or communicators, and must make them in the same order"
}

func (p *detector) spread(s *stall, report string) {
	s.deadlock = errs.Wrap(errs.Other, errs.ErrDeadlock, "%s", report)
	for rank, theirs := range p.waiters {
		p.send(rank, notice{Deadlock: report, Ends: theirs})
	}
	clear(p.waiters)
}
