package check

import (
	"sync"

	"github.com/oriel-rma/oriel/internal/request"
)

// envelope is what the messages have in common that are received in the order sent.
type envelope struct {
	context     uint64
	source, tag int
}

// messageClocks is the clocks of the messages that have been sent to this rank, and not yet received.
type messageClocks struct {
	sending sync.Mutex // keeps clocks in the order of their messages

	mu       sync.Mutex
	arrived  map[envelope][]clock
	expected map[uint64]int // the receives that have begun and not ended, by context
}

func (m *messageClocks) arrive(e envelope, c clock) {
	m.mu.Lock()
	defer m.mu.Unlock()
	insert(&m.arrived, e, append(m.arrived[e], c))
}

// find returns a clock that covers that of a message. Each receive that has yet to end may have matched an earlier one.
func (m *messageClocks) find(e envelope) clock {
	if queue := m.arrived[e]; len(queue) > 0 {
		return queue[min(m.expected[e.context], len(queue)-1)]
	}
	return nil
}

// Lane is one kind of a team's messages.
type Lane struct {
	Team    Team
	Context uint64
	// Background says that it carries the team's nonblocking collective calls, if there are any.
	Background bool
}

// relay is the clock of a team's nonblocking collective calls. Their messages come and go at times
// that the program doesn't choose, so those pass clocks on without touching the rank's own.
type relay struct {
	mu    sync.Mutex
	clock clock
}

func (r *relay) join(c clock) clock {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clock = r.clock.join(c)
	return r.clock
}

func (c *Checker) relayOf(l Lane) *relay {
	if l.Background {
		if state := c.ibarriersOf(l.Team, false); state != nil {
			return &state.relay
		}
	}
	return nil
}

// NonblockingEnded says that the request of a nonblocking collective call on t has been completed.
func (c *Checker) NonblockingEnded(t Team) {
	if state := c.ibarriersOf(t, false); state != nil {
		c.acquire(state.relay.join(nil))
	}
}

// Send calls send, which starts a message to a member of the lane's team.
func (c *Checker) Send(l Lane, dest, tag int, send func() request.Request) request.Request {
	q := query{message: &envelope{l.Context, l.Team.Rank(), tag}}
	relay := c.relayOf(l)
	c.messages.sending.Lock()
	defer c.messages.sending.Unlock()
	if relay != nil {
		q.clock = relay.join(nil)
	} else {
		now := c.timeline.release()
		q.clock = now.clock()
		defer c.timeline.extend(now.Tick) // the message's buffer may lie in a window, and is read before the message arrives
	}
	c.post(l.Team.Member(dest), &q)
	return send()
}

// Expect comes before a receive. The function that it returns ends the receive, with its message or with nil.
func (c *Checker) Expect(l Lane) (ended func(*request.Status)) {
	m, relay := &c.messages, c.relayOf(l)
	m.mu.Lock()
	defer m.mu.Unlock()
	insert(&m.expected, l.Context, m.expected[l.Context]+1)
	return func(message *request.Status) {
		c.received(relay, m.end(l.Context, message))
	}
}

func (c *Checker) received(r *relay, sent clock) {
	if r != nil {
		r.join(sent)
	} else if sent != nil {
		c.acquire(sent)
	}
}

func (m *messageClocks) end(context uint64, message *request.Status) (sent clock) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.expected[context]--; m.expected[context] == 0 {
		delete(m.expected, context)
	}
	if message == nil {
		return nil
	}
	e := envelope{context, message.Source, message.Tag}
	if sent = m.find(e); len(m.arrived[e]) > 1 {
		m.arrived[e] = m.arrived[e][1:]
	} else {
		delete(m.arrived, e)
	}
	return sent
}

// Probed says that a probe has found a message.
func (c *Checker) Probed(l Lane, message request.Status) {
	c.messages.mu.Lock()
	sent := c.messages.find(envelope{l.Context, message.Source, message.Tag})
	c.messages.mu.Unlock()
	c.received(c.relayOf(l), sent)
}
