package symmetric

import (
	"sync"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Tasks and their replies are messages on the heap's own team. A server runs one origin's tasks in the
// order sent, and replies only to those that fetch. So a reply shows that all earlier tasks are complete.
const (
	taskLane, replyLane = backend.UserLane, backend.CollectiveLane
	taskTag, stopTag    = 0, 1
)

// link is the origin's side of the traffic to one PE that is not mapped.
type link struct {
	mu        sync.Mutex // held from a task to its reply, so that replies need no names
	unflushed bool
	flushing  request.Request // the reply to a flush that Push has started
}

// A server needs nothing of its rank's program, and goes on while that is in Finalize.
var forServer = wait.Reason{Text: "an operation on device memory", Mode: wait.Transfer}

// await is Wait for a message to or from pe's server.
func (h *Heap) await(r *request.Request, pe int) error {
	if err := h.team.Runtime().Waiter().Until(forServer, func() int { return h.team.Member(pe) }, r.Ready); err != nil {
		return err
	}
	return r.Wait()
}

// send has pe's server run the task in s, and waits for any result.
func (h *Heap) send(s *stage, pe int) error {
	l := &h.peers[pe].link
	l.mu.Lock()
	defer l.mu.Unlock()
	sent := h.team.Send(taskLane, layout.BytesData(s.message()), pe, taskTag)
	if err := h.await(&sent, pe); err != nil {
		return err
	}
	if l.unflushed = !s.fetch; l.unflushed {
		return nil
	}
	reply := h.team.Receive(replyLane, layout.BytesData(s.data()), pe, taskTag)
	return h.await(&reply, pe)
}

// flushMessage is a task with no runs.
var flushMessage = layout.BytesOf([]header{{op: kernel.NoOp, fetch: true}})

// flush asks pe's server for a reply, if a task may be outstanding there, and waits for it if told to.
func (h *Heap) flush(pe int, block bool) error {
	l := &h.peers[pe].link
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unflushed {
		if err := h.await(&l.flushing, pe); err != nil {
			return err
		}
		l.flushing = h.team.Receive(replyLane, layout.Data{}, pe, taskTag)
		sent := h.team.Send(taskLane, layout.BytesData(flushMessage), pe, taskTag)
		if err := h.await(&sent, pe); err != nil {
			return err
		}
		l.unflushed = false
	}
	if !block {
		return nil
	}
	if err := h.await(&l.flushing, pe); err != nil {
		return err
	}
	return h.team.Runtime().Err()
}
