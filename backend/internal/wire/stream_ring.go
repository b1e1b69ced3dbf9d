package wire

import (
	"github.com/oriel-rma/oriel/backend/internal/ring"
	"github.com/oriel-rma/oriel/internal/cpu"
)

// A round trip through shared memory is a few hundred instructions, to which calls through an interface would
// add much. So where the transport is the Copy engine's, a conn uses its rings directly: it parses bytes where
// they lie, and writes a small frame straight into a slot. Without a ring these functions decline.

// slotSize is the most that crosses a ring in one cache line.
const slotSize = ring.InlineSize

// ringEnds is a conn's two rings. Each is nil until the transport has given the pair one.
type ringEnds struct {
	reader *ring.Reader
	writer *ring.Writer
}

// findRings follows a use of the transport, which may have opened a ring.
func (c *conn) findRings() {
	if r := c.e.rings; r != nil && !c.networked && !c.out.muted {
		c.reader, c.writer = r.Rings(c.peer)
	}
}

// awaitLocalInput spins for a moment at most, and needs no lock.
func (e *Endpoint) awaitLocalInput() {
	for i := e.waiter.Pauses(); i > 0 && e.rings != nil && e.rings.Idle(); i-- {
		cpu.Pause()
	}
}

// peek is the next piece of the stream where it lies, or nil. Discard follows its use.
func (c *conn) peek() []byte {
	if c.reader == nil || c.in.carried != 0 || c.in.broken {
		return nil
	}
	return c.reader.Peek()
}

func (c *conn) discard() { c.reader.Finish() }

// serveRing is the fast path of a poll. It serves the next piece of r, if it can do so in place.
func (e *Endpoint) serveRing(r *ring.Reader) bool {
	c := e.conns[r.Peer()]
	return c != nil && !e.mayFault && c.readInPlace() > 0
}

// readInPlace serves the next piece of the stream where it lies, and returns its size. The
// peer is probably spinning for the replies, so they leave before anything else is done.
func (c *conn) readInPlace() int {
	piece := c.peek()
	if len(piece) == 0 {
		return 0
	}
	c.prepare() // for the reply or, if this is one, for the next operation
	c.in.lone = len(piece) <= slotSize
	err := c.parse(piece)
	if c.in.lone = false; err != nil {
		c.lose(err)
	} else if c.hasOutput() {
		c.push()
	}
	c.discard()
	return len(piece)
}

// prepare says that a batch is about to be built, so that the cache line of its slot can travel meanwhile.
func (c *conn) prepare() {
	if c.writer != nil && len(c.out.batch) == 0 {
		c.writer.Prepare()
	}
}

// claimSlot is the ring's next slot, as a zero frame and the room behind it, if nothing waits to be written first; or else nil.
func (c *conn) claimSlot() (f *frame, payload []byte) {
	if c.writer == nil || len(c.out.batch) != 0 || c.backlogged() {
		return nil, nil
	}
	c.writer.Prepare()
	slot := c.writer.Claim()
	if slot == nil {
		return nil, nil
	}
	f = frameAt(slot[:])
	*f = frame{}
	return f, slot[frameSize:]
}

// sendSlot writes the frame that claimSlot gave.
func (c *conn) sendSlot(f *frame, urgent bool) {
	c.writer.Publish(frameSize + int(f.length))
	c.writer.Announce(urgent)
}

// writeSlot is the fast path of a push. It writes a batch that fits a slot and is all that there is to write.
func (c *conn) writeSlot() bool {
	out := &c.out
	n := len(out.batch)
	if c.writer == nil || n == 0 || n > slotSize || cap(out.batch) < slotSize || c.backlogged() {
		return false
	}
	slot := c.writer.Claim()
	if slot == nil {
		return false
	}
	*slot = [slotSize]byte(out.batch[:slotSize]) // a copy of fixed size needs no call
	c.writer.Publish(n)
	c.writer.Announce(out.urgent)
	out.batch, out.urgent, c.lastOperation = out.batch[:0], false, notInBatch
	return true
}
