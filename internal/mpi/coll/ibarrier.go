package coll

import (
	"cmp"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/pattern"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Ibarrier starts a barrier. It has a goroutine and a tag of its own, so it goes on whatever else the rank does.
func (g *Group) Ibarrier() request.Request {
	if g.all.size() == 1 {
		return request.Completed(request.Status{})
	}
	g.ibarriers = (g.ibarriers + 1) & backend.MaxTag
	b := g.ibarrier
	if b == nil || !b.Ready(b.token) || b.failed.Load() != 0 {
		b = &ibarrier{team: g.team}
		b.start, g.ibarrier = b.run, b
	}
	b.tag = g.ibarriers
	b.token++
	go b.start()
	return request.New(b, b.token)
}

// ibarrier is used again once it has succeeded; a token tells one use from the next.
type ibarrier struct {
	team  *backend.Team
	start func() // run, bound once: a go statement on a method allocates
	tag   int
	token uint64

	err              error // set before failed
	finished, failed atomic.Uint64
}

// run is a dissemination barrier.
func (b *ibarrier) run() {
	for round := range pattern.Dissemination(b.team.Rank(), b.team.Size()) {
		told := b.team.Send(backend.IbarrierLane, layout.Data{}, round.To, b.tag)
		heard := b.team.Receive(backend.IbarrierLane, layout.Data{}, round.From, b.tag)
		if err := cmp.Or(heard.Wait(), told.Wait()); err != nil {
			b.err = err
			b.failed.Store(b.token)
			break
		}
	}
	b.finished.Store(b.token)
	b.Waiter().Door.WakeWaiters()
}

// Ready implements request.Source.
func (b *ibarrier) Ready(token uint64) bool { return b.finished.Load() >= token }

// Await implements request.Source.
func (b *ibarrier) Await(token uint64) error {
	return b.Waiter().Until(wait.Reason{Text: "an Ibarrier"}.On(&b.finished), nil, func() bool { return b.Ready(token) })
}

// Finish implements request.Source.
func (b *ibarrier) Finish(token uint64) (request.Status, error) {
	if b.failed.Load() != token {
		return request.Status{}, nil // if it is not over, Await has told why
	}
	return request.Status{}, b.err
}

// Waiter implements request.Source.
func (b *ibarrier) Waiter() *wait.Waiter { return b.team.Runtime().Waiter() }
