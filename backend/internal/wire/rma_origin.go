package wire

import (
	"slices"
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/fifo"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/wait"
)

const (
	// An origin has at most maxQueued unsent operations and maxPending pending
	// replies, for which the target has to copy about maxOwed bytes at most.
	maxQueued, maxPending, maxOwed = 4096, 4096, 256 << 10
	// An accumulate that fetches goes in pieces of fetchPiece, each with a reply of its own.
	fetchPiece = 64 << 10

	notInBatch = -1
)

var (
	forReply = wait.Reason{Text: "its operations to complete", Mode: wait.Transfer}
	forRoom  = wait.Reason{Text: "room to send", Mode: wait.Transfer}
)

// originState is the origin's side of RMA on a conn. Operations are numbered from 1.
//
// The target serves operations in order, and pending is in that order too. So once a
// reply and all before it have arrived, every operation up to that reply's is complete.
type originState struct {
	issued         uint64        // the last operation
	asked          uint64        // the last operation that will get a reply
	lastAccumulate uint64        // the last operation that is an accumulate, or an atomic that may write
	firstUnsent    atomic.Uint64 // the first operation whose buffer is still needed, or 0
	completed      atomic.Uint64 // all up to this one are complete at both ends

	pending fifo.Queue[pendingReply]
	owed    int // the sum over pending
	// lastOperation is where in the batch the last operation is, if it wants no reply, or else notInBatch.
	// A flush or an adjacent put can still change that frame.
	lastOperation int

	defined     [maxDerived]*layout.Type // as the target knows them
	nextDefined int

	faults faults
}

// operation is what the origin knows of an operation besides its frame and payload.
type operation struct {
	number     uint64
	derived    *layout.Type // the target's datatype, if that has to be defined
	result     layout.Data
	resultSize int
	repeatable      // if it is a read that cma could make
	byValue    bool // its caller waits for the result, so a fault is for that caller and for no flush
}

// pendingReply is a reply that has been asked for and has yet to complete its operation.
type pendingReply struct {
	number   uint64      // of the operation
	data     layout.Data // which the next left bytes go to, from its packed byte at on
	at, left int
	owed     int  // how much of the reply the target copies into its batch
	partial  bool // more pieces of the same operation follow
	byValue  bool
	arrived  bool
	dropped  bool // the operation is complete without it; see rma_bypass.go
	repeatable
}

func (h *header) wantsReply() bool { return h.flags&(wantsAck|wantsData) != 0 }

// issue numbers an operation and batches or queues it. It reports whether t's payload has been copied.
func (c *conn) issue(t *transfer) (batched bool) {
	c.issued++
	t.number, c.out.urgent = c.issued, true
	if t.kind == accumulateKind || t.kind == atomicKind {
		c.lastAccumulate = t.number
	}
	if t.wantsReply() {
		c.asked = t.number
	}
	if t.isOneSmallFrame() && c.out.operations.Len() == 0 && len(c.out.batch) < 2*batchSize && c.mayStage(t) {
		c.stage(t, nil)
		return true
	}
	*c.out.operations.Push() = *t
	c.lastOperation = notInBatch
	c.publishQueue()
	return false
}

func (t *transfer) isOneSmallFrame() bool {
	return t.size <= copyLimit && (t.kind == getKind || t.resultSize <= t.size || t.size == 0 && t.resultSize <= fetchPiece)
}

// publishQueue lets waits see the state of outbound.operations.
func (c *conn) publishQueue() {
	first := uint64(0)
	if t := c.out.operations.Front(); t != nil {
		first = t.number
	}
	c.firstUnsent.Store(first)
}

func (c *conn) isSent(number uint64) bool {
	first := c.firstUnsent.Load()
	return first == 0 || first > number
}

func (c *conn) mayStage(t *transfer) bool { return !t.wantsReply() || c.mayAsk() }

func (c *conn) mayAsk() bool { return c.pending.Len() < maxPending && c.owed < maxOwed }

