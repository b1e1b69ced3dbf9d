//go:build ofi && cgo && linux

package fabric

import (
	"errors"
	"slices"
)

// A third of the contexts each is for receives, sends and pieces of transfers.
const contextsOfAKind = contextCount / 3

// opContext is the state of an operation, from before it is posted until it completes. Its
// index names the op_context that libfabric is given, which has to lie in C memory.
type opContext struct {
	index        int
	verb         verb
	bytes        []byte
	registration *registration // that bytes lies in
	link         *link         // nil in a receive or a spare context
	remote       Remote
	piece        uint64
}

type stack []*opContext

func (s *stack) push(top *opContext) { *s = append(*s, top) }

func (s *stack) pop() (top *opContext) {
	top, *s = (*s)[len(*s)-1], (*s)[:len(*s)-1]
	return top
}

func (c *Transport) makeContexts() error {
	buffers := make([]byte, 2*contextsOfAKind*maxPacket+1)
	c.sink, c.packets.users = buffers[len(buffers)-1:], 1
	for i := range c.contexts {
		s := &c.contexts[i]
		switch s.index = i; i / contextsOfAKind {
		case 0:
			s.verb, s.bytes, s.registration = receive, buffers[i*maxPacket:][:c.packetSize], &c.packets
			c.spareReceives.push(s)
		case 1:
			s.verb, s.bytes, s.registration = send, buffers[i*maxPacket:][:c.packetSize], &c.packets
			c.spareSends.push(s)
		default:
			c.sparePieces.push(s)
		}
	}
	return c.hold(&c.packets.memory, buffers, forPackets|forTransfers)
}

// progress drives the provider once, and reports whether anything completed.
func (c *Transport) progress() bool {
	n, err := c.poll()
	for i := range n {
		switch index, length, err := c.event(i); {
		case index < 0: // If it concerns a peer, that peer's silence will tell.
		case index < contextsOfAKind:
			s := &c.contexts[index]
			if err == nil { // A stranger's packet may be too long; a peer's can be cut short only by its end.
				c.accept(s.bytes[:length])
			}
			c.spareReceives.push(s)
		case c.contexts[index].link != nil:
			c.finish(&c.contexts[index], err)
		}
	}
	if err = errors.Join(err, c.postReceives()); err != nil {
		for _, l := range c.open {
			l.fail(err)
		}
	}
	c.busy = slices.DeleteFunc(c.busy, func(l *link) bool {
		l.advance()
		l.busy = l.hasWork()
		return !l.busy
	})
	return n > 0
}

func (c *Transport) postReceives() error {
	for len(c.spareReceives) > 0 {
		s := c.spareReceives.pop()
		if err := c.post(s, 0); err != nil {
			if c.spareReceives.push(s); errors.Is(err, errAgain) {
				break
			}
			return err
		}
	}
	return nil
}

// finish takes back a send or a piece.
func (c *Transport) finish(s *opContext, err error) {
	l := s.link
	if s.link = nil; err != nil {
		l.fail(err)
	}
	c.inFlight--
	if s.verb == send {
		l.sending--
		c.spareSends.push(s)
		return
	}
	if err == nil {
		l.endPiece(s.piece)
	}
	c.giveBack(s.registration)
	s.bytes, s.registration = nil, nil
	c.sparePieces.push(s)
}
