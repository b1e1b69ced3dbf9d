package wire

import (
	"cmp"
	"sync/atomic"
	"unsafe"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Port is an engine.Port whose operations are requests to the peer's runtime.
type Port struct {
	e      *Endpoint
	peer   int    // in the job
	rank   int    // the peer's in the region, for messages
	region uint32 // as the peer knows it
	// InRange says that no request can be out of range, so puts may be merged: none can take another down with it.
	InRange bool

	conn            *conn         // set before last is
	last, lastFetch atomic.Uint64 // requests
	lease           lease
}

// NewPort returns a port on the region that peer exposes under that id.
func (e *Endpoint) NewPort(peer, rank int, region uint32) *Port {
	return &Port{e: e, peer: peer, rank: rank, region: region}
}

// A ticket is a request's number, and in its lowest bit whether it fetches.
const fetches = 1

// submit issues t. Unless now is set, a small request waits for company.
func (p *Port) submit(t *transfer, now bool) (engine.Ticket, error) {
	p.e.lock()
	c := p.open()
	copied := c.issue(t)
	p.last.Store(t.seq)
	ticket := engine.Ticket(t.seq << 1)
	if t.flags&wantsReply != 0 {
		p.lastFetch.Store(t.seq)
		ticket |= fetches
	} else if copied {
		ticket = 0
	}
	if now || !copied || len(c.batch) >= batchSize || t.wanted > copyLimit {
		c.push()
	} else {
		c.later()
	}
	p.e.unlock()
	if !copied && c.queued.Load() >= maxQueued {
		return ticket, c.await(forRoom, func() bool { return c.queued.Load() < maxQueued/2 })
	}
	return ticket, nil
}

func (p *Port) open() *conn {
	if p.conn == nil {
		p.conn = p.e.conn(p.peer)
	}
	return p.conn
}

// Put implements engine.Port.
func (p *Port) Put(at engine.Span, src layout.Data) (engine.Ticket, error) {
	if isPlain(at, src, src.Bytes()) && at.Bytes() == src.Bytes() {
		if payload, _ := src.Contiguous(); p.putQuickly(at.Offset, payload) {
			return 0, nil
		}
	}
	t := transfer{header: header{kind: putFrame}, data: src, size: src.Bytes()}
	t.aim(p.region, at.Offset, at.Shape)
	return p.submit(&t, false)
}

// Get implements engine.Port.
func (p *Port) Get(at engine.Span, dst layout.Data) (engine.Ticket, error) {
	if isPlain(at, dst, at.Bytes()) {
		h := header{kind: getFrame, shape: uint8(at.Type.Kind()), offset: at.Offset, count: at.Count}
		if ticket, ok := p.askQuickly(&h, dst, at.Bytes(), false); ok {
			return ticket, nil
		}
	}
	t := transfer{header: header{kind: getFrame, flags: wantsReply}, result: dst, wanted: at.Bytes()}
	t.aim(p.region, at.Offset, at.Shape)
	return p.submit(&t, false)
}

// Accumulate implements engine.Port.
func (p *Port) Accumulate(at engine.Span, op kernel.Op, src, result layout.Data) (engine.Ticket, error) {
	t := transfer{header: header{kind: accumulateFrame, op: op}, data: src, size: src.Bytes()}
	if result.Count != 0 {
		t.flags, t.result, t.wanted = wantsReply, result, at.Bytes()
	}
	t.aim(p.region, at.Offset, at.Shape)
	return p.submit(&t, false)
}

func (p *Port) atomic(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64, result unsafe.Pointer, now bool) (engine.Ticket, error) {
	if op != kernel.CompareSwap {
		compare = operand.Hi
	}
	var h header // a literal would be built apart and copied; see header.set
	h.kind, h.op, h.shape, h.offset, h.skip, h.count = atomicFrame, op, uint8(k), offset, int(operand.Lo), int(compare)
	if now {
		h.flags = byValue
	}
	wanted := 0
	if result != nil {
		wanted = k.Size()
	}
	if ticket, ok := p.askQuickly(&h, elementAt(result, k), wanted, now); ok {
		return ticket, nil
	}
	t := transfer{header: h, result: elementAt(result, k), wanted: wanted}
	if t.region = p.region; result != nil {
		t.flags |= wantsReply
	}
	ticket, err := p.submit(&t, now)
	if result == nil {
		return 0, err // the operand is in the header
	}
	return ticket, err
}

// Update implements engine.Port.
func (p *Port) Update(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64, result unsafe.Pointer) (engine.Ticket, error) {
	return p.atomic(offset, op, k, operand, compare, result, false)
}

// Fetch implements engine.Port.
func (p *Port) Fetch(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64) (kernel.Word, error) {
	old := p.e.words.get()
	ticket, err := p.atomic(offset, op, k, operand, compare, unsafe.Pointer(old), true)
	if err = cmp.Or(err, p.Await(uint64(ticket))); err != nil {
		return kernel.Word{}, err
	}
	return p.e.words.put(old), p.fetchFault(uint64(ticket))
}

// Complete implements engine.Port.
func (p *Port) Complete(engine.Ticket) error { return p.Flush() }

// Request implements engine.Port.
func (p *Port) Request(t engine.Ticket) request.Request { return request.New(p, uint64(t)) }

// Ready implements request.Source.
func (p *Port) Ready(ticket uint64) bool {
	if ticket&fetches != 0 {
		return p.conn.answered.Load() >= ticket>>1
	}
	return p.conn.isSent(ticket >> 1)
}

// Await implements request.Source.
func (p *Port) Await(ticket uint64) error {
	return p.conn.await(forAnswer, func() bool { return p.Ready(ticket) })
}

// Finish implements request.Source.
func (p *Port) Finish(ticket uint64) (request.Status, error) {
	return request.Status{}, p.fetchFault(ticket)
}

// Waiter implements request.Source.
func (p *Port) Waiter() *wait.Waiter { return p.e.waiter }

// Push implements engine.Port.
func (p *Port) Push() { p.push() }

func (p *Port) push() (last uint64) {
	if last = p.last.Load(); last != 0 && p.conn.answered.Load() < last {
		p.e.lock()
		p.conn.ask(last)
		p.conn.push()
		p.e.unlock()
	}
	return last
}

// OrderedFlush is FlushLocal, after which the peer completes the port's operations before it takes any
// later message. It also starts a Flush, whose request leaves with that message.
func (p *Port) OrderedFlush() error {
	if last := p.last.Load(); last != 0 && p.conn.answered.Load() < last {
		p.e.lock()
		p.conn.ask(last)
		p.conn.later()
		p.e.unlock()
	}
	return p.FlushLocal()
}

// FlushLocal implements engine.Port.
func (p *Port) FlushLocal() error {
	if p.last.Load() == 0 {
		return nil
	}
	if err := p.awaitBuffers(); err != nil {
		return err
	}
	return p.flushFault()
}

// awaitBuffers returns once no earlier operation needs its buffers.
func (p *Port) awaitBuffers() error {
	lastFetch, last := p.lastFetch.Load(), p.last.Load()
	if last == 0 {
		return nil
	}
	c := p.conn
	return c.await(forAnswer, func() bool { return c.answered.Load() >= lastFetch && c.isSent(last) })
}

// Flush implements engine.Port.
func (p *Port) Flush() error {
	last := p.push()
	if last == 0 {
		cpu.Fence()
		return nil
	}
	err := p.conn.awaitAnswer(last)
	cpu.Fence()
	if err != nil {
		return err
	}
	return p.flushFault()
}
