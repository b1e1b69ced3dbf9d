package wire

import (
	"slices"
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/fifo"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/wait"
)

// requests is the origin's side of a conn. Requests are numbered from 1 and served
// in order, so the answer to one shows that all before it are complete, and two
// numbers tell the state of them all.
type requests struct {
	issued, asked uint64        // the last request, and the last that will be answered
	unsent        atomic.Uint64 // the first whose buffer is still needed, or 0
	queued        atomic.Int32
	answered      atomic.Uint64 // all up to this one are complete at both ends

	expected  fifo.Queue[expectation]
	owed      int
	patchable int // where in the batch the last request is, if it has no answer; or -1

	defined  [typeSlots]*layout.Type
	nextSlot int

	faults faults
}

// expectation is an answer that has yet to arrive. Its number is the id in the frames.
type expectation struct {
	seq        uint64 // complete when this and all earlier answers are in
	data       layout.Data
	skip, left int
	owed       int
	partial    bool // more pieces of the same request follow
	arrived    bool
}

// aim sets the target of t. A dense type needs no description.
func (t *transfer) aim(region uint32, offset int, s layout.Shape) {
	t.region, t.offset = region, offset
	switch k := s.Type.Kind(); {
	case s.Type.IsBasic():
		t.shape, t.count = uint8(k), s.Count
	case !s.Type.Dense():
		t.target, t.count = s.Type, s.Count
	case k == kernel.Mixed:
		t.shape, t.count = uint8(kernel.Uint8), s.Bytes()
	default:
		t.shape, t.count = uint8(k), s.Bytes()/k.Size()
	}
}

// issue numbers a request and batches or queues it. It reports whether t's payload has been copied.
func (c *conn) issue(t *transfer) (copied bool) {
	c.issued++
	t.seq, c.urgent = c.issued, true
	if t.flags&(wantsAck|wantsReply) != 0 {
		c.asked = t.seq
	}
	small := t.size <= copyLimit && (t.kind == getFrame || t.wanted <= t.size || t.size == 0 && t.wanted <= fetchPiece)
	if small && c.queue.Len() == 0 && len(c.batch) < 2*batchSize && c.mayAsk(t) {
		c.stage(t, nil)
		return true
	}
	*c.queue.Push() = *t
	c.patchable = -1
	c.noteQueue()
	return false
}

func (c *conn) noteQueue() {
	c.queued.Store(int32(c.queue.Len()))
	if t := c.queue.Front(); t != nil {
		c.unsent.Store(t.seq)
	} else {
		c.unsent.Store(0)
	}
}

func (c *conn) mayAsk(t *transfer) bool {
	return t.flags&(wantsAck|wantsReply) == 0 || c.mayExpect()
}

func (c *conn) mayExpect() bool { return c.expected.Len() < maxExpected && c.owed < maxOwed }

// stage appends the next frame of a request, as piece does.
func (c *conn) stage(t *transfer, owner *fifo.Queue[transfer]) (inPlace bool) {
	if t.target != nil {
		t.shape = c.define(t.target)
	}
	c.patchable = -1
	if t.kind != atomicFrame {
		t.skip = t.done
	}
	switch {
	case t.flags&(wantsAck|wantsReply) == 0:
		start := len(c.batch)
		inPlace = c.piece(t, bodyLimit, owner)
		if t.seq == c.issued && t.done == t.size {
			c.patchable = start
		}
	case t.kind != accumulateFrame:
		owed := t.wanted
		if owed > copyLimit {
			owed = 0 // the target sends it from the region itself
		}
		t.id = c.expect(expectation{seq: t.seq, data: t.result, left: t.wanted, owed: owed})
		c.frame(&t.header)
		t.done = t.wanted
	default:
		inPlace = c.stageFetch(t, owner)
	}
	return inPlace
}

// stageFetch appends the next piece of an accumulate that fetches. Past the end of the origin's data it only reads.
func (c *conn) stageFetch(t *transfer, owner *fifo.Queue[transfer]) (inPlace bool) {
	t.id = uint32(c.expected.Next())
	if t.done < t.size {
		inPlace = c.piece(t, fetchPiece, owner)
	} else {
		t.op = kernel.NoOp
		c.frame(&t.header)
		t.done += min(fetchPiece, t.wanted-t.done)
	}
	x := expectation{seq: t.seq, data: t.result, skip: t.skip, left: t.done - t.skip, owed: t.done - t.skip}
	if t.done < t.wanted {
		x.seq, x.partial = x.seq-1, true
	}
	c.expect(x)
	return inPlace
}

func (c *conn) expect(x expectation) (id uint32) {
	id = uint32(c.expected.Next())
	*c.expected.Push() = x
	c.owed += x.owed
	return id
}

// define returns the shape byte that means t to the peer, which remembers the last few types.
func (c *conn) define(t *layout.Type) uint8 {
	slot := slices.Index(c.defined[:], t)
	if slot < 0 {
		slot, c.nextSlot = c.nextSlot, (c.nextSlot+1)%typeSlots
		c.defined[slot] = t
		c.send(header{kind: defineFrame, shape: uint8(firstSlot + slot)}, t.Description())
	}
	return uint8(firstSlot + slot)
}

// ask makes sure that an answer will show when request seq is complete.
func (c *conn) ask(seq uint64) {
	switch {
	case c.asked >= seq:
	case c.patchable >= 0:
		h := headerAt(c.batch[c.patchable:])
		h.flags, h.id = h.flags|wantsAck, uint32(c.expected.Next())
		c.expected.Push().seq = c.issued
		c.asked, c.patchable = c.issued, -1
	default:
		c.issue(&transfer{header: header{kind: syncFrame, flags: wantsAck}})
	}
}

func (c *conn) expectation(id uint32) *expectation {
	first := c.expected.Next() - uint64(c.expected.Len())
	if x := c.expected.At(first + uint64(id-uint32(first))); x != nil && !x.arrived {
		return x
	}
	return nil
}

func (c *conn) beginReply(h *header) error {
	x := c.expectation(h.id)
	if x == nil || int(h.length) > x.left {
		return violation("a reply of %d bytes that was not asked for", h.length)
	}
	c.in.into(x.data, x.skip, int(h.length))
	return nil
}

func (c *conn) endReply(h *header) {
	x := c.expectation(h.id)
	x.skip, x.left = x.skip+int(h.length), x.left-int(h.length)
	x.arrived = x.left == 0 || h.flags&failed != 0
	if h.flags&failed != 0 && !x.partial {
		c.faults.note(h, x.seq)
	}
	c.noteAnswers()
}

// noteAnswers completes requests in order, though a large reply may be overtaken by later ones.
func (c *conn) noteAnswers() {
	var seq uint64
	for x := c.expected.Front(); x != nil && x.arrived; x = c.expected.Front() {
		seq, c.owed = x.seq, c.owed-x.owed
		c.expected.Pop()
	}
	if seq != 0 {
		c.answered.Store(seq)
	}
}

func (c *conn) isSent(seq uint64) bool {
	unsent := c.unsent.Load()
	return unsent == 0 || unsent > seq
}

var (
	forAnswer = wait.Reason{Text: "its operations to complete"}
	forRoom   = wait.Reason{Text: "room to send"}
)

func (c *conn) await(s wait.Reason, done func() bool) error {
	return c.e.waiter.Until(s, func() int { return c.peer }, done)
}

func (c *conn) awaitAnswer(seq uint64) error {
	return c.await(forAnswer, func() bool { return c.answered.Load() >= seq })
}
