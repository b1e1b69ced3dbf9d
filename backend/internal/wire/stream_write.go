package wire

import (
	"runtime/debug"
	"slices"

	"github.com/oriel-rma/oriel/internal/fifo"
	"github.com/oriel-rma/oriel/internal/layout"
)

const (
	// A payload up to copyLimit is copied into the batch, so that its buffer is free at once.
	copyLimit = 16 << 10
	// A larger contiguous payload is written from its own memory, in frames of bodyLimit.
	bodyLimit = 1 << 20
	// A put or a get of at least lendSize is not even copied by the transport, if that can avoid it.
	lendSize = 256 << 10
	// A batch leaves when it has batchSize bytes. On a ring a write is cheap, so
	// a batch leaves sooner, and the target works on it while the origin goes on.
	batchSize, ringBatchSize = 32 << 10, 1 << 10
	// One poll moves about this much on a stream, so that others get their turn.
	pollBudget = 512 << 10
)

// outbound is the writing half of a stream.
//
// Bytes leave in this order: head, body, batch. A small frame is appended to the batch at once.
// A transfer that is large, or has to wait, is kept in a queue and becomes frames only as the transport has room.
type outbound struct {
	batch, spare []byte                // two buffers that take turns
	head         []byte                // what is unwritten of the previous batch
	body         []byte                // the payload of that batch's last frame, in a caller's memory
	bodyOf       *fifo.Queue[transfer] // the queue whose first transfer has the body
	lent         bool                  // the body may go by Lend

	operations fifo.Queue[transfer] // in the order of their numbers
	bulk       fifo.Queue[transfer] // large replies and the data of messages, which keep no order with operations
	bulkFirst  bool

	urgent bool // the peer must read the output even if its program makes no call
	dirty  bool // the conn is in Endpoint.dirty
	muted  bool // nothing more can be written
}

// transfer is a frame, or a series of them, that has yet to be written.
type transfer struct {
	frame
	data       layout.Data // the payload
	done, size int         // bytes

	operation
	send *message // to complete once the payload has left
}

// addFrame appends a zero frame to the batch, with room behind it for a payload of length bytes.
func (c *conn) addFrame(length int) (f *frame, payload []byte) {
	start, size := len(c.out.batch), frameSize+length
	if start+size > cap(c.out.batch) {
		c.out.batch = slices.Grow(c.out.batch, size+slotSize)
	}
	c.out.batch = c.out.batch[:start+size]
	f = frameAt(c.out.batch[start:])
	*f = frame{}
	return f, c.out.batch[start+frameSize:]
}

// addPiece appends the next frame of t, with at most limit bytes. If t is at the front
// of a queue, a large payload stays where it is, as the body.
func (c *conn) addPiece(t *transfer, limit int, queue *fifo.Queue[transfer]) {
	n, copied := min(t.size-t.done, limit), 0
	if mem, ok := t.data.Contiguous(); ok && queue != nil && n > copyLimit {
		c.out.body, c.out.bodyOf, c.out.lent = mem[t.done:][:n], queue, c.lends(t)
	} else {
		n = min(n, batchSize)
		copied = n
	}
	f, payload := c.addFrame(copied)
	*f = t.frame
	f.length = uint32(n)
	if copied > 0 {
		t.data.Pack(payload, t.done)
	}
	t.done += n
}

// lends reports whether t's payload stays in use until the peer has read it. The memory of a get may not change before the
// origin has the reply in any case. A put that lends is complete at the origin only once it is acknowledged.
func (c *conn) lends(t *transfer) bool {
	if t.size < lendSize || c.lender == nil || t.kind != putKind && t.kind != replyKind {
		return false
	}
	_, contiguous := t.data.Contiguous()
	return contiguous
}

// askForLent follows a put that lends data. The flush has data as its result, of which
// it fetches nothing, so that the collector leaves that memory alone until the reply.
func (c *conn) askForLent(data layout.Data) {
	c.issue(&transfer{frame: frame{header: header{kind: flushKind, flags: wantsAck}}, operation: operation{result: data}})
}

func (c *conn) hasOutput() bool { return (len(c.out.batch) > 0 || c.backlogged()) && !c.out.muted }

