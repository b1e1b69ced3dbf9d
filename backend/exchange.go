package backend

// An exchange gives every member the value of each. It takes three steps:
//
//  1. The values of a node go up a binomial tree to its leader.
//  2. The leaders run a dissemination, in which each passes on all that it knows.
//  3. The result goes down each node's tree.
//
// A message is a list of runs, so values that are alike cost as much as one does, however many members there are.
// A member that meets a message of another call sends empty ones from then on, and so all learn of the mistake.

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/group"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/pattern"
	"github.com/oriel-rma/oriel/internal/request"
)

// Exchange returns every member's value, which must hold no pointers. If any
// member gives a local error, all get an error: their own, or else the first's. It
// is how collective constructors fail together.
func Exchange[T comparable](t *Team, value T, localErr error) ([]T, error) {
	all, err := exchange(t, value, localErr)
	if err != nil {
		return nil, err
	}
	return all.expand(), nil
}

// Agree is Exchange without a value.
func (t *Team) Agree(localErr error) error {
	_, err := exchange(t, struct{}{}, localErr)
	return err
}

// exchange is Exchange with a result that stays small while the values are alike.
func exchange[T comparable](t *Team, value T, localErr error) (runs[T], error) {
	type outcome struct {
		value T
		class errs.Class
	}
	mine := outcome{value: value}
	if localErr != nil {
		mine.class = errs.ClassOf(localErr)
	}
	all, err := allgather(t, mine, wholeTeam)
	if err != nil {
		return nil, err
	}
	if failed := all.first(func(o outcome) bool { return o.class != 0 }); failed >= 0 {
		return nil, t.shareError(failed, all.at(failed).class, localErr)
	}
	return project(all, func(o outcome) T { return o.value }), nil
}

func (t *Team) shareError(failed int, class errs.Class, own error) error {
	var text [512]byte
	if t.rank == failed {
		copy(text[:], errs.Detail(own))
	}
	texts, err := allgather(t, text, wholeTeam)
	if err != nil || own != nil {
		return cmp.Or(err, own)
	}
	return errs.New(class, "the call failed on rank %d: %s", failed, bytes.TrimRight(texts.at(failed)[:], "\x00"))
}

// scope says whose values an allgather gets.
type scope bool

const wholeTeam, thisNode scope = true, false

// allgather is the three steps of an exchange, or for thisNode the first and the last.
func allgather[T comparable](t *Team, value T, of scope) (runs[T], error) {
	g := gathering[T]{team: t, known: runs[T]{{int32(t.rank), int32(t.rank + 1), int32(shm.SizeOf[run[T]](1)), value}}}
	node, local, leaders, here := t.topology.Node, t.topology.Local, t.topology.Leaders, t.topology.Here
	switch {
	case node.Len() == 2 && (of == thisNode || t.Size() == 2): // a pair swaps, in half the time that a tree takes
		node, local, leaders, here = group.Range(t.rank, 1), 0, node, local
	case of == thisNode:
		leaders = group.Range(t.rank, 1)
	default:
		t.ConnectLeaders()
	}
	tree := pattern.Binomial(local, node.Len(), 0)
	for child := range tree.Up() {
		g.receive(node.At(child.Peer))
	}
	if parent := tree.Parent.Peer; parent != pattern.None {
		g.send(node.At(parent))
		g.receive(node.At(parent))
	} else {
		for round := range pattern.Dissemination(here, leaders.Len()) {
			g.send(leaders.At(round.To))
			g.receive(leaders.At(round.From))
		}
	}
	for child := range tree.Down() {
		g.send(node.At(child.Peer))
	}
	for i := range g.sends {
		g.failure = cmp.Or(g.failure, g.sends[i].Wait())
	}
	if g.failure == nil && g.known.ranks() != t.count(of) {
		return nil, errs.New(errs.Other, "some rank is in another collective call; all ranks must make the same calls in the same order")
	}
	return g.known, g.failure
}

func (t *Team) count(of scope) int {
	if of == thisNode {
		return t.topology.Node.Len()
	}
	return t.Size()
}

// gathering is an allgather under way.
type gathering[T comparable] struct {
	team    *Team
	known   runs[T] // nil after a message of another call; replaced and never changed, because sends may be reading it
	sends   []request.Request
	failure error // of the job, after which no message is worth a wait
}

func (g *gathering[T]) send(rank int) {
	t, data := g.team, layout.BytesData(layout.BytesOf(g.known))
	if g.failure == nil && !t.SendEagerly(syncLane, data, rank, t.exchangeTag) {
		g.sends = append(g.sends, t.Send(syncLane, data, rank, t.exchangeTag))
	}
}

func (g *gathering[T]) receive(rank int) {
	if g.failure != nil {
		return
	}
	width := shm.SizeOf[run[T]](1)
	theirs, bytes := g.take(rank, width)
	isAlien := func(r run[T]) bool {
		return int(r.width) != width || r.lo < 0 || r.lo >= r.hi || int(r.hi) > g.team.Size()
	}
	if g.known == nil || bytes == 0 || bytes != len(theirs)*width || slices.ContainsFunc(theirs, isAlien) {
		g.known = nil
	} else {
		g.known = g.known.union(theirs)
	}
}

// take receives rank's next message, and says how long it was. Of one that is longer than any of this call it keeps nothing.
func (g *gathering[T]) take(rank, width int) (theirs runs[T], bytes int) {
	t := g.team
	theirs = make(runs[T], 2)
	// Fast path: a short message from this node.
	message, ok := t.rt.endpoint.TryReceive(t.envelope(syncLane, rank, t.exchangeTag), layout.BytesData(layout.BytesOf(theirs)))
	if ok {
		return theirs[:message.Bytes/width], message.Bytes
	}
	if message, g.failure = t.awaitExchange(rank); g.failure != nil {
		return nil, 0
	}
	if theirs = theirs[:0]; message.Bytes/width <= t.Size() {
		theirs = slices.Grow(theirs, message.Bytes/width)[:message.Bytes/width]
	}
	if _, err := t.ReceiveNow(syncLane, layout.BytesData(layout.BytesOf(theirs)), rank, message.Tag); !errors.Is(err, errs.Truncate) {
		g.failure = err
	}
	return theirs, message.Bytes
}
