//go:build ofi && cgo && linux

package fabric

import (
	"crypto/cipher"
	"errors"
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/fifo"
)

// perPeer is how many packets, and how many pieces of transfers, may be on their
// way to one peer. It keeps a slow peer from taking every context.
const perPeer = 16

var errClosed = errors.New("it has closed its endpoint")

// link is all that goes on with one peer. The transport's lock guards it, atomics aside.
//
// Invariant: until a packet has proved that the peer knows the secret, it is sent
// only empty packets, and none of its packets changes anything.
type link struct {
	c              *Transport
	peer           int
	ourKey, itsKey cipher.Block
	open, proven   bool
	silence        int // beats since it was last heard from
	failure        atomic.Pointer[error]

	inbox
	announced  uint64 // what the peer knows of consumed
	end        uint64 // of its stream, if leaving
	leaving    bool
	quiet      bool // Ready need not tell of the failure
	readable   bool // it is in Transport.readable
	owed       flags
	owesPacket bool

	sent, credited uint64 // bytes written, and of those known to be read
	sending        int    // contexts
	wantsRoom      bool   // the last Write was short
	delivered      bool   // the peer has replied to our goodbye

	unposted fifo.Queue[*opContext] // what the provider had no room for
	busy     bool                   // it is in Transport.busy
	transfers
}

func (c *Transport) link(peer int) *link {
	if c.links[peer] == nil {
		secret, rank := c.config.Secret, c.config.Rank
		c.links[peer] = &link{c: c, peer: peer, ourKey: deriveKey(secret, rank, peer, c.addresses), itsKey: deriveKey(secret, peer, rank, c.addresses)}
	}
	return c.links[peer]
}

// use starts to watch the link, and asks for the peer's proof if that has not come.
func (l *link) use() {
	if l.open {
		return
	}
	l.open, l.c.open = true, append(l.c.open, l)
	l.c.talking.Store(true)
	if l.c.stopping {
		l.owe(goodbye)
	} else if !l.proven {
		l.owe(wantsReply)
	}
}

func (l *link) err() error {
	if err := l.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// fail ends all that waits for the peer. Posted contexts stay the provider's until it gives them back.
func (l *link) fail(cause error) {
	if l.err() != nil {
		return
	}
	err := errs.New(errs.ProcFailed, "the link to rank %d on libfabric's %s has ended: %v", l.peer, l.c.provider, cause)
	l.failure.Store(&err)
	for l.waiting.Len() > 0 {
		l.dequeue()
	}
	l.c.completed = true
	l.noteReadable()
}

func (l *link) hasNews() bool { return l.unread() > 0 || l.err() != nil && !l.quiet }

func (l *link) noteReadable() {
	if !l.readable && l.hasNews() {
		l.readable, l.c.readable = true, append(l.c.readable, l)
	}
}

// accept takes a packet from the network, which anyone may have sent.
func (c *Transport) accept(packet []byte) {
	if len(packet) < payloadAt {
		return
	}
	peer := int(order.Uint32(packet))
	if peer >= len(c.links) || peer == c.config.Rank {
		return
	}
	l := c.link(peer)
	if h, proven := unseal(packet, l.itsKey); proven {
		l.accept(h, packet[payloadAt:])
	}
}

func (l *link) accept(h header, payload []byte) {
	if l.silence = 0; !l.proven {
		l.proven = true
		l.use()
		l.advance()
	}
	if more := uint64(h.consumed - uint32(l.credited)); more <= l.sent-l.credited { // or else it was overtaken
		l.credited += more
	}
	if err := l.put(h.offset, payload); err != nil {
		l.fail(err)
	}
	l.noteReadable()
	l.delivered = l.delivered || h.flags&gotAll != 0
	if h.flags&goodbye != 0 {
		l.leaving, l.end = true, h.offset
	}
	switch {
	case l.err() != nil:
	case l.leaving && l.arrived == l.end:
		l.quiet = l.sent == 0 && l.arrived == 0 // there was only RMA, so no stream has ended
		l.fail(errClosed)
		l.owe(gotAll)
	case h.flags&wantsReply != 0 && !l.saidGoodbye():
		l.owe(0)
	}
}

// saidGoodbye is true for good once it is, since every later packet repeats the goodbye.
func (l *link) saidGoodbye() bool { return l.owed&goodbye != 0 }

// owe sends a packet with those flags and our latest credit, now or when it can.
func (l *link) owe(f flags) {
	l.owed, l.owesPacket = l.owed|f, true
	l.advance()
}

func (l *link) hasContext() bool { return l.sending < perPeer && len(l.c.spareSends) > 0 }

// room is how many bytes the next packet can take.
func (l *link) room() int {
	if !l.proven || !l.hasContext() {
		return 0
	}
	return min(l.c.packetSize-payloadAt, window-int(l.sent-l.credited))
}

// sendPacket needs a context, and room for head and body.
func (l *link) sendPacket(head, body []byte) {
	s := l.c.spareSends.pop()
	s.link, s.bytes = l, append(append(s.bytes[:payloadAt], head...), body...)
	length := len(head) + len(body)
	header{l.sent, uint32(l.consumed), uint16(length), l.owed}.seal(s.bytes, l.c.config.Rank, l.ourKey)
	l.sent, l.announced, l.owed, l.owesPacket = l.sent+uint64(length), l.consumed, l.owed&goodbye, false
	l.sending++
	l.submit(s)
}

func (l *link) submit(s *opContext) {
	l.c.inFlight++
	if l.unposted.Len() > 0 || !l.post(s) {
		*l.unposted.Push() = s
		l.noteBusy()
	}
}

// post reports false if s has to be posted again.
func (l *link) post(s *opContext) bool {
	err := l.c.post(s, l.c.destinations[l.peer])
	// A peer that is leaving waits for our gotAll, though the link has ended.
	if errors.Is(err, errAgain) && (l.err() == nil || s.verb == send && l.leaving && l.silence <= beats) {
		return false
	}
	if err != nil {
		l.c.finish(s, err)
	}
	return true
}

// advance starts what it can of the work that waits.
func (l *link) advance() {
	for l.unposted.Len() > 0 && l.post(*l.unposted.Front()) {
		l.unposted.Pop()
	}
	if l.owesPacket && l.hasContext() {
		l.sendPacket(nil, nil)
	}
	l.startPieces()
	l.noteBusy()
}

func (l *link) hasWork() bool { return l.owesPacket || l.unposted.Len()+l.waiting.Len() > 0 }

func (l *link) noteBusy() {
	if !l.busy && l.hasWork() {
		l.busy, l.c.busy = true, append(l.c.busy, l)
	}
}