// backlogged reports whether there is output besides the batch.
func (c *conn) backlogged() bool {
	return len(c.out.head)+len(c.out.body)+c.out.operations.Len()+c.out.bulk.Len() > 0
}

func (c *conn) batchIsFull() bool {
	return len(c.out.batch) >= batchSize || c.writer != nil && len(c.out.batch) >= ringBatchSize
}

// later has the output leave at the rank's next wait, or within a nap of its progress goroutine.
func (c *conn) later() {
	if !c.out.dirty {
		c.out.dirty, c.e.dirty = true, append(c.e.dirty, c)
		c.e.hasWork.Store(true)
	}
	c.e.waiter.Door.WakeIdleProgress() // also if c was dirty: that goroutine may have counted on a wake-up for room
}

// push writes what it can now, and the rest later.
func (c *conn) push() {
	if c.writeSlot() {
		return
	}
	if c.write(); c.hasOutput() {
		c.later()
	}
	if c.writer == nil {
		c.findRings()
	}
}

// pushUrgently is push for a frame that the peer's program may not be waiting for.
func (c *conn) pushUrgently() {
	c.out.urgent = true
	c.push()
}

// write writes until there is no more, or no room, or its turn is over.
func (c *conn) write() (moved bool) {
	out := &c.out
	if out.muted || c.e.closed {
		c.mute()
		return false
	}
	if c.e.mayFault {
		defer c.recoverWriting(debug.SetPanicOnFault(true))
	}
	for budget := pollBudget; budget > 0; {
		if len(out.head)+len(out.body) == 0 {
			if out.operations.Len()+out.bulk.Len() > 0 {
				c.refill()
			}
			if len(out.batch) == 0 {
				out.urgent = out.urgent && out.operations.Len() > 0
				break
			}
			out.head, out.batch, out.spare, c.lastOperation = out.batch, out.spare[:0], out.batch, notInBatch
		}
		n, err := c.transmit()
		if err != nil {
			c.mute() // the verdict is left to the reader, which may yet find a farewell or the true cause
			return true
		}
		moved, budget = moved || n > 0, budget-n
		ofHead := min(n, len(out.head))
		out.head, out.body = out.head[ofHead:], out.body[n-ofHead:]
		if len(out.head)+len(out.body) > 0 {
			break
		}
		if queue := out.bodyOf; queue != nil {
			out.body, out.bodyOf, out.lent = nil, nil, false
			c.retire(queue)
		}
		if cap(out.spare) > 16*batchSize {
			out.spare, out.head = nil, nil // a burst is no reason to keep its memory
		}
	}
	return moved
}

func (c *conn) transmit() (int, error) {
	if c.out.lent {
		return c.lender.Lend(c.peer, c.out.head, c.out.body)
	}
	return c.transport.Write(c.peer, c.out.head, c.out.body, c.out.urgent)
}

// refill turns queued transfers into frames, until the batch is full or has a body. The two queues take turns.
func (c *conn) refill() {
	out := &c.out
	for len(out.batch) < batchSize && out.bodyOf == nil {
		operation, bulk := out.operations.Front(), out.bulk.Front()
		mayStage := operation != nil && c.mayStage(operation)
		switch out.bulkFirst = !out.bulkFirst; {
		case bulk != nil && (out.bulkFirst || !mayStage):
			c.addPiece(bulk, bodyLimit, &out.bulk)
			c.retire(&out.bulk)
		case mayStage:
			c.stage(operation, &out.operations)
			c.retire(&out.operations)
		default:
			return
		}
	}
}

// retire drops the transfer at the front of queue if all of it has been written or copied.
func (c *conn) retire(queue *fifo.Queue[transfer]) {
	t := queue.Front()
	if c.out.bodyOf != nil || t.done < max(t.size, t.resultSize) {
		return
	}
	if t.send != nil {
		t.send.complete()
	}
	queue.Pop()
	c.publishQueue()
	c.e.waiter.Door.WakeWaiters()
}

// mute drops all output, now and later.
func (c *conn) mute() {
	out := &c.out
	out.muted, c.writer, c.lastOperation = true, nil, notInBatch
	out.batch, out.head, out.body, out.bodyOf = out.batch[:0], nil, nil, nil
}
