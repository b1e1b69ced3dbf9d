package wire

import (
	"cmp"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Complete implements engine.Port.
func (p *Port) Complete(engine.Ticket) error { return p.Flush() }

// Request implements engine.Port.
func (p *Port) Request(t engine.Ticket) request.Request { return request.New(p, uint64(t)) }

// Ready implements request.Source. A fetch is complete at the origin with its reply, and any other operation once it is sent.
func (p *Port) Ready(ticket uint64) bool {
	if ticket&fetches != 0 {
		return p.conn.completed.Load() >= ticket>>1
	}
	return p.conn.isSent(ticket >> 1)
}

// Await implements request.Source.
func (p *Port) Await(ticket uint64) error {
	if ticket&fetches != 0 {
		return p.awaitCompletion(ticket >> 1)
	}
	return p.conn.await(forReply.On(&p.conn.firstUnsent), func() bool { return p.Ready(ticket) })
}

// Waiter implements request.Source.
func (p *Port) Waiter() *wait.Waiter { return p.e.waiter }

// Push implements engine.Port.
func (p *Port) Push() { p.startFlush((*conn).push) }

// startFlush asks for a reply that covers the port's last operation, whose number it returns. Send says when the question leaves.
func (p *Port) startFlush(send func(*conn)) (last uint64) {
	if last = p.last.Load(); last != 0 && p.conn.completed.Load() < last {
		c := p.lock()
		c.ask(last)
		send(c)
		p.e.unlock()
	}
	return last
}

// OrderedFlush is FlushLocal, after which the peer completes the port's operations before it takes any
// later message. It also starts a Flush, whose frame leaves with that message.
func (p *Port) OrderedFlush() error {
	p.startFlush((*conn).later)
	return p.FlushLocal()
}

// FlushLocal implements engine.Port.
func (p *Port) FlushLocal() error {
	return cmp.Or(p.awaitBuffers(), p.flushFault(), p.e.polled())
}

// awaitBuffers returns once no earlier operation needs its buffers.
func (p *Port) awaitBuffers() error {
	lastFetch, last := p.lastFetch.Load(), p.last.Load()
	if last == 0 {
		return nil
	}
	c := p.conn
	if err := p.awaitCompletion(lastFetch); err != nil {
		return err
	}
	return c.await(forReply, func() bool { return c.isSent(last) })
}

// Flush implements engine.Port.
func (p *Port) Flush() error {
	last := p.last.Load()
	waits := last != 0 && p.conn.completed.Load() < last
	if err := p.awaitOperations(); err != nil {
		return err
	}
	if err := p.flushFault(); err != nil || waits { // a wait has polled already
		return err
	}
	return p.e.polled()
}

// polled ends a flush that has not had to wait. It serves the peers on this host, which costs little to
// look for. Otherwise they would wait for as long as this rank's own operations happen to be complete.
func (e *Endpoint) polled() error {
	if e.rings != nil && !e.rings.Idle() {
		return e.waiter.Step()
	}
	return e.waiter.Polled()
}

// awaitOperations is Flush without the faults, so it fails only if the job has.
func (p *Port) awaitOperations() error {
	if last := p.startFlush((*conn).push); last != 0 {
		if err := p.awaitCompletion(last); err != nil {
			return err
		}
	}
	return p.e.waiter.Completed(p.e.waiter.Door)
}
