package check

import (
	"encoding/json"
	"slices"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Team is a set of ranks, with messages that nobody but their checkers sees.
// Those from one rank arrive in the order sent, whatever their teams and tags.
type Team interface {
	// ID is the same on every member.
	ID() uint64
	Rank() int
	Size() int
	// Member is a member's rank in the job.
	Member(rank int) int
	Freed() bool
	Send(data []byte, dest, tag int) request.Request
	Receive(data []byte, source, tag int) request.Request
	// Peek describes the message that Receive would get now.
	Peek(source, tag int) (request.Status, bool)
	// PeekAny is Peek for any source.
	PeekAny(tag int) (request.Status, bool)
}

const (
	invitationTag = iota
	arrivalTag
	verdictTag
	ibarrierTag
	postTag
	accessesTag
	detectorTag
)

var forMembers = wait.Reason{Text: "every rank to reach this call", Mode: wait.NeedsProgram}

// send never waits. If the job fails, the next wait says so.
func (c *Checker) send(t Team, dest, tag int, message any) {
	data, err := json.Marshal(message)
	if err != nil {
		panic(err) // messages hold only numbers and text
	}
	r := t.Send(data, dest, tag)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sending = slices.DeleteFunc(append(c.sending, r), func(r request.Request) bool {
		ready := r.Ready()
		if ready {
			_ = r.Wait()
		}
		return ready
	})
}

// receive waits for a message and decodes it.
func (c *Checker) receive(t Team, source, tag int, message any) error {
	var status request.Status
	err := c.waiter.Until(forMembers, func() int { return t.Member(source) }, func() (found bool) {
		status, found = t.Peek(source, tag)
		return found
	})
	if err != nil {
		return err
	}
	data := make([]byte, status.Bytes)
	r := t.Receive(data, source, tag)
	if err := r.Wait(); err != nil {
		return err
	}
	if err := json.Unmarshal(data, message); err != nil {
		return errs.New(errs.Other, "rank %d's checker sent a message that can't be read: %v", source, err)
	}
	return nil
}
