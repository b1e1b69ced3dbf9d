package wire

import (
	"fmt"

	"github.com/oriel-rma/oriel/backend/internal/host"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/internal/layout"
)

const (
	inboxSize = 32 << 10
	// A payload of at least this size is worth a call of the transport of its own, to spare a copy.
	zeroCopySize = 2 << 10
	// A peer that makes the batch larger than this has ignored an origin's bounds.
	maxBacklog = 256 << 20
)

// inbound is the reading half of a stream. The handler of a frame runs once the frame's
// first 40 bytes are here, and opens the sink if it wants a payload that it can't use at once.
type inbound struct {
	frame     // that is arriving
	left  int // bytes of its payload
	sink

	// The last read may have left part of a frame, or part of an element.
	carry   [frameSize]byte
	carried int
	broken  bool
	lone    bool // the frame has come alone in a ring's slot
}

// sink is where a payload goes. The zero sink drops it.
type sink struct {
	open bool
	// The next keep bytes go to data, from its packed byte at on, and any more are dropped.
	data     layout.Data
	at, keep int
	guards   memory.Guards // if not nil, the bytes are accumulated under these
	gathered []byte        // if not nil, the bytes are appended here instead

	then    func(*conn) error // if not nil, runs after the payload's last byte
	message *message          // for then
}

func (s *sink) into(data layout.Data, at, keep int) {
	s.open, s.data, s.at, s.keep = true, data, at, keep
}

// gather collects a payload of at most limit bytes for then. Memory is taken as bytes arrive, and not on a peer's word.
func (c *conn) gather(limit int, then func(*conn) error) error {
	if int(c.in.length) > limit {
		return violation("%d bytes of payload where %d are the most", c.in.length, limit)
	}
	c.in.open, c.in.gathered, c.in.then = true, []byte{}, then
	return nil
}

func violation(format string, args ...any) error {
	return fmt.Errorf("it broke the protocol with "+format, args...)
}

// receive reads and serves until there is no more, or its turn is over.
func (c *conn) receive() (moved bool) {
	if c.reader == nil {
		c.findRings()
	}
	for budget := pollBudget; budget > 0 && !c.in.broken; {
		n, more, err := c.read()
		if err != nil {
			c.lose(err)
			return true
		}
		if moved, budget = moved || n > 0, budget-n; !more {
			break
		}
	}
	return moved
}

// read serves the next bytes of the stream with as few copies as it can, and reports whether more may be waiting.
func (c *conn) read() (n int, more bool, err error) {
	in := &c.in
	if n = c.readInPlace(); n > 0 {
		return n, true, nil
	}
	if mem, ok := in.data.Contiguous(); ok && in.keep >= zeroCopySize && in.guards == nil {
		want := min(in.keep, pollBudget)
		if n, err = c.transport.Read(c.peer, mem[in.at:][:want]); n == 0 {
			return 0, false, err
		}
		return n, n == want, c.advance(n)
	}
	inbox := c.e.inbox[:]
	copy(inbox, in.carry[:in.carried])
	if n, err = c.transport.Read(c.peer, inbox[in.carried:]); n == 0 {
		return 0, false, err
	}
	end := in.carried + n
	return n, end == len(inbox), c.parse(inbox[:end])
}

// parse serves the frames in p, and carries over the few bytes that it can't use yet.
func (c *conn) parse(p []byte) error {
	in := &c.in
	if len(p) >= in.left+prefetchFrom*frameSize {
		c.prefetch(p)
	}
	for in.left > 0 || len(p) >= frameSize {
		if in.left == 0 {
			in.frame, p = *frameAt(p), p[frameSize:]
			payload := p[:min(len(p), int(in.length))]
			if err := c.serve(&in.frame, payload); err != nil {
				return err
			}
			if !in.open && len(payload) == int(in.length) {
				c.acknowledge()
				p = p[len(payload):]
				continue
			}
			in.left = int(in.length)
		}
		n, err := c.consume(p[:min(len(p), in.left)])
		if err != nil {
			return err
		}
		if n == 0 && in.left > 0 {
			break
		}
		if err := c.advance(n); err != nil {
			return err
		}
		p = p[n:]
	}
	if in.carried = len(p); len(p) > 0 {
		copy(in.carry[:], p)
	}
	return nil
}

// consume gives payload to the sink, and returns how much of it was taken.
func (c *conn) consume(p []byte) (int, error) {
	switch in := &c.in; {
	case len(p) == 0:
	case in.gathered != nil:
		in.gathered = append(in.gathered, p...)
	case in.guards != nil:
		whole := len(p) &^ (in.data.Type.Kind().Size() - 1)
		return whole, c.accumulate(p[:whole], whole)
	case in.keep > 0:
		in.data.Unpack(p[:min(len(p), in.keep)], in.at)
	}
	return len(p), nil
}

// advance counts n bytes of payload, and ends the frame if they were its last.
func (c *conn) advance(n int) (err error) {
	in := &c.in
	if in.left -= n; in.left > 0 {
		in.at, in.keep = in.at+n, max(in.keep-n, 0)
		return nil
	}
	if in.then != nil {
		err = in.then(c)
	}
	c.acknowledge()
	in.sink = sink{}
	return err
}

// acknowledge follows the last byte of every frame.
func (c *conn) acknowledge() {
	if c.in.flags&wantsAck != 0 {
		c.reply(nil)
	}
}

// serve calls the handler of f, with as much of the payload as has arrived. An error is the peer's, and ends the stream.
func (c *conn) serve(f *frame, payload []byte) error {
	if len(c.out.batch) > maxBacklog {
		return violation("operations whose replies it does not read")
	}
	if f.length != 0 && !f.kind.hasPayload() {
		return violation("%d bytes of payload in a frame of kind %d", f.length, f.kind)
	}
	switch f.kind {
	case putKind:
		return c.servePut(as[accessFrame](f), payload)
	case getKind:
		return c.serveGet(as[accessFrame](f))
	case accumulateKind:
		return c.serveAccumulate(as[accessFrame](f))
	case atomicKind:
		return c.serveAtomic(as[atomicFrame](f))
	case defineKind:
		return c.gather(layout.MaxDescription, (*conn).serveDefine)
	case flushKind:
	case replyKind:
		return c.serveReply(&f.header, payload)
	case faultKind:
		return c.serveFault(as[faultFrame](f))
	case eagerKind:
		return c.serveEager(as[messageFrame](f))
	case rtsKind:
		return c.serveRTS(as[messageFrame](f))
	case ctsKind:
		return c.serveCTS(as[ctsFrame](f))
	case dataKind:
		return c.serveData(as[dataFrame](f))
	case creditKind:
		c.credit += as[creditFrame](f).credit
	case queryKind:
		return c.serveQuery(as[callFrame](f))
	case lockKind, probeKind, answerKind, withdrawKind, unlockKind, contendKind, recallKind, releaseKind:
		return c.serveHold(as[holdFrame](f))
	case promptKind, reportKind, orderKind:
		return c.serveGroup(as[groupFrame](f))
	case watchKind:
		c.serveWatch()
	case finalizeKind:
		c.finalized = true
	case farewellKind:
		c.farewell = true
	case abortKind:
		return c.gather(host.MaxCause, (*conn).serveAbort)
	default:
		return violation("a frame of unknown kind %d", f.kind)
	}
	return nil
}