// stage appends the next frame of an operation, as addPiece does, and records the reply that the frame asks for.
func (c *conn) stage(t *transfer, queue *fifo.Queue[transfer]) {
	position := t.done
	if t.kind <= accumulateKind {
		f := as[accessFrame](&t.frame)
		if f.position = position; t.derived != nil {
			f.datatype = c.define(t.derived)
		}
		if t.kind == accumulateKind && position >= t.size {
			f.op = kernel.NoOp // past the end of the origin's data, a fetch only reads
		}
	}
	c.lastOperation = notInBatch
	if !t.wantsReply() {
		start := len(c.out.batch)
		if c.addPiece(t, bodyLimit, queue); t.number == c.issued && t.done == t.size {
			c.lastOperation = start
		}
		return
	}

	t.replyID = uint16(c.pending.Next())
	if position < t.size {
		c.addPiece(t, fetchPiece, queue)
	} else if emit(c, t.frame); t.kind == accumulateKind {
		t.done = min(position+fetchPiece, t.resultSize)
	} else {
		t.done = t.resultSize
	}
	r := c.pending.Push()
	r.number, r.data, r.byValue, r.repeatable = t.number, t.result, t.byValue, t.repeatable
	r.at, r.left, r.partial = position, t.done-position, t.done < t.resultSize
	if t.kind != getKind || r.left <= copyLimit { // the target sends a large get from the region itself
		r.owed = r.left
		c.owed += r.owed
	}
}

// define returns the byte that means t to the target, which it first tells of t if need be.
func (c *conn) define(t *layout.Type) uint8 {
	index := slices.Index(c.defined[:], t)
	if index < 0 {
		index, c.nextDefined = c.nextDefined, (c.nextDefined+1)%maxDerived
		c.defined[index] = t
		emit(c, defineFrame{header{kind: defineKind}, uint64(index)}, t.Description()...)
	}
	return uint8(firstDerived + index)
}

// ask makes sure that a reply will show when the operation with that number is complete.
func (c *conn) ask(number uint64) {
	switch {
	case c.asked >= number:
	case c.lastOperation != notInBatch && c.mayAsk():
		f := frameAt(c.out.batch[c.lastOperation:])
		f.flags, f.replyID = f.flags|wantsAck, uint16(c.pending.Next())
		c.pending.Push().number = c.issued
		c.asked, c.lastOperation = c.issued, notInBatch
	default:
		c.issue(&transfer{frame: frame{header: header{kind: flushKind, flags: wantsAck}}})
	}
}

// awaitCompletion waits for an operation that has been asked about.
func (c *conn) awaitCompletion(number uint64) error {
	return c.await(forReply.On(&c.completed), func() bool { return c.completed.Load() >= number })
}

// findPending is the reply that a frame names, or nil if that is not awaited.
func (c *conn) findPending(replyID uint16) *pendingReply {
	first := c.firstPending()
	if r := c.pending.At(first + uint64(replyID-uint16(first))); r != nil && !r.arrived {
		return r
	}
	return nil
}

func (c *conn) serveReply(h *header, payload []byte) error {
	r, n := c.findPending(h.replyID), int(h.length)
	if r == nil || n > r.left {
		return violation("a reply of %d bytes that was not asked for", n)
	}
	switch mem, contiguous := r.data.Contiguous(); {
	case r.dropped:
		c.in.open, c.in.then = true, (*conn).endReply
	case contiguous && n == len(payload):
		move(mem[r.at:], payload)
		c.advanceReply(r, n)
	default:
		c.in.into(r.data, r.at, n)
		c.in.then = (*conn).endReply
	}
	return nil
}

func (c *conn) endReply() error {
	c.advanceReply(c.findPending(c.in.replyID), int(c.in.length))
	return nil
}

// advanceReply counts n more bytes of r. Small replies can overtake a large one, so
// an operation completes only when the replies before its own have arrived too.
func (c *conn) advanceReply(r *pendingReply, n int) {
	r.at, r.left, r.arrived = r.at+n, r.left-n, r.left == n
	var completed uint64
	for r := c.pending.Front(); r != nil && r.arrived; r = c.pending.Front() {
		if !r.partial && !r.dropped {
			completed = r.number
		}
		c.owed -= r.owed
		c.pending.Pop()
	}
	if completed != 0 {
		c.completed.Store(completed)
	}
}
