package symmetric

import (
	"cmp"
	"fmt"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/wait"
)

// serve runs the tasks of the PEs that have not mapped this one's heap, until it is stopped or the job ends.
// It is a goroutine of its own so that waiting for the GPU holds up no traffic to host memory.
func (h *Heap) serve(s *stage) error {
	rt := h.team.Runtime()
	for {
		next := h.team.Receive(taskLane, layout.BytesData(s.room()), backend.AnySource, backend.AnyTag)
		if err := rt.Waiter().Until(wait.Reason{}, nil, next.Ready); err != nil {
			return err
		}
		err := next.Wait()
		status := next.Status()
		if status.Tag == stopTag {
			return err
		}
		if err = cmp.Or(err, s.check(status.Bytes)); err == nil && s.runs > 0 {
			err = h.execute(s, h.team.Rank(), 0, 0)
		}
		if err != nil { // the origin has checked the task, so the GPU or the peer is broken
			rt.Lose(fmt.Sprintf("it could not serve rank %d's operation on device memory: %s", h.team.Member(status.Source), errs.Detail(err)))
			return err
		}
		if s.fetch {
			reply := h.team.Send(replyLane, layout.BytesData(s.data()), status.Source, taskTag)
			if err := h.await(&reply, status.Source); err != nil {
				return err
			}
		}
	}
}

// stopServer follows the last task of every PE.
func (h *Heap) stopServer() error {
	sent := h.team.Send(taskLane, layout.Data{}, h.team.Rank(), stopTag)
	return sent.Wait()
}

// check says what is wrong with a message of that length, of which nothing is trusted. The range of its runs is checked later.
func (s *stage) check(length int) error {
	bad := func() error {
		return errs.New(errs.Other, "a message of %d bytes asks for %v on %d bytes of %v in %d runs", length, s.op, s.size, s.kind, s.runs)
	}
	element, plain := max(s.kind.Size(), 1), s.op == kernel.Replace && !s.fetch || s.op == kernel.NoOp && s.fetch
	switch {
	case length < headerSize || s.runs > maxRuns || s.size > maxStaged || length != len(s.message()):
		return bad()
	case s.kind == kernel.Mixed && !plain, s.kind != kernel.Mixed && !kernel.Supports(s.op, s.kind):
		return bad()
	}
	packed := 0
	for _, r := range s.runList()[:s.runs] {
		if int(r.Packed) != packed || int(r.Length)%element != 0 {
			return bad()
		}
		packed += int(r.Length)
	}
	if packed != int(s.size) {
		return bad()
	}
	return nil
}
