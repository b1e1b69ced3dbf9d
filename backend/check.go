package backend

import (
	"github.com/oriel-rma/oriel/backend/internal/check"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
)

// checker is nil unless checking is on.
type checker = *check.Checker

func (rt *Runtime) startChecker() error {
	rt.waiter.Annotator.SetStrict() // conflicting operations get the checker's report, not the race detector's
	rt.checker = check.New((*checkersTeam)(rt.last), rt.waiter)
	return nil
}

// deliverPuts completes the puts to a rank of the job that the checker holds back.
func (rt *Runtime) deliverPuts(peer int) error { return rt.checker.DeliverPuts(peer) }

// Announce begins every collective call on t, which it names. With checking on, it fails if the ranks' calls differ.
func (t *Team) Announce(call string) error { return t.AnnounceRooted(call, 0) }

// AnnounceRooted is Announce for a call with a root, which must not differ either.
func (t *Team) AnnounceRooted(call string, root int) error {
	if !t.rt.checked {
		return nil
	}
	return t.announce(call, root)
}

// announce is apart so that AnnounceRooted is inlined.
//
//go:noinline
func (t *Team) announce(call string, root int) error {
	return t.rt.checker.Announce((*checkersTeam)(t), call, root)
}

// checkersTeam is a team as its checker sees it.
type checkersTeam Team

// firstCheckTag is above the other tags of syncLane.
const firstCheckTag = 1 << 20

func (t *checkersTeam) Rank() int      { return t.rank }
func (t *checkersTeam) Size() int      { return len(t.members) }
func (t *checkersTeam) Members() []int { return t.members }
func (t *checkersTeam) Freed() bool    { return t.freed.Load() }

func (t *checkersTeam) Send(data []byte, dest, tag int) request.Request {
	return (*Team)(t).Send(syncLane, layout.BytesData(data), dest, firstCheckTag+tag)
}

func (t *checkersTeam) Receive(data []byte, source, tag int) request.Request {
	return (*Team)(t).Receive(syncLane, layout.BytesData(data), source, firstCheckTag+tag)
}

func (t *checkersTeam) Peek(source, tag int) (request.Status, bool) {
	return t.rt.endpoint.Probe((*Team)(t).envelope(syncLane, source, firstCheckTag+tag))
}

func (t *checkersTeam) PeekAny(tag int) (request.Status, bool) { return t.Peek(AnySource, tag) }
