package wire

// A target serves a stream in order, so whatever follows a large transfer waits for all of it. A Queue
// lets others pass. It issues a large transfer in pieces, the next when an earlier one is complete,
// and holds its own later operations behind them. Operations of other queues and ports go between the pieces.
//
//	origin                               target
//	queue A: pieces 1 and 2  --------->
//	queue B: a small put     --------->
//	                         <---------  piece 1 is complete
//	queue A: piece 3         --------->
//	                         <---------  piece 2 and the small put are complete
//
// Endpoint.Poll issues the pieces, so a transfer needs no further call.

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/internal/fifo"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

const (
	// A transfer above pacedSize goes in pieces of at most pieceSize, while its queue has less than maxInFlight bytes under way.
	pacedSize, pieceSize, maxInFlight = 64 << 10, 512 << 10, 1 << 20

	// heldTicket is the ticket of an operation that has no number yet.
	heldTicket engine.Ticket = 1 << 62
)

// Queue orders the operations of some ports to one peer. The zero Queue is empty.
type Queue struct {
	accepted, released atomic.Uint64 // count the operations that have entered held, and left it

	held     fifo.Queue[heldOperation]
	inFlight fifo.Queue[piece]
	bytes    int // the sum over inFlight
}

// heldOperation is an operation of which transfer.done bytes have been issued.
type heldOperation struct {
	port *Port
	transfer
	at engine.Span // of a get
}

type piece struct {
	number uint64
	size   int
}

func (q *Queue) empty() bool { return q.released.Load() == q.accepted.Load() }

// PacedPort is a Port whose operations go through a Queue. Small ones pass straight through while that is empty.
type PacedPort struct {
	*Port
	queue *Queue
}

// Paced returns p behind q. The ports of one queue have one peer, and regions that are not dynamic.
func (p *Port) Paced(q *Queue) *PacedPort { return &PacedPort{p, q} }

// Put implements engine.Port.
func (p *PacedPort) Put(at engine.Span, src layout.Data) (engine.Ticket, error) {
	size := src.Bytes()
	switch {
	case !p.queue.empty():
	case size <= pacedSize:
		return p.Port.Put(at, src)
	case p.bypasses(at, size) && p.Memory.Put(at, src):
		return 0, nil
	}
	h := heldOperation{transfer: transfer{data: src, size: size}}
	p.aim(&h.transfer, putKind, at)
	return p.hold(&h)
}

// Get implements engine.Port.
func (p *PacedPort) Get(at engine.Span, dst layout.Data) (engine.Ticket, error) {
	size := at.Bytes()
	switch {
	case !p.queue.empty():
	case size <= pacedSize:
		return p.Port.Get(at, dst)
	case p.bypasses(at, size) && p.Memory.Get(at, dst):
		return 0, nil
	}
	h := heldOperation{at: at}
	h.kind = getKind
	h.fetchInto(dst, size)
	return p.hold(&h)
}

// Update implements engine.Port.
func (p *PacedPort) Update(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64, result unsafe.Pointer) (engine.Ticket, error) {
	if p.queue.empty() {
		return p.Port.Update(offset, op, k, operand, compare, result)
	}
	if op == kernel.CompareSwap {
		operand.Hi = compare
	}
	var h heldOperation
	f := as[atomicFrame](&h.frame)
	f.kind, f.region, f.offset, f.op, f.element, f.operand = atomicKind, p.region, offset, op, k, operand
	if result != nil {
		h.fetchInto(layout.BytesAt(result, k.Size()), k.Size())
	}
	return p.hold(&h)
}

// Fetch implements engine.Port.
func (p *PacedPort) Fetch(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64) (kernel.Word, error) {
	if err := p.drain(); err != nil {
		return kernel.Word{}, err
	}
	return p.Port.Fetch(offset, op, k, operand, compare)
}

// Accumulate implements engine.Port. It waits for its turn, and is not cut into pieces.
func (p *PacedPort) Accumulate(at engine.Span, op kernel.Op, src, result layout.Data) (engine.Ticket, error) {
	if err := p.drain(); err != nil {
		return 0, err
	}
	return p.Port.Accumulate(at, op, src, result)
}

// Request implements engine.Port. It waits until the operation has been issued.
func (p *PacedPort) Request(t engine.Ticket) request.Request {
	if t == heldTicket {
		_ = p.drain() // it fails only if the job has, and then so does the request
		t = engine.Ticket(p.startFlush((*conn).push)<<1 | fetches)
	}
	return p.Port.Request(t)
}

