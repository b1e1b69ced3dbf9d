package wire

import (
	"math"
	"slices"
)

// A notice is a message from one runtime to another, for the search for a deadlock. It travels as
// an eager message in a context that no team has. It needs no credit and no receive, because a
// deadlock may have used up the one, and the other would slow the matching of the program's messages.
const (
	noticeContext = math.MaxUint64
	// MaxNotice is the most bytes that a notice can have.
	MaxNotice = eagerLimit
	// maxNotices is well above how many a rank's neighbours in the search can have sent unanswered.
	maxNotices = 64
)

// Notice is one that has arrived.
type Notice struct {
	Peer int
	Data []byte
}

// Notices delivers them, in the order sent.
func (e *Endpoint) Notices() <-chan Notice {
	e.lock()
	defer e.unlock()
	return e.notices()
}

func (e *Endpoint) notices() chan Notice {
	if e.messages.notices == nil {
		e.messages.notices = make(chan Notice, maxNotices)
	}
	return e.messages.notices
}

// SendNotice never waits, and the peer's program need make no call.
func (e *Endpoint) SendNotice(peer int, data []byte) {
	e.lock()
	defer e.unlock()
	c := e.conn(peer)
	_, payload := c.addEager(Envelope{Context: noticeContext}, 0, len(data))
	copy(payload, data)
	c.pushUrgently()
}

func (c *conn) serveNotice() error {
	select {
	case c.e.notices() <- Notice{c.peer, c.in.gathered}:
		return nil
	default:
		return violation("more than %d notices", maxNotices)
	}
}

// ExpectNotices comes before Depart, if a notice may yet go to peer. Depart then makes the
// stream known to the peer, which could otherwise end the job without closing it in good order.
func (e *Endpoint) ExpectNotices(peer int) {
	e.lock()
	defer e.unlock()
	e.conn(peer)
}

// Drain flushes every stream on the network, once no Queue holds an operation. Drained moves that on, and
// reports whether the peers have served all that was sent before, and this rank has nothing more to write.
func (e *Endpoint) Drain() (drained func() bool) {
	var asked map[*conn]uint64
	return func() bool {
		e.lock()
		defer e.unlock()
		if len(e.queues) > 0 {
			return false
		}
		if asked == nil {
			asked = e.askAll()
		}
		return !slices.ContainsFunc(e.opened, func(c *conn) bool { return c.completed.Load() < asked[c] || c.hasOutput() })
	}
}

func (e *Endpoint) askAll() map[*conn]uint64 {
	asked := map[*conn]uint64{}
	for _, c := range e.opened {
		if c.networked {
			c.ask(c.issued + 1)
			asked[c] = c.asked
			c.pushUrgently()
		}
	}
	return asked
}
