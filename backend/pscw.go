package backend

import (
	"cmp"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

var (
	forFence    = wait.Reason{Text: "every rank to reach this call", Mode: wait.NeedsProgram}
	forPost     = wait.Reason{Text: "a Post", Mode: wait.NeedsProgram}
	forComplete = wait.Reason{Text: "a Complete", Mode: wait.NeedsProgram}
)

// Fence takes no short cut for any assertion: no access may reach a rank before it has entered.
// Operations on the rank that the barrier tells first go just ahead of that message, which saves their round trip.
func (r *region) Fence(epoch.Assert) error {
	err := r.flushRemote(r.toldFirst)
	if r.rt.waiter.HostWatchers.Load() != 0 {
		cpu.Fence()
		r.team.wakeWatchers()
	}
	return cmp.Or(r.team.barrier(forFence, r.toldFirst), err)
}

// generalActive is the state of post, start, complete and wait, each of which is an empty message.
type generalActive struct {
	targets     []int
	posts       []request.Request // by rank
	completions []request.Request
}

func (r *region) Start(targets []int, _ epoch.Assert) error {
	if r.posts == nil {
		r.posts = make([]request.Request, len(r.parts))
	}
	r.targets = append(r.targets[:0], targets...)
	for _, rank := range targets {
		r.posts[rank] = r.team.expect(rank, postTag, forPost)
	}
	return nil
}

func (r *region) AwaitPost(target int) error { return r.posts[target].Await() }

func (r *region) Complete() (err error) {
	for _, rank := range r.targets {
		if r.inOrder(rank) == nil {
			r.ports[rank].Push()
		}
	}
	for _, rank := range r.targets {
		err = cmp.Or(err, r.posts[rank].Wait())
		if p := r.inOrder(rank); p != nil {
			err = cmp.Or(err, p.OrderedFlush())
		} else {
			err = cmp.Or(err, r.ports[rank].Flush())
		}
		if r.rt.abandoned() {
			return r.rt.Err()
		}
		r.team.notify(rank, completeTag)
	}
	for _, rank := range r.targets {
		if p := r.inOrder(rank); p != nil {
			err = cmp.Or(err, p.Flush())
		}
	}
	return err
}

func (r *region) Post(origins []int, _ epoch.Assert) error {
	r.completions = r.completions[:0]
	for _, rank := range origins {
		r.completions = append(r.completions, r.team.expect(rank, completeTag, forComplete))
		r.team.notify(rank, postTag)
	}
	return nil
}

func (r *region) Wait(block bool) (done bool, err error) {
	for ; len(r.completions) > 0; r.completions = r.completions[:len(r.completions)-1] {
		last := &r.completions[len(r.completions)-1]
		if !block && !last.Poll() {
			return false, err
		}
		err = cmp.Or(err, last.Wait())
	}
	r.rt.waiter.Annotator.Sync()
	return true, err
}
