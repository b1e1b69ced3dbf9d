package wire

import (
	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/backend/internal/ring"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
)

// A round trip through shared memory takes a few hundred nanoseconds, so the
// commonest frames, which are small and contiguous, have short cuts at both ends.
// Each one declines whatever is unusual or wrong, and leaves that to the long way.

// ringBatch is the size at which a batch for a ring leaves, so that its target can work while the origin goes on.
const ringBatch = 1 << 10

// isPlain reports whether a transfer can go by quickly.
func isPlain(at engine.Span, local layout.Data, size int) bool {
	return size <= copyLimit && at.Type.IsBasic() && local.Type.Dense()
}

// putQuickly batches a put, as more of the last one if it goes on where that ended.
func (p *Port) putQuickly(offset int, payload []byte) (ok bool) {
	p.e.lock()
	c, n := p.open(), len(payload)
	if slot := c.slotIfIdle(); slot != nil && n <= ring.InlineSize-headerSize {
		*headerAt(slot[:]) = header{kind: putFrame, shape: uint8(kernel.Uint8), flags: wantsAck, length: uint32(n),
			region: p.region, id: uint32(c.expected.Next()), offset: offset, count: n}
		copySmall(slot[headerSize:], payload)
		c.writer.Publish(headerSize + n)
		p.sentAlone(layout.Data{}, 0)
		p.e.unlock()
		return true
	}
	if ok = c.queue.Len() == 0 && len(c.batch) < batchSize; ok {
		if h := c.lastPut(); h != nil && p.InRange && h.region == p.region && h.offset+h.count == offset &&
			h.count+n <= copyLimit && n <= cap(c.batch)-len(c.batch) {
			h.count, h.length = h.count+n, h.length+uint32(n)
			c.batch = c.batch[:len(c.batch)+n]
		} else {
			p.batch(&header{kind: putFrame, shape: uint8(kernel.Uint8), length: uint32(n), offset: offset, count: n})
		}
		copySmall(c.batch[len(c.batch)-n:], payload)
		c.soon(false)
	}
	p.e.unlock()
	return ok
}

// lastPut is the frame that ends the batch, if that is a whole put of plain bytes.
func (c *conn) lastPut() *header {
	if c.patchable < 0 {
		return nil
	}
	h := headerAt(c.batch[c.patchable:])
	if h.kind != putFrame || h.shape != uint8(kernel.Uint8) || int(h.length) != h.count || c.patchable+headerSize+h.count != len(c.batch) {
		return nil
	}
	return h
}

// askQuickly batches a request with no payload, whose answer if any is wanted bytes for result.
func (p *Port) askQuickly(h *header, result layout.Data, wanted int, now bool) (ticket engine.Ticket, ok bool) {
	p.e.lock()
	c := p.open()
	if slot := c.slotIfIdle(); slot != nil {
		answer := wantsAck
		if wanted > 0 {
			answer, ticket = wantsReply, engine.Ticket((c.issued+1)<<1|fetches)
		}
		h.flags, h.region, h.id = h.flags|answer, p.region, uint32(c.expected.Next())
		headerAt(slot[:]).set(h)
		c.writer.Publish(headerSize)
		p.sentAlone(result, wanted)
		p.e.unlock()
		return ticket, true
	}
	if ok = c.queue.Len() == 0 && len(c.batch) < batchSize && (wanted == 0 || c.mayExpect()); ok {
		if wanted > 0 {
			h.flags, h.id = h.flags|wantsReply, uint32(c.expected.Next())
		}
		if p.batch(h); wanted > 0 {
			x := c.expected.Push()
			x.seq, x.data, x.left, x.owed = c.issued, result, wanted, wanted
			c.asked, c.owed, c.patchable = c.issued, c.owed+wanted, -1
			cpu.StoreRelease64(&p.lastFetch, c.issued)
			ticket = engine.Ticket(c.issued<<1 | fetches)
		}
		c.soon(now)
	}
	p.e.unlock()
	return ticket, ok
}

// slotIfIdle is the ring's next slot if every request has been answered and nothing
// waits to be written. The first request then leaves at once and asks for its
// answer, and only those that follow it are batched.
func (c *conn) slotIfIdle() *[ring.InlineSize]byte {
	if c.answered.Load() != c.issued || c.writer == nil || len(c.batch) != 0 || c.backlogged() {
		return nil
	}
	c.writer.Prepare()
	return c.writer.Claim()
}

// sentAlone does the books for a request that is already on its way.
func (p *Port) sentAlone(result layout.Data, wanted int) {
	c := p.conn
	c.issued++
	c.expect(expectation{seq: c.issued, data: result, left: wanted, owed: wanted})
	if wanted > 0 {
		cpu.StoreRelease64(&p.lastFetch, c.issued)
	}
	c.asked = c.issued
	cpu.StoreRelease64(&p.last, c.issued)
	c.writer.Announce(true)
}

// batch numbers a request of one frame, and appends it.
func (p *Port) batch(h *header) {
	c := p.conn
	c.prepare()
	c.issued++
	h.region, c.urgent, c.patchable = p.region, true, len(c.batch)
	c.frame(h)
	cpu.StoreRelease64(&p.last, c.issued)
}

func (c *conn) soon(now bool) {
	if now || c.writer != nil && len(c.batch) >= ringBatch {
		c.push()
	} else {
		c.later()
	}
}

// prepare comes before the first frame of a batch is built. On a ring it saves a fifth of a round trip.
func (c *conn) prepare() {
	if c.writer != nil && len(c.batch) == 0 {
		c.writer.Prepare()
	}
}

// pushQuickly writes a batch that fits a ring's slot and is all that there is to write.
func (c *conn) pushQuickly() bool {
	n := len(c.batch)
	if c.writer == nil || n == 0 || n > ring.InlineSize || cap(c.batch) < ring.InlineSize || c.backlogged() {
		return false
	}
	slot := c.writer.Claim()
	if slot == nil {
		return false
	}
	*slot = [ring.InlineSize]byte(c.batch[:ring.InlineSize])
	c.writer.Publish(n)
	c.writer.Announce(c.urgent)
	c.batch, c.patchable, c.urgent = c.batch[:0], -1, false
	return true
}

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

// ReceiveQuickly receives a small message from a rank on this island if that is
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
