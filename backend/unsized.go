package backend

import (
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/profile"
	"github.com/oriel-rma/oriel/internal/request"
)

// TrustedSize is the most bytes that a rank sets aside on a peer's word, without asking the system.
const TrustedSize = 8 << 20

// CheckRoom says why this rank can't hold size bytes that peers have announced, and the values that they decode
// to. Go ends a process whose allocation fails, so the question has to come first.
func (rt *Runtime) CheckRoom(size int) error {
	if size >= 0 && (size <= TrustedSize || size <= shm.TotalMemory()/2 && shm.HasAddressSpace(2*size)) {
		return nil
	}
	return errs.New(errs.NoMem, "%d bytes are on their way, and this rank has no memory for those and their values", size)
}

// ReceiveWhole is ReceiveNow into new memory of the message's size. Goroutines
// may call it at once. A message that CheckRoom refuses is received, and dropped.
func (t *Team) ReceiveWhole(lane Lane, source, tag int) ([]byte, request.Status, error) {
	for {
		ended := func(*request.Status) {}
		if t.observesOrder(lane) {
			ended = t.rt.orderObserver.expect(t, lane)
		}
		message, found := t.rt.endpoint.Claim(t.envelope(lane, source, tag))
		if !found {
			ended(nil)
			if status, _, err := t.Probe(lane, source, tag, true); err != nil {
				return nil, status, err
			}
			continue // another goroutine may get there first
		}
		var mem []byte
		step := t.receiving(lane, profile.Receive)
		refusal := t.rt.CheckRoom(message.Status.Bytes)
		if refusal == nil {
			mem = make([]byte, message.Status.Bytes)
		}
		r := message.Receive(layout.BytesData(mem), forReceive[lane])
		step.End()
		err := r.Wait()
		ended(&message.Status)
		if refusal != nil {
			err = refusal
		}
		return mem, message.Status, err
	}
}
