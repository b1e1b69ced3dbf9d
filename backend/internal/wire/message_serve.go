package wire

import (
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// match tells the receive r what it has got, and returns how many bytes of that fit.
func (c *conn) match(r *message, sent request.Status) int {
	r.Peer, r.status, r.size = c.peer, sent, sent.Bytes
	r.status.Bytes = min(sent.Bytes, r.data.Bytes())
	return r.status.Bytes
}

func (c *conn) newUnexpected(f *messageFrame, size int) *message {
	early := c.e.newMessage(c.peer, wait.Reason{})
	early.stage, early.Envelope, early.status = unexpected, f.envelope(c.peer), f.status(size)
	early.eager, early.cost, early.send = f.kind == eagerKind, f.cost(), f.send
	return early
}

// deliver gives the receive r a message that came before it.
func (c *conn) deliver(early, r *message) {
	if n := c.match(r, early.status); early.eager {
		r.data.Unpack(early.buffer[:n], 0)
		c.repay(early.cost)
		r.complete()
	} else {
		emit(c, ctsFrame{header{kind: ctsKind}, early.send, r.handle, n})
		if r.awaitData(r.data, n); n == 0 {
			r.complete()
		}
	}
	early.recycle()
}

// deliverOrKeep is for a message that is all here, or whose RTS is.
func (c *conn) deliverOrKeep(early *message) {
	if r := c.e.matcher.takeReceive(early.Envelope); r != nil {
		c.deliver(early, r)
	} else {
		c.e.matcher.keep(early)
	}
}

// repay gives credit back, a quarter of the whole at a time.
func (c *conn) repay(cost int) {
	if c.received += cost; c.received >= eagerCredit(c.e.config.Size)/4 {
		emit(c, creditFrame{header{kind: creditKind}, c.received})
		c.lent, c.received = c.lent-c.received, 0
	}
}

func (c *conn) serveEager(f *messageFrame) error {
	if f.context >= noteContext {
		if f.context == noteContext {
			return c.gather(eagerLimit, (*conn).serveNote)
		}
		return c.gather(MaxNotice, (*conn).serveNotice)
	}
	size := int(f.length)
	if c.lent += f.cost(); size > eagerLimit || c.lent > eagerCredit(c.e.config.Size) || int(f.source) >= c.e.config.Size {
		return violation("an eager message of %d bytes from rank %d, with %d on credit", size, f.source, c.lent)
	}
	m := c.e.matcher.takeReceive(f.envelope(c.peer))
	if m != nil {
		c.in.into(m.data, 0, c.match(m, f.status(size)))
	} else {
		m = c.newUnexpected(f, size)
		c.in.into(m.reserve(size), 0, size)
	}
	c.in.message, c.in.then = m, (*conn).endMessage
	return nil
}

// endMessage follows the last byte of an eager message, or of a message's last data frame.
func (c *conn) endMessage() error {
	if m := c.in.message; m.stage == unexpected {
		c.deliverOrKeep(m) // a receive may have been posted while the payload was arriving
	} else {
		c.repay(c.in.cost())
		m.complete()
	}
	return nil
}

func (c *conn) serveRTS(f *messageFrame) error {
	if f.size < 0 || int(f.source) >= c.e.config.Size {
		return violation("an RTS for %d bytes from rank %d", f.size, f.source)
	}
	c.deliverOrKeep(c.newUnexpected(f, f.size))
	return nil
}

func (c *conn) serveCTS(f *ctsFrame) error {
	switch m := c.findMessage(f.send, awaitingCTS); {
	case m == nil || f.size < 0 || f.size > m.data.Bytes():
		return violation("a CTS for %d bytes that no RTS had announced", f.size)
	case f.size == 0:
		m.complete()
	default:
		t := c.out.bulk.Push()
		*as[dataFrame](&t.frame) = dataFrame{header{kind: dataKind}, f.receive}
		m.stage, t.data, t.size, t.send = moving, m.data, f.size, m
	}
	return nil
}

func (c *conn) serveData(f *dataFrame) error {
	m, n := c.findMessage(f.receive, awaitingData), int(f.length)
	if m == nil || n > m.left {
		return violation("%d bytes of data that were not asked for", n)
	}
	c.in.into(m.data, m.at, n)
	if m.at, m.left = m.at+n, m.left-n; m.left == 0 {
		c.in.message, c.in.then = m, (*conn).endMessage
	}
	return nil
}
