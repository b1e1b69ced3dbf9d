package wire

import (
	"math"
	"slices"

	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

const (
	// MaxTag is the largest tag.
	MaxTag = math.MaxInt32

	eagerLimit = 32 << 10
	// An eager message costs its size and this much in credit.
	messageOverhead = 64
)

// messageState is the credit for eager messages on a conn. With it a flood costs
// the receiver a bounded amount of memory, and slows the sender.
type messageState struct {
	credit   int // what this rank may still send
	lent     int // what the peer has used of its own credit
	received int // how much of that the program has taken, so that it can be given back
}

// eagerCredit is what one rank may make another keep.
func eagerCredit(ranks int) int { return min(max(32<<20/ranks, 4*eagerLimit), 1<<20) }

func (f *messageFrame) address(k kind, to Envelope, source int) {
	f.kind, f.context, f.tag, f.source = k, to.Context, uint32(to.Tag), uint32(source)
}

func (f *messageFrame) envelope(peer int) Envelope { return Envelope{f.context, peer, int(f.tag)} }

func (f *messageFrame) status(size int) request.Status {
	return request.Status{Source: int(f.source), Tag: int(f.tag), Bytes: size}
}

// cost is the credit that a frame uses.
func (h *header) cost() int {
	if h.kind != eagerKind || h.flags&uncredited != 0 && h.length == 0 {
		return 0
	}
	return int(h.length) + messageOverhead
}

// Send starts a message. Source is the sender's rank as the receiver's status is to give it.
func (e *Endpoint) Send(to Envelope, source int, data layout.Data, why wait.Reason) request.Request {
	if e.SendEagerly(to, source, data) {
		return request.Completed(request.Status{})
	}
	e.lock()
	defer e.unlock()
	c, m := e.conn(to.Peer), e.newMessage(to.Peer, why)
	m.stage, m.data = awaitingCTS, data
	rts := messageFrame{size: data.Bytes(), send: m.handle}
	rts.address(rtsKind, to, source)
	emit(c, rts)
	c.push()
	return request.New(m, m.token)
}

// SendEagerly is Send if that is complete at once, and otherwise does nothing.
func (e *Endpoint) SendEagerly(to Envelope, source int, data layout.Data) (sent bool) {
	size := data.Bytes()
	if size > eagerLimit {
		return false
	}
	e.lock()
	defer e.unlock()
	c := e.conn(to.Peer)
	if size+messageOverhead > c.credit {
		return false
	}
	c.credit -= size + messageOverhead
	c.prepare()
	if mem, ok := data.Contiguous(); ok && size >= zeroCopySize && !c.hasOutput() && !c.out.muted && !e.closed {
		// Only what the transport has no room for needs copying. The push meets any error again.
		f, _ := c.addEager(to, source, 0)
		f.length = uint32(size)
		n, _ := c.transport.Write(c.peer, c.out.batch, mem, false)
		ofFrame := min(n, frameSize)
		c.out.batch = append(slices.Delete(c.out.batch, 0, ofFrame), mem[n-ofFrame:]...)
	} else if _, payload := c.addEager(to, source, size); ok {
		move(payload, mem)
	} else {
		data.Pack(payload, 0)
	}
	c.push()
	return true
}

// Notify sends an empty message that needs no credit, and so never waits. The caller bounds their number.
func (e *Endpoint) Notify(to Envelope, source int) {
	e.lock()
	defer e.unlock()
	c := e.conn(to.Peer)
	f, _ := c.addEager(to, source, 0)
	f.flags = uncredited
	c.push()
}

func (c *conn) addEager(to Envelope, source, size int) (f *frame, payload []byte) {
	f, payload = c.addFrame(size)
	f.length = uint32(size)
	as[messageFrame](f).address(eagerKind, to, source)
	return f, payload
}

// Receive starts to receive a message into data.
func (e *Endpoint) Receive(from Envelope, data layout.Data, why wait.Reason) request.Request {
	e.lock()
	defer e.unlock()
	r := e.newMessage(from.Peer, why)
	r.Envelope, r.data = from, data
	if early := e.matcher.unexpected.first(from); early == nil {
		e.matcher.post(r)
	} else {
		e.matcher.forget(early)
		c := e.conns[early.Peer]
		c.deliver(early, r)
		c.push()
	}
	if r.Ready(r.token) && r.size == r.status.Bytes {
		r.recycle()
		return request.Completed(r.status)
	}
	return request.New(r, r.token)
}

// TryReceive is the fast path of a blocking receive from a rank on this node. If the next thing in
// that rank's stream is the message, whole and alone, and it comes soon, it needs no record and no matching.
func (e *Endpoint) TryReceive(from Envelope, data layout.Data) (status request.Status, ok bool) {
	if from.Peer == AnyPeer || !e.matcher.unexpected.empty() || e.hasWork.Load() || !e.config.IsLocal(from.Peer) {
		return status, false
	}
	e.awaitLocalInput()
	e.lock()
	defer e.unlock()
	c := e.conn(from.Peer)
	piece := c.peek()
	if len(piece) < frameSize || c.in.left > 0 || e.closed {
		return status, false
	}
	f, payload := as[messageFrame](frameAt(piece)), piece[frameSize:]
	isWanted := f.kind == eagerKind && from.accepts(f.envelope(c.peer)) && int(f.source) < e.config.Size
	mem, contiguous := data.Contiguous()
	if !isWanted || !contiguous || len(payload) != int(f.length) || len(payload) > len(mem) {
		return status, false
	}
	if m := &e.matcher; !m.receives.empty() && m.oldestReceive(f.envelope(c.peer)) != nil || !m.unexpected.empty() {
		return status, false
	}
	move(mem, payload)
	status = f.status(len(payload))
	c.lent += f.cost()
	c.repay(f.cost())
	if c.discard(); len(c.out.batch) > 0 {
		c.push()
	}
	return status, true
}

// Probe describes the message that a receive would get now.
func (e *Endpoint) Probe(from Envelope) (status request.Status, found bool) {
	e.lock()
	defer e.unlock()
	if early := e.matcher.unexpected.first(from); early != nil {
		return early.status, true
	}
	return status, false
}

// StartProbe returns a request that is complete, with the message's status, once Probe would find one.
func (e *Endpoint) StartProbe(from Envelope, why wait.Reason) request.Request {
	e.lock()
	defer e.unlock()
	if early := e.matcher.unexpected.first(from); early != nil {
		return request.Completed(early.status)
	}
	p := e.newMessage(from.Peer, why)
	p.Envelope = from
	e.matcher.postProbe(p)
	return request.New(p, p.token)
}
