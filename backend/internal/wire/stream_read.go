package wire

import (
	"fmt"

	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/internal/layout"
)

const (
	inboxSize = 32 << 10
	// A payload with this much still to come is read straight into its place.
	directRead = 2 << 10
)

// inbound is the frame that is arriving.
type inbound struct {
	header
	left int // of its payload

	// The next keep bytes go to data, at skip; with guards they are accumulated. The rest is dropped.
	data      layout.Data
	at, keep  int
	guards    memory.Guards
	gathering bool // they go to gathered instead
	gathered  []byte
	operation *operation

	// What was left over of the last read: part of a header, or of an element.
	carry   [headerSize]byte
	carried int
}

func (in *inbound) into(data layout.Data, at, keep int) { in.data, in.at, in.keep = data, at, keep }

func violation(format string, args ...any) error {
	return fmt.Errorf("it broke the protocol with "+format, args...)
}

// receive reads and serves until there is no more, or its turn is over.
func (c *conn) receive() (moved bool) {
	budget := pollBudget
	if c.reader == nil && !c.networked && c.e.rings != nil {
		c.reader = c.e.rings.Reader(c.peer)
	}
	if c.reader != nil && !c.broken {
		if moved, budget = c.borrow(); moved && c.in.carried == 0 {
			return true
		}
	}
	for budget > 0 && !c.broken {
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

// borrow parses bytes where they lie, until a header or an element is split between two pieces.
func (c *conn) borrow() (moved bool, budget int) {
	budget = pollBudget
	for p := c.reader.Peek(); len(p) > 0 && c.in.carried == 0 && budget > 0; p = c.reader.Peek() {
		rest, err := c.parse(p)
		if err != nil {
			c.lose(err)
			return true, 0
		}
		if moved, budget = true, budget-len(p); len(rest) > 0 {
			c.in.carried = copy(c.in.carry[:], rest)
		}
		c.reader.Finish()
	}
	return moved, budget
}

func (c *conn) read() (n int, more bool, err error) {
	in := &c.in
	if in.keep >= directRead && in.guards == nil {
		if mem, ok := in.data.Contiguous(); ok {
			want := min(in.keep, pollBudget)
			if n, err = c.transport.Read(c.peer, mem[in.at:in.at+want]); n == 0 {
				return 0, false, err
			}
			return n, n == want, c.advance(n)
		}
	}
	if c.e.inbox == nil {
		c.e.inbox = make([]byte, inboxSize)
	}
	inbox := c.e.inbox
	if in.carried > 0 {
		copy(inbox, in.carry[:in.carried])
	}
	if n, err = c.transport.Read(c.peer, inbox[in.carried:]); n == 0 {
		return 0, false, err
	}
	end := in.carried + n
	rest, err := c.parse(inbox[:end])
	in.carried = copy(in.carry[:], rest)
	return n, end == len(inbox), err
}

// parse serves the frames in p, and returns the few bytes that it can't use yet.
func (c *conn) parse(p []byte) (rest []byte, err error) {
	for in := &c.in; err == nil; {
		if in.left > 0 {
			var n int
			if n, err = c.consume(p[:min(len(p), in.left)]); n == 0 || err != nil {
				break
			}
			p, err = p[n:], c.advance(n)
			continue
		}
		if len(p) < headerSize {
			break
		}
		if end := headerSize + int(headerAt(p).length); end <= len(p) && c.serveQuickly(headerAt(p), p[headerSize:end]) {
			p = p[end:]
			continue
		}
		*in.bytes(), p = [headerSize]byte(p), p[headerSize:]
		in.left = int(in.length)
		if err = c.begin(&in.header); err == nil && in.left == 0 {
			err = c.end(&in.header)
		}
	}
	return p, err
}

// consume puts payload where it belongs, and returns how much of it was taken.
func (c *conn) consume(p []byte) (int, error) {
	in := &c.in
	switch {
	case in.gathering:
		in.gathered = append(in.gathered, p...)
	case in.guards != nil:
		p = p[:len(p)&^(in.data.Type.Kind().Size()-1)]
		return len(p), c.accumulate(p, len(p))
	case in.keep > 0 && len(p) > 0:
		in.data.Unpack(p[:min(len(p), in.keep)], in.at)
	}
	return len(p), nil
}

func (c *conn) advance(n int) error {
	in := &c.in
	in.at, in.keep = in.at+n, max(in.keep-n, 0)
	if in.left -= n; in.left > 0 {
		return nil
	}
	return c.end(&in.header)
}

// begin acts on a header, or says where its payload goes. Nothing in it is trusted.
func (c *conn) begin(h *header) error {
	if len(c.batch) > maxBacklog {
		return violation("requests whose answers it does not read")
	}
	switch h.kind {
	case putFrame, getFrame, accumulateFrame:
		return c.beginAccess(h)
	case atomicFrame:
		return c.serveAtomic(h)
	case replyFrame:
		return c.beginReply(h)
	case eagerFrame:
		return c.beginEager(h)
	case dataFrame:
		return c.beginData(h)
	case defineFrame:
		return c.gather(h, layout.MaxDescription)
	case abortFrame:
		return c.gather(h, maxCause)
	}
	if h.length != 0 {
		return violation("%d bytes of payload in a frame of kind %d", h.length, h.kind)
	}
	return nil
}

func (c *conn) gather(h *header, limit int) error {
	if int(h.length) > limit {
		return violation("%d bytes of payload where %d are the most", h.length, limit)
	}
	c.in.gathering = true
	return nil
}

// end acts on a frame that has arrived whole.
func (c *conn) end(h *header) (err error) {
	switch h.kind {
	case putFrame, getFrame, accumulateFrame, atomicFrame, syncFrame:
	case replyFrame:
		c.endReply(h)
	case eagerFrame:
		c.endEager()
	case dataFrame:
		c.endData(h)
	case offerFrame:
		err = c.serveOffer(h)
	case acceptFrame:
		err = c.serveAccept(h)
	case creditFrame:
		c.credit += h.count
	case defineFrame:
		err = c.serveDefine(h)
	case faultFrame:
		c.faults.note(h, 0)
	case lockFrame, unlockFrame, queryFrame:
		err = c.serveCall(h)
	case contendFrame, recallFrame, vacateFrame:
		err = c.serveLease(h)
	case watchFrame, finalizeFrame, farewellFrame, abortFrame:
		err = c.serveEnd(h)
	default:
		err = violation("a frame of unknown kind %d", h.kind)
	}
	in := &c.in
	if h.flags&wantsAck != 0 {
		c.frame(&header{kind: replyFrame, id: h.id})
	}
	in.data, in.keep, in.guards, in.operation = layout.Data{}, 0, nil, nil
	if in.gathering {
		in.gathering, in.gathered = false, nil
	}
	return err
}
