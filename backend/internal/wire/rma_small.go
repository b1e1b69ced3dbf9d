package wire

import (
	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
)

// The fast path is for an operation that is one small frame, on a dense datatype. It builds that
// frame in place and needs no transfer: the caller takes the lock, tests mayBatch, fills
// in what beginSmall returns, and calls endSmall.

func (c *conn) mayBatch() bool {
	return c.out.operations.Len() == 0 && len(c.out.batch) < batchSize && c.mayAsk()
}

// beginSmall returns the frame and the room for its payload. An operation on an idle ring is most often flushed
// next, so it is built in a slot, leaves at once and asks for its reply. Only those that follow it are batched.
func (c *conn) beginSmall(length int) (f *frame, payload []byte) {
	if c.completed.Load() == c.issued && frameSize+length <= slotSize {
		if f, payload = c.claimSlot(); f != nil {
			return f, payload
		}
	}
	c.prepare()
	c.out.urgent, c.lastOperation = true, len(c.out.batch)
	return c.addFrame(length)
}

// endSmall numbers the operation in f, which fetches size bytes into result, and gives up the lock.
func (p *Port) endSmall(f *frame, result layout.Data, size int, byValue bool) engine.Ticket {
	c := p.conn
	var read repeatable
	if size > 0 && p.Memory != nil {
		read.note(p, f)
	}
	inSlot := len(c.out.batch) == 0
	asks := size > 0 || inSlot
	if c.issued++; asks {
		f.flags, f.replyID, c.asked, c.lastOperation = wantsAck, uint16(c.pending.Next()), c.issued, notInBatch
	}
	if size > 0 {
		f.flags = wantsData
	}
	switch {
	case inSlot:
		c.sendSlot(f, true)
	case byValue || c.batchIsFull():
		c.push()
	default:
		c.later()
	}
	if asks { // only now, while the frame is on its way
		r := c.pending.Push()
		r.number, r.data, r.left, r.owed, r.byValue = c.issued, result, size, size, byValue
		r.repeatable = read
		c.owed += size
	}
	ticket := p.record(size > 0)
	p.e.unlock()
	return ticket
}

// aimBytes makes f an access to size contiguous bytes.
func (p *Port) aimBytes(f *frame, k kind, offset, size int) *accessFrame {
	a := as[accessFrame](f)
	a.kind, a.region, a.datatype, a.offset, a.count = k, p.region, uint8(kernel.Uint8), offset, size
	return a
}
