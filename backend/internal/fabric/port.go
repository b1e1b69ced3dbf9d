//go:build ofi && cgo && linux

package fabric

import (
	"cmp"
	"errors"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// MinTransfer is the fewest bytes that go by RMA. Frames for less are batched, and need no registration.
const MinTransfer = 8 << 10

// byRMA marks the ticket of a transfer, the rest of which is its last piece.
const byRMA engine.Ticket = 1 << 63

// Port is an engine.Port that moves large contiguous data by RMA, and hands all else to a port that sends frames.
type Port struct {
	engine.Port
	c      *Transport
	waiter *wait.Waiter
	peer   int
	part   Remote

	link atomic.Pointer[link] // set before last is
	last atomic.Uint64        // piece
}

// NewPort returns a port on the part that peer has registered, and that frames reaches too.
func (c *Transport) NewPort(frames engine.Port, w *wait.Waiter, peer int, part Remote) *Port {
	return &Port{Port: frames, c: c, waiter: w, peer: peer, part: part}
}

// flat returns the memory of local if the first n bytes can move by RMA.
func flat(at engine.Span, local layout.Data, n int) ([]byte, bool) {
	if n < MinTransfer || !isOneRun(at.Shape, n) {
		return nil, false
	}
	mem, ok := local.Contiguous()
	if !ok {
		return nil, false
	}
	return mem[:n], true
}

// isOneRun reports whether the first n packed bytes of s are the n bytes from its lowest.
func isOneRun(s layout.Shape, n int) (one bool) {
	if s.Type.Dense() {
		return true
	}
	s.Runs(0, n, func(offset, length int) bool {
		one = offset == 0 && length == n
		return false
	})
	return one
}

// Put implements engine.Port.
func (p *Port) Put(at engine.Span, src layout.Data) (engine.Ticket, error) {
	if mem, ok := flat(at, src, src.Bytes()); ok {
		if t, err := p.issue(write, at.Offset, mem); !errors.Is(err, errUnregistered) {
			return t, err
		}
	}
	return p.Port.Put(at, src)
}

// Get implements engine.Port.
func (p *Port) Get(at engine.Span, dst layout.Data) (engine.Ticket, error) {
	if mem, ok := flat(at, dst, at.Bytes()); ok {
		if t, err := p.issue(read, at.Offset, mem); !errors.Is(err, errUnregistered) {
			return t, err
		}
	}
	return p.Port.Get(at, dst)
}

func (p *Port) issue(v verb, offset int, mem []byte) (engine.Ticket, error) {
	if p.link.Load() == nil {
		p.c.mu.Lock()
		p.link.Store(p.c.link(p.peer))
		p.c.mu.Unlock()
	}
	piece, err := p.link.Load().issue(transfer{verb: v, local: mem, remote: Remote{p.part.Address + uint64(offset), p.part.Key}})
	if err != nil {
		return 0, err
	}
	for last := p.last.Load(); last < piece && !p.last.CompareAndSwap(last, piece); {
		last = p.last.Load()
	}
	return byRMA | engine.Ticket(piece), nil
}

// Complete implements engine.Port.
func (p *Port) Complete(t engine.Ticket) error {
	if t&byRMA == 0 {
		return p.Port.Complete(t)
	}
	return cmp.Or(p.Await(uint64(t&^byRMA)), p.Port.Complete(0))
}

// Request implements engine.Port.
func (p *Port) Request(t engine.Ticket) request.Request {
	if t&byRMA == 0 {
		return p.Port.Request(t)
	}
	return request.New(p, uint64(t&^byRMA))
}

// FlushLocal implements engine.Port. A write has one completion, which is for both ends.
func (p *Port) FlushLocal() error { return cmp.Or(p.Await(p.last.Load()), p.Port.FlushLocal()) }

// Flush implements engine.Port.
func (p *Port) Flush() error {
	p.Push()
	return cmp.Or(p.Await(p.last.Load()), p.Port.Flush())
}

// Transfers is a request for all that the port has moved by RMA so far.
func (p *Port) Transfers() request.Request {
	if last := p.last.Load(); last != 0 {
		return request.New(p, last)
	}
	return request.Completed(request.Status{})
}

// AwaitTransfers returns once the port's own earlier transfers by RMA are complete, so that no later frame overtakes them.
func (p *Port) AwaitTransfers() error { return p.Await(p.last.Load()) }

// Ready implements request.Source.
func (p *Port) Ready(piece uint64) bool { return p.link.Load().isOver(piece) }

// Await implements request.Source.
func (p *Port) Await(piece uint64) error { return p.link.Load().await(p.waiter, piece) }

// Finish implements request.Source.
func (p *Port) Finish(piece uint64) (request.Status, error) {
	return request.Status{}, p.link.Load().outcome(piece)
}

// Waiter implements request.Source.
func (p *Port) Waiter() *wait.Waiter { return p.waiter }
