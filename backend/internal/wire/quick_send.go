package wire

import (
	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/backend/internal/ring"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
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

// putQuickly sends or batches a put, as more of the last one if it goes on where that ended.
func (p *Port) putQuickly(offset int, payload []byte) (ok bool) {
	p.e.lock()
	c, n := p.open(), len(payload)
	if h := c.lastPut(); h != nil && p.InRange && h.region == p.region && h.offset+h.count == offset &&
		h.count+n <= copyLimit && n <= cap(c.batch)-len(c.batch) && c.mayBatch() {
		h.count, h.length, ok = h.count+n, h.length+uint32(n), true
		c.batch = c.batch[:len(c.batch)+n]
		copySmall(c.batch[len(c.batch)-n:], payload)
		if c.full() {
			c.push() // or else it leaves when the put that it has joined does
		}
	} else if n <= ring.InlineSize-headerSize && p.putAlone(offset, payload) {
		ok = true
	} else if ok = c.mayBatch(); ok {
		p.batch(&header{kind: putFrame, shape: uint8(kernel.Uint8), length: uint32(n), offset: offset, count: n})
		copySmall(c.batch[len(c.batch)-n:], payload)
		c.soon(false)
	}
	p.e.unlock()
	return ok
}

func (p *Port) putAlone(offset int, payload []byte) bool {
	c, n := p.conn, len(payload)
	slot := c.slotIfIdle()
	if slot == nil {
		return false
	}
	h := headerAt(slot[:]) // field by field, for the reason in header.set
	h.kind, h.op, h.shape, h.flags, h.length = putFrame, 0, uint8(kernel.Uint8), wantsAck, uint32(n)
	h.region, h.id, h.offset, h.count, h.skip = p.region, uint32(c.expected.Next()), offset, n, 0
	copySmall(slot[headerSize:], payload)
	c.writer.Publish(headerSize + n)
	p.sentAlone(layout.Data{}, 0)
	return true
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

// askQuickly sends or batches a request with no payload, whose answer if any is wanted bytes for result.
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
	if ok = c.mayBatch() && (wanted == 0 || c.mayExpect()); ok {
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

func (c *conn) mayBatch() bool { return c.queue.Len() == 0 && len(c.batch) < batchSize }

func (c *conn) full() bool { return c.writer != nil && len(c.batch) >= ringBatch }

func (c *conn) soon(now bool) {
	if now || c.full() {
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
	batch := c.batch[:ring.InlineSize]
	headerAt(slot[:]).set(headerAt(batch))
	copySmall(slot[headerSize:], batch[headerSize:][:8])
	copySmall(slot[headerSize+8:], batch[headerSize+8:])
	c.writer.Publish(n)
	c.writer.Announce(c.urgent)
	c.batch, c.patchable, c.urgent = c.batch[:0], -1, false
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
