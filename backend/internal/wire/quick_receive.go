package wire

import (
	"github.com/oriel-rma/oriel/backend/internal/ring"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
)

// The short cuts of the receiving end; see quick_send.go.

// loneFrame is what is next in c's ring, if that is just one frame.
func (c *conn) loneFrame() (_ *header, payload []byte) {
	if c == nil || c.reader == nil || c.broken || c.in.left+c.in.carried != 0 {
		return nil, nil
	}
	if p := c.reader.Peek(); len(p) >= headerSize && len(p) == headerSize+int(headerAt(p).length) {
		return headerAt(p), p[headerSize:]
	}
	return nil, nil
}

// serveSlot serves the next slot of a ring, and sends the answer before anything else.
func (e *Endpoint) serveSlot(r *ring.Reader) bool {
	c := e.conns[r.Peer()]
	h, payload := c.loneFrame()
	if h == nil {
		return false
	}
	c.prepare() // for the answer or, if this is one, for the next request
	if !c.serveQuickly(h, payload) {
		return false
	}
	if len(c.batch) > 0 || c.queue.Len() > 0 {
		c.push()
	}
	r.Finish()
	return true
}

// ReceiveQuickly receives a small message from a rank on this node if that is
// the next thing to come, and comes soon. It then needs no matching and no operation.
func (e *Endpoint) ReceiveQuickly(from Envelope, data layout.Data) (status request.Status, ok bool) {
	if e.rings == nil || from.Peer == AnyPeer || e.kept.Load() != 0 || e.pending.Load() || !e.config.IsLocal(from.Peer) {
		return status, false
	}
	for i := e.waiter.Pauses(); i > 0 && e.rings.FirstReady() == nil; i-- {
		cpu.Pause()
	}
	e.lock()
	c := e.conns[from.Peer]
	h, payload := c.loneFrame()
	if h != nil && h.kind == eagerFrame && e.receives.size+e.messages.size == 0 && !e.closed && from.accepts(c.envelope(h)) {
		if mem, contiguous := data.Contiguous(); contiguous && len(payload) <= len(mem) && int(h.id) < e.config.Size {
			copySmall(mem, payload)
			status, ok = h.status(len(payload)), true
			c.lent += h.cost()
			c.repay(h.cost())
			if c.reader.Finish(); len(c.batch) > 0 {
				c.push()
			}
		}
	}
	e.unlock()
	return status, ok
}

// serveQuickly serves a frame whose payload is all here, or reports that it has done nothing.
func (c *conn) serveQuickly(h *header, payload []byte) bool {
	if h.kind == replyFrame {
		return c.takeReply(h, payload)
	}
	if h.kind == atomicFrame {
		return len(payload) == 0 && c.updateQuickly(h)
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

func (c *conn) updateQuickly(h *header) bool {
	k, x := kernel.Kind(h.shape), c.e.exposures.find(h.region)
	if x == nil || !kernel.Supports(h.op, k) || len(c.batch) > maxBacklog {
		return false
	}
	a := x.Table.Find(h.offset)
	if a == nil || k.Size() > a.End-h.offset || c.update(h, a.Guards, a.Pointer(h.offset)) != nil {
		return false
	}
	if h.flags&wantsAck != 0 {
		c.frame(&header{kind: replyFrame, id: h.id})
	}
	return true
}

// takeReply takes the whole answer to a request.
func (c *conn) takeReply(h *header, payload []byte) bool {
	x := c.expectation(h.id)
	if x == nil || x.left != len(payload) || x.skip != 0 {
		return false
	}
	if len(payload) > 0 {
		mem, ok := x.data.Contiguous()
		if !ok {
			return false
		}
		copySmall(mem, payload)
	}
	x.arrived = true
	c.noteAnswers()
	return true
}
