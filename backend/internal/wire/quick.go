package wire

import (
	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
)

// A round trip through shared memory takes a few hundred nanoseconds, so the
// commonest frames, which are small and contiguous, have short cuts at both ends.
// Each one declines whatever is unusual or wrong, and leaves that to the long way.

// isPlain reports whether a transfer can go by quickly.
func isPlain(at engine.Span, local layout.Data, size int) bool {
	return size <= copyLimit && at.Type.IsBasic() && local.Type.Dense()
}

// quickly issues a request of one frame, whose answer if any is wanted bytes for result.
func (p *Port) quickly(h *header, payload []byte, result layout.Data, wanted int, now bool) (_ engine.Ticket, ok bool) {
	p.e.lock()
	c := p.open()
	if c.queue.Len() != 0 || len(c.batch) >= batchSize || wanted > 0 && !c.mayExpect() {
		p.e.unlock()
		return 0, false
	}
	c.issued++
	c.urgent, c.patchable = true, len(c.batch)
	var ticket engine.Ticket
	if wanted > 0 {
		h.flags, h.id = wantsReply, uint32(c.expected.Next())
		x := c.expected.Push()
		x.seq, x.data, x.left, x.owed = c.issued, result, wanted, wanted
		c.asked, c.owed, c.patchable = c.issued, c.owed+wanted, -1
		cpu.StoreRelease64(&p.lastFetch, c.issued)
		ticket = engine.Ticket(c.issued<<1 | fetches)
	}
	h.region, h.length = p.region, uint32(len(payload))
	copySmall(c.frame(h), payload)
	cpu.StoreRelease64(&p.last, c.issued)
	if now {
		c.push()
	} else {
		c.later()
	}
	p.e.unlock()
	return ticket, true
}

// serveQuickly serves a frame whose payload is all here, or reports that it has done nothing.
func (c *conn) serveQuickly(h *header, payload []byte) bool {
	if h.kind == replyFrame {
		return c.takeReply(h, payload)
	}
	size := kernel.Kind(h.shape).Size() * h.count
	if h.kind > getFrame || uint(h.count) > copyLimit || size == 0 || h.skip != 0 || len(c.batch) > maxBacklog {
		return false
	}
	x := c.e.exposures.find(h.region)
	if x == nil {
		return false
	}
	switch mem := x.Table.Bytes(h.offset, size); {
	case mem == nil:
		return false
	case h.kind == putFrame && len(payload) == size:
		copySmall(mem, payload)
		if h.flags&wantsAck != 0 {
			c.frame(&header{kind: replyFrame, id: h.id})
		}
	case h.kind == getFrame && len(payload) == 0 && size <= copyLimit:
		copySmall(c.frame(&header{kind: replyFrame, id: h.id, length: uint32(size)}), mem)
	default:
		return false
	}
	return true
}

// takeReply takes the whole answer to a request.
func (c *conn) takeReply(h *header, payload []byte) bool {
	x := c.expectation(h.id)
	if x == nil || x.left != len(payload) || x.skip != 0 {
		return false
	}
	mem, ok := x.data.Contiguous()
	if ok {
		copySmall(mem, payload)
		x.arrived = true
		c.noteAnswers()
	}
	return ok
}

// copySmall is copy, without its call for the commonest sizes.
func copySmall(dst, src []byte) {
	switch len(src) {
	case 0:
	case 8:
		*(*[8]byte)(dst) = [8]byte(src)
	default:
		copy(dst, src)
	}
}
