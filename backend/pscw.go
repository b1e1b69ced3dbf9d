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
// Within a node they are bits in shared memory; see pscw_flags_unsafe.go.

import (
	"github.com/oriel-rma/oriel/backend/internal/wire"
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
	post, complete *flags

	targets []int // the origin's side: Start's group

	completions []request.Request // the target's side: each "complete" that Wait has yet to see
}

// prepareGeneralActive comes before the first Start and the first Post, which epoch.Rules lets in one at a time.
func (r *region) prepareGeneralActive() {
	if r.post == nil {
		r.post = newFlags(r.team, postTag, forPost)
		r.complete = newFlags(r.team, completeTag, forComplete)
	}
}

func (r *region) Start(targets []int) {
	r.prepareGeneralActive()
	r.targets = append(r.targets[:0], targets...)
	for _, rank := range targets {
		r.peer(rank).post = r.post.expect(rank)
	}
}

func (r *region) PostFrom(target int) request.Request { return r.peer(target).post }

// aheadOfComplete is rank's port if "complete" is a message that follows the operations on their stream; or else nil.
func (r *region) aheadOfComplete(rank int) *wire.Port {
	if _, _, flagged := r.complete.bits(rank); flagged {
		return nil
	}
	return r.inOrder(rank)
}

// Complete makes three passes over the targets, so that their round trips overlap.
func (r *region) Complete() (err error) {
	for _, rank := range r.targets {
		if r.aheadOfComplete(rank) == nil {
			r.complete.prepare(rank)
			r.peer(rank).port.Push()
		}
	}
	for _, rank := range r.targets {
		err = first(err, r.peer(rank).post.Wait())
		if p := r.aheadOfComplete(rank); p != nil {
			err = first(err, p.OrderedFlush())
		} else {
			err = first(err, r.peer(rank).port.Flush())
		}
		if r.rt.abandoned() {
			return r.rt.Err()
		}
		r.complete.send(rank)
	}
	r.post.endEpoch()
	for _, rank := range r.targets {
		if p := r.aheadOfComplete(rank); p != nil {
			err = first(err, p.Flush()) // the reply carries the operations' errors
		}
	}
	return err
}

func (r *region) Post(origins []int, _ epoch.Assert) {
	r.prepareGeneralActive()
	for _, rank := range origins {
		r.completions = append(r.completions, r.complete.expect(rank))
		r.post.send(rank)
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
		err = first(err, r.completions[i].Wait())
	}
	r.completions = r.completions[:0]
	r.rt.waiter.Annotator.Sync()
	return true, err
}

// first is cmp.Or, which costs a call for each comparison of errors.
func first(a, b error) error {
	if a != nil {
		return a
	}
	return b
}
