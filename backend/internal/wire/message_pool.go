package wire

import (
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

type stage uint8

const (
	unused      stage = iota
	posted            // a receive that no message has matched
	unexpected        // a message that no receive has matched
	offered           // a send that waits for its receive
	wantingData       // a receive or a call that waits for data frames
	moving            // some other part of the endpoint has it
)

// operation is a send, a receive, a call or an unexpected message. Operations are
// reused; a token tells one use from the next.
type operation struct {
	e        *Endpoint
	handle   int
	token    uint64
	finished atomic.Uint64 // the last token whose operation is over
	stage    stage
	subject  wait.Reason

	Envelope
	status request.Status
	total  int // bytes of the message
	order  uint64
	links  [2]link

	data     layout.Data
	at, left int
	answer   answer

	// An unexpected message is in buffer, or else in the sender's operation.
	buffer []byte
	sender int
	cost   int
}

type operations struct {
	all, spare []*operation
	words      wordPool
}

func (e *Endpoint) start(peer int, s wait.Reason) *operation {
	var o *operation
	if n := len(e.spare); n > 0 {
		o, e.spare = e.spare[n-1], e.spare[:n-1]
	} else {
		o = &operation{e: e, handle: len(e.all)}
		e.all = append(e.all, o)
	}
	o.token++
	o.stage, o.subject, o.Peer, o.status, o.total = moving, s, peer, request.Status{}, 0
	return o
}

// keptBuffers is how many spare operations keep their message buffers.
const keptBuffers = 64

func (e *Endpoint) recycle(o *operation) {
	o.stage, o.data = unused, layout.Data{}
	if len(e.spare) >= keptBuffers && cap(o.buffer) > 256 {
		o.buffer = nil
	}
	e.spare = append(e.spare, o)
}

// find is the operation that a peer names, if it is in that stage and is with that peer.
func (c *conn) find(handle int, s stage) *operation {
	if all := c.e.all; handle >= 0 && handle < len(all) && all[handle].stage == s && all[handle].Peer == c.peer {
		return all[handle]
	}
	return nil
}

func (o *operation) complete() {
	o.stage = moving
	o.finished.Store(o.token)
}

func (o *operation) awaitData(into layout.Data, n int) {
	o.stage, o.data, o.at, o.left = wantingData, into, 0, n
}

func (c *conn) beginData(h *header) error {
	o := c.find(h.skip, wantingData)
	if o == nil || int(h.length) > o.left {
		return violation("%d bytes of data that were not asked for", h.length)
	}
	c.in.operation = o
	c.in.into(o.data, o.at, int(h.length))
	return nil
}

func (c *conn) endData(h *header) {
	o := c.in.operation
	o.at += int(h.length)
	if o.left -= int(h.length); o.left == 0 {
		o.complete()
	}
}

// Ready implements request.Source.
func (o *operation) Ready(token uint64) bool { return o.finished.Load() >= token }

// Waiter implements request.Source.
func (o *operation) Waiter() *wait.Waiter { return o.e.waiter }

// Await implements request.Source.
func (o *operation) Await(token uint64) error {
	done := func() bool { return o.finished.Load() >= token }
	if done() || o.e.waiter.Spin(done) {
		o.e.waiter.Annotator.Sync()
		return nil
	}
	o.e.lock()
	subject := o.subject
	o.e.unlock()
	return o.e.waiter.Until(subject, func() int { return o.blocker(subject) }, done)
}

// blocker is the peer that o waits for. Once a message is matched it needs nothing more of the peer's program.
func (o *operation) blocker(s wait.Reason) int {
	o.e.lock()
	defer o.e.unlock()
	if s.Mode&wait.NeedsProgram != 0 && o.stage != posted && o.stage != offered {
		return wait.Nobody
	}
	return o.Peer
}

// Finish implements request.Source.
func (o *operation) Finish(token uint64) (request.Status, error) {
	o.e.lock()
	defer o.e.unlock()
	if o.token != token || o.stage == unused {
		return request.Status{}, nil
	}
	if o.stage == posted {
		o.e.unpost(o)
		o.complete()
	}
	status, total := o.status, o.total
	if o.Ready(token) { // or else frames may still name it
		o.e.recycle(o)
	}
	if total > status.Bytes {
		return status, errs.New(errs.Truncate, "the message from rank %d has %d bytes, but the buffer holds only %d",
			status.Source, total, status.Bytes)
	}
	return status, nil
}

// wordPool has places for results that are returned by value; a stack can move while a reply is on its way.
type wordPool struct {
	mu    sync.Mutex
	spare []*kernel.Word
}

func (p *wordPool) get() (w *kernel.Word) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.spare); n > 0 {
		w, p.spare = p.spare[n-1], p.spare[:n-1]
		return w
	}
	return new(kernel.Word)
}

func (p *wordPool) put(w *kernel.Word) (value kernel.Word) {
	p.mu.Lock()
	defer p.mu.Unlock()
	value, *w = *w, kernel.Word{}
	p.spare = append(p.spare, w)
	return value
}
