package backend

// Post, start, complete and wait take two empty messages between each origin and each of its targets:
//
//	origin                                   target
//	Start                                    Post
//	                         <-------------  "post"
//	the first operation, or else Complete, awaits "post"
//	operations               ------------->
//	Complete: flush          ------------->
//	"complete"               ------------->  Wait returns once it has one from each origin
//
// "Complete" must not arrive before the operations are applied. It waits for the flush's reply, unless it follows
// the operations on their own stream. Both messages are sent under NoCheck too, so the two sides stay in step.

import (
	"cmp"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

var (
	forPost     = wait.Reason{Text: "a Post", Mode: wait.NeedsProgram}
	forComplete = wait.Reason{Text: "a Complete", Mode: wait.NeedsProgram}
)

// generalActive is the receives of the two messages. It has no lock, because
// epoch.Rules lets one call at a time reach the origin's side, and one the target's.
type generalActive struct {
	targets []int             // the origin's side: Start's group
	posts   []request.Request // and "post" from each of that group, by rank

	completions []request.Request // the target's side: each "complete" that Wait has yet to see
}

func (r *region) Start(targets []int) {
	if r.posts == nil {
		r.posts = make([]request.Request, len(r.parts))
	}
	r.targets = append(r.targets[:0], targets...)
	for _, rank := range targets {
		r.posts[rank] = r.team.expect(rank, postTag, forPost)
	}
}

func (r *region) PostFrom(target int) request.Request { return r.posts[target] }

// Complete makes three passes over the targets, so that their round trips overlap.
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
			err = cmp.Or(err, p.Flush()) // the reply carries the operations' errors
		}
	}
	return err
}

func (r *region) Post(origins []int, _ epoch.Assert) {
	for _, rank := range origins {
		r.completions = append(r.completions, r.team.expect(rank, completeTag, forComplete))
		r.team.notify(rank, postTag)
	}
}

// Wait finishes no receive until it can finish all, so that a call which leaves the epoch open has changed nothing.
func (r *region) Wait(block bool) (done bool, err error) {
	for i := 0; !block && i < len(r.completions); i++ {
		if !r.completions[i].Poll() && !r.completions[i].Abandoned() {
			return false, nil
		}
	}
	for i := range r.completions {
		err = cmp.Or(err, r.completions[i].Wait())
	}
	r.completions = r.completions[:0]
	r.rt.waiter.Annotator.Sync()
	return true, err
}
