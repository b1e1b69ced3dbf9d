package wire

import (
	"math"
	"slices"

	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// A small message is sent at once, and kept by the receiver until it is wanted, as
// long as the sender has credit. Any other is offered, and sent when a receive
// accepts it. So a flood costs the receiver a bounded amount, and slows the sender.
const (
	// MaxTag is the largest tag.
	MaxTag = math.MaxInt32

	eagerLimit      = 32 << 10
	messageOverhead = 64
	noSender        = -1
)

// eagerCredit is what one rank may make another keep.
func eagerCredit(ranks int) int { return min(max(32<<20/ranks, 4*eagerLimit), 1<<20) }

func messageHeader(k kind, to Envelope, source int) header {
	return header{kind: k, offset: int(to.Context), region: uint32(to.Tag), id: uint32(source)}
}

func (c *conn) envelope(h *header) Envelope {
	return Envelope{uint64(h.offset), c.peer, int(h.region)}
}

// Send starts a message. Source is the sender's rank as the receiver's status is to give it.
func (e *Endpoint) Send(to Envelope, source int, data layout.Data, s wait.Reason) request.Request {
	if e.SendEagerly(to, source, data) {
		return request.Completed(request.Status{})
	}
	size := data.Bytes()
	e.lock()
	defer e.unlock()
	c := e.conn(to.Peer)
	o := e.start(to.Peer, s)
	o.stage, o.data = offered, data
	h := messageHeader(offerFrame, to, source)
	h.count, h.skip = size, o.handle
	c.frame(&h)
	c.push()
	return request.New(o, o.token)
}

// SendEagerly is Send if that is complete at once, and otherwise does nothing.
func (e *Endpoint) SendEagerly(to Envelope, source int, data layout.Data) (sent bool) {
	size := data.Bytes()
	if size > eagerLimit {
		return false
	}
	e.lock()
	c := e.conn(to.Peer)
	c.prepare()
	if sent = size+messageOverhead <= c.credit; sent {
		c.credit -= size + messageOverhead
		h := messageHeader(eagerFrame, to, source)
		c.sendEager(&h, data, size)
	}
	e.unlock()
	return sent
}

func (c *conn) sendEager(h *header, data layout.Data, size int) {
	h.length = uint32(size)
	if mem, ok := data.Contiguous(); !ok {
		data.Pack(c.frame(h), 0)
	} else if size < directRead || c.hasOutput() || c.muted || c.e.closed {
		copySmall(c.frame(h), mem)
	} else {
		// Only what the transport has no room for needs copying. Pump meets any error again.
		c.batch = append(c.batch, h.bytes()[:]...)
		n, _ := c.transport.Write(c.peer, c.batch, mem, false)
		ofHead := min(n, headerSize)
		c.batch = append(slices.Delete(c.batch, 0, ofHead), mem[n-ofHead:]...)
	}
	c.push()
}

// Notify sends an empty message that needs no credit, and so never waits. The caller bounds their number.
func (e *Endpoint) Notify(to Envelope, source int) {
	e.lock()
	defer e.unlock()
	c, h := e.conn(to.Peer), messageHeader(eagerFrame, to, source)
	h.flags = uncredited
	c.frame(&h)
	c.push()
}

// Receive starts to receive a message into data.
func (e *Endpoint) Receive(from Envelope, data layout.Data, s wait.Reason) request.Request {
	e.lock()
	defer e.unlock()
	r := e.start(from.Peer, s)
	r.Envelope, r.data = from, data
	if message := e.findMessage(from); message == nil {
		e.post(r)
	} else {
		e.forget(message)
		c := e.conns[message.Peer]
		c.deliver(message, r)
		c.push()
	}
	if r.Ready(r.token) && r.total == r.status.Bytes {
		e.recycle(r)
		return request.Completed(r.status)
	}
	return request.New(r, r.token)
}

// Probe describes the message that a receive would get now.
func (e *Endpoint) Probe(from Envelope) (status request.Status, found bool) {
	e.lock()
	defer e.unlock()
	if message := e.findMessage(from); message != nil {
		return message.status, true
	}
	return status, false
}

// match tells the receive r what it has got, and returns how many bytes of that fit.
func (c *conn) match(r *operation, message request.Status) int {
	r.Peer, r.status, r.total = c.peer, message, message.Bytes
	r.status.Bytes = min(message.Bytes, r.data.Bytes())
	return r.status.Bytes
}

// deliver gives r a message that came before it.
func (c *conn) deliver(message, r *operation) {
	n := c.match(r, message.status)
	if message.sender != noSender {
		c.accept(message.sender, r, n)
	} else {
		if n > 0 {
			r.data.Unpack(message.buffer[:n], 0)
		}
		c.repay(message.cost)
		r.complete()
	}
	c.e.recycle(message)
}

func (c *conn) accept(sender int, r *operation, n int) {
	c.frame(&header{kind: acceptFrame, skip: sender, offset: r.handle, count: n})
	if r.awaitData(r.data, n); n == 0 {
		r.complete()
	}
}

func (c *conn) repay(cost int) {
	if c.received += cost; c.received >= eagerCredit(c.e.config.Size)/4 {
		c.frame(&header{kind: creditFrame, count: c.received})
		c.lent, c.received = c.lent-c.received, 0
	}
}

func (h *header) status(size int) request.Status {
	return request.Status{Source: int(h.id), Tag: int(h.region), Bytes: size}
}

func (h *header) cost() int {
	if h.flags&uncredited != 0 && h.length == 0 {
		return 0
	}
	return int(h.length) + messageOverhead
}

func (c *conn) unexpected(h *header, size, sender int) *operation {
	message := c.e.start(c.peer, wait.Reason{})
	message.Envelope, message.status, message.sender = c.envelope(h), h.status(size), sender
	return message
}

func (c *conn) beginEager(h *header) error {
	size := int(h.length)
	if c.lent += h.cost(); size > eagerLimit || c.lent > eagerCredit(c.e.config.Size) || int(h.id) >= c.e.config.Size {
		return violation("an eager message of %d bytes from rank %d, with %d on credit", size, h.id, c.lent)
	}
	if r := c.e.takeReceive(c.envelope(h)); r != nil {
		c.in.operation = r
		c.in.into(r.data, 0, c.match(r, h.status(size)))
		return nil
	}
	message := c.unexpected(h, size, noSender)
	message.stage, message.cost, message.buffer = unexpected, h.cost(), slices.Grow(message.buffer[:0], size)[:size]
	c.in.operation = message
	c.in.into(layout.BytesData(message.buffer), 0, size)
	return nil
}

func (c *conn) endEager() {
	o := c.in.operation
	if o.stage != unexpected {
		c.repay(c.in.cost())
		o.complete()
	} else if r := c.e.takeReceive(o.Envelope); r != nil { // posted while the message was arriving
		c.deliver(o, r)
	} else {
		c.e.keep(o)
	}
}

func (c *conn) serveOffer(h *header) error {
	if h.count < 0 || h.skip < 0 || int(h.id) >= c.e.config.Size {
		return violation("an offer of %d bytes from operation %d of rank %d", h.count, h.skip, h.id)
	}
	if r := c.e.takeReceive(c.envelope(h)); r != nil {
		c.accept(h.skip, r, c.match(r, h.status(h.count)))
	} else {
		c.e.keep(c.unexpected(h, h.count, h.skip))
	}
	return nil
}

func (c *conn) serveAccept(h *header) error {
	o := c.find(h.skip, offered)
	switch {
	case o == nil || h.count < 0 || h.count > o.data.Bytes():
		return violation("the acceptance of %d bytes that were not offered", h.count)
	case h.count == 0:
		o.complete()
	default:
		o.stage = moving
		*c.streams.Push() = transfer{header: header{kind: dataFrame, skip: h.offset}, data: o.data, size: h.count, sender: o}
	}
	return nil
}
