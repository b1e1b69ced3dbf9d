package coll

import (
	"cmp"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Ibarrier starts a barrier. It has a goroutine and a tag of its own, so it goes on whatever else the rank does.
func (g *Group) Ibarrier() request.Request {
	if g.all.size() == 1 {
		return request.Completed(request.Status{})
	}
	g.ibarriers = (g.ibarriers + 1) & backend.MaxTag
	b := &ibarrier{team: g.team, tag: g.ibarriers}
	go b.run()
	return request.New(b, 0)
}

type ibarrier struct {
	team *backend.Team
	tag  int
	err  error // set before over
	over atomic.Bool
}

// run is a dissemination barrier: after step k a rank has heard, at first or second hand, from 2^k others.
func (b *ibarrier) run() {
	n, me := b.team.Size(), b.team.Rank()
	for distance := 1; distance < n && b.err == nil; distance *= 2 {
		told := b.team.Send(backend.IbarrierLane, layout.Data{}, (me+distance)%n, b.tag)
		heard := b.team.Receive(backend.IbarrierLane, layout.Data{}, (me-distance+n)%n, b.tag)
		b.err = cmp.Or(heard.Wait(), told.Wait())
	}
	b.over.Store(true)
	b.Waiter().Door.Ring()
}

// Ready implements request.Source.
func (b *ibarrier) Ready(uint64) bool { return b.over.Load() }

// Await implements request.Source.
func (b *ibarrier) Await(uint64) error {
	return b.Waiter().Until(wait.Subject{Text: "an Ibarrier"}, nil, b.over.Load)
}

// Finish implements request.Source.
func (b *ibarrier) Finish(uint64) (request.Status, error) {
	if !b.over.Load() {
		return request.Status{}, nil // Await has told why
	}
	return request.Status{}, b.err
}

// Waiter implements request.Source.
func (b *ibarrier) Waiter() *wait.Waiter { return b.team.Runtime().Waiter() }
