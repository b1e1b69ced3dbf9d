package wire

import (
	"slices"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/ring"
	"github.com/oriel-rma/oriel/backend/internal/transport"
	"github.com/oriel-rma/oriel/internal/fifo"
	"github.com/oriel-rma/oriel/internal/layout"
)

// conn is the pair of streams to one peer.
//
// Bytes leave in this order: unwritten, body, batch. What can wait in the batch is
// appended there at once. Requests that can't are kept in queue, in order, and large
// replies and messages in streams; those become frames only as the transport has room.
type conn struct {
	e         *Endpoint
	peer      int
	transport transport.Transport
	networked bool
	// If the transport is a ring, these are its ends, once they are open.
	reader *ring.Reader
	writer *ring.Writer

	batch, spare    []byte
	unwritten, body []byte // of the spare, and of a caller's memory
	bodyOf          *fifo.Queue[transfer]
	queue, streams  fifo.Queue[transfer]
	urgent, dirty   bool
	streamsFirst    bool
	muted           bool // nothing more can be written
	requests
	leases map[uint32]*Port // by region

	in     inbound
	broken bool
	served [typeSlots]*layout.Type

	// Of eager messages: what we may still send; what the peer has used of its credit; and how much of that we can give back.
	credit, lent, received int

	watching, watched, farewell bool
	finalized                   atomic.Bool
}

// transfer is a frame, or a series of them, that has yet to be written.
type transfer struct {
	header
	data       layout.Data // the payload
	done, size int         // bytes

	seq    uint64       // of a request
	target *layout.Type // of a request on a derived type
	result layout.Data
	wanted int // bytes of result

	sender *operation // of a message
}

// frame appends a header to the batch, and returns the room for its payload.
func (c *conn) frame(h *header) []byte {
	start, size := len(c.batch), headerSize+int(h.length)
	if start+size+ring.InlineSize > cap(c.batch) {
		c.batch = slices.Grow(c.batch, size+ring.InlineSize) // pushQuickly reads past a short batch
	}
	c.batch = c.batch[:start+size]
	headerAt(c.batch[start:]).set(h)
	return c.batch[start+headerSize:]
}

// send appends a frame whose payload is at hand.
func (c *conn) send(h header, payload []byte) {
	h.length = uint32(len(payload))
	copy(c.frame(&h), payload)
}

// piece appends the next frame of t, with at most limit bytes, and reports
// whether the frame's payload was left where it is, as the body.
func (c *conn) piece(t *transfer, limit int, owner *fifo.Queue[transfer]) (inPlace bool) {
	h := t.header
	n := min(t.size-t.done, limit)
	if owner != nil && n > copyLimit {
		if mem, ok := t.data.Contiguous(); ok {
			h.length = uint32(n)
			c.batch = append(c.batch, h.bytes()[:]...)
			c.body, c.bodyOf = mem[t.done:t.done+n], owner
			t.done += n
			return true
		}
	}
	n = min(n, batchSize)
	h.length = uint32(n)
	if room := c.frame(&h); n > 0 {
		t.data.Pack(room, t.done)
	}
	t.done += n
	return false
}

func (c *conn) hasOutput() bool { return (len(c.batch) > 0 || c.backlogged()) && !c.muted }

// backlogged reports whether there is output besides the batch.
func (c *conn) backlogged() bool {
	return len(c.unwritten)+len(c.body)+c.queue.Len()+c.streams.Len() > 0
}

// later has the batch leave at the rank's next wait, or within a nap of its service.
func (c *conn) later() {
	if !c.dirty {
		c.dirty, c.e.dirty = true, append(c.e.dirty, c)
		c.e.pending.Store(true)
	}
	c.e.waiter.Door.WakeIdleProgress() // also if it was dirty: the service may have counted on a wake-up for room
}

// push writes what it can now, and the rest later.
func (c *conn) push() {
	if c.pushQuickly() {
		return
	}
	if c.pump(); c.hasOutput() {
		c.later()
	}
	if c.writer == nil && !c.networked && c.e.rings != nil && !c.muted {
		c.writer = c.e.rings.Writer(c.peer)
	}
}

// pump writes until there is no more, or no room, or its turn is over.
func (c *conn) pump() (moved bool) {
	if c.muted || c.e.closed {
		c.mute()
		return false
	}
	for budget := pollBudget; budget > 0; {
		if len(c.unwritten)+len(c.body) == 0 {
			if c.queue.Len()+c.streams.Len() > 0 {
				c.refill()
			}
			if len(c.batch) == 0 {
				c.urgent = c.urgent && c.queue.Len() > 0
				break
			}
			c.unwritten, c.batch, c.spare, c.patchable = c.batch, c.spare[:0], c.batch, -1
		}
		n, err := c.transport.Write(c.peer, c.unwritten, c.body, c.urgent)
		if err != nil {
			c.writeFailed(err)
			return true
		}
		moved, budget = moved || n > 0, budget-n
		ofHead := min(n, len(c.unwritten))
		c.unwritten, c.body = c.unwritten[ofHead:], c.body[n-ofHead:]
		if len(c.unwritten)+len(c.body) > 0 {
			break
		}
		if owner := c.bodyOf; owner != nil {
			c.body, c.bodyOf = nil, nil
			c.retire(owner)
		}
		if cap(c.spare) > 16*batchSize {
			c.spare, c.unwritten = nil, nil // a burst is no reason to keep its memory
		}
	}
	return moved
}

// refill turns waiting transfers into frames, until the batch is full or has a body. The two queues take turns.
func (c *conn) refill() {
	for stuck := 0; stuck < 2 && len(c.batch) < batchSize && c.bodyOf == nil; {
		stuck++
		if c.streamsFirst = !c.streamsFirst; c.streamsFirst {
			if t := c.streams.Front(); t != nil {
				if stuck = 0; !c.piece(t, bodyLimit, &c.streams) {
					c.retire(&c.streams)
				}
			}
		} else if t := c.queue.Front(); t != nil && c.mayAsk(t) {
			if stuck = 0; !c.stage(t, &c.queue) {
				c.retire(&c.queue)
			}
		}
	}
}

// retire drops the transfer at the front of q if all of it has been written or copied.
func (c *conn) retire(q *fifo.Queue[transfer]) {
	t := q.Front()
	if t.done < max(t.size, t.wanted) {
		return
	}
	if t.sender != nil {
		t.sender.complete()
	}
	q.Pop()
	if q == &c.queue {
		c.noteQueue()
	}
	c.e.waiter.Door.WakeWaiters()
}

// mute drops all output, now and later.
func (c *conn) mute() {
	c.muted, c.patchable, c.writer = true, -1, nil
	c.batch, c.unwritten, c.body, c.bodyOf = c.batch[:0], nil, nil, nil
}