// Complete implements engine.Port.
func (p *PacedPort) Complete(engine.Ticket) error { return p.Flush() }

// FlushLocal implements engine.Port.
func (p *PacedPort) FlushLocal() error {
	if err := p.drain(); err != nil {
		return err
	}
	return p.Port.FlushLocal()
}

// Flush implements engine.Port.
func (p *PacedPort) Flush() error {
	if err := p.drain(); err != nil {
		return err
	}
	return p.Port.Flush()
}

// drain returns once the queue's earlier operations have all been issued.
func (p *PacedPort) drain() error {
	if p.queue.empty() {
		return nil
	}
	return p.awaitRelease(p.queue.accepted.Load())
}

func (p *PacedPort) awaitRelease(count uint64) error {
	released := &p.queue.released
	return p.e.waiter.Until(forReply.On(released), func() int { return p.peer }, func() bool { return released.Load() >= count })
}

// hold adds an operation to the queue, and then waits if that holds too many.
func (p *PacedPort) hold(h *heldOperation) (engine.Ticket, error) {
	q, c := p.queue, p.lock()
	h.port = p.Port
	*q.held.Push() = *h
	count := q.accepted.Add(1)
	if q.held.Len() == 1 {
		if q.feed(); q.held.Len() > 0 {
			p.e.queues = append(p.e.queues, q)
			c.later() // which has somebody poll
		}
	}
	isFull := q.held.Len() >= maxQueued
	p.e.unlock()
	if isFull {
		return heldTicket, p.awaitRelease(count - maxQueued/2)
	}
	return heldTicket, nil
}

// feedQueues issues what the queues that hold operations have room for.
func (e *Endpoint) feedQueues() (activity wait.Activity) {
	e.queues = slices.DeleteFunc(e.queues, func(q *Queue) bool {
		if q.feed() {
			activity |= wait.Moved
		}
		return q.held.Len() == 0
	})
	if len(e.queues) > 0 {
		activity |= wait.Timed // a bypass may take the reply that makes room, and feeds nothing
	}
	return activity
}

// feed issues from the front of a queue that is not empty, and never waits. The caller holds the endpoint's lock.
func (q *Queue) feed() (fed bool) {
	c := q.held.Front().port.conn
	for p := q.inFlight.Front(); p != nil && p.number <= c.completed.Load(); p = q.inFlight.Front() {
		q.bytes -= p.size
		q.inFlight.Pop()
	}
	before := q.released.Load()
	released := before
	for h := q.held.Front(); h != nil && c.out.operations.Len() < maxQueued; h = q.held.Front() {
		total := max(h.size, h.resultSize)
		if total > pacedSize && q.bytes >= maxInFlight {
			break
		}
		t, size := h.nextPiece()
		c.issue(&t)
		lent := c.lends(&t)
		if lent {
			c.askForLent(t.data)
		}
		if h.port.record(t.wantsReply() || lent); total > pacedSize {
			*q.inFlight.Push(), q.bytes = piece{t.number, size}, q.bytes+size
			c.ask(t.number)
		}
		if h.done, fed = h.done+size, true; h.done == total {
			q.held.Pop()
			released++
		}
	}
	if fed {
		c.push()
	}
	if released != before {
		q.released.Store(released)
		c.e.waiter.Door.WakeWaiters()
	}
	return fed
}

// nextPiece is the transfer of the next size bytes. The frames of a put say which of its bytes they
// carry. A get is answered whole, so each piece is a get of its own, into its part of the result.
func (h *heldOperation) nextPiece() (t transfer, size int) {
	switch t = h.transfer; t.kind {
	case putKind:
		t.size = min(t.size, t.done+pieceSize)
		return t, t.size - t.done
	case getKind:
		at := cut(h.at, t.done)
		h.port.aim(&t, getKind, at)
		t.resultSize = t.done + at.Bytes()
		return t, at.Bytes()
	}
	return t, t.resultSize
}

// cut is the span of at most pieceSize of the bytes of at, from packed byte done on: whole items if they are small, or else one run.
func cut(at engine.Span, done int) (part engine.Span) {
	item := at.Type.Size()
	if _, extent := at.Type.Extent(); item <= pieceSize && extent > 0 {
		at.Offset, at.Count = at.Offset+done/item*extent, min(at.Count-done/item, pieceSize/item)
		return at
	}
	at.Runs(done, min(at.Bytes()-done, pieceSize), func(offset, length int) bool {
		part = engine.Span{Offset: at.Offset + offset, Shape: layout.BytesAt(nil, length).Shape}
		return false
	})
	return part
}
