package wire

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

type messageStage uint8

const (
	unused       messageStage = iota
	posted                    // a receive that no message has matched
	probing                   // a probe that no message has matched
	unexpected                // a message that no receive has matched
	awaitingCTS               // a send that waits for its receive
	awaitingData              // a receive or a call that waits for data frames
	moving                    // no frame may name it: it is complete, or the stream has it
)

// handle names a message to a peer. It is an index in messagePool.all.
type handle uint64

// message is this rank's record of a message in flight: a send, a receive, one that came before
// its receive, or the reply to a call or a Fetch. Records are reused, and a token tells one use from the next.
type message struct {
	e        *Endpoint
	handle   handle
	token    uint64
	finished atomic.Uint64  // the last token whose use is over
	watcher  *atomic.Uint64 // if not nil, it counts the completion too
	stage    messageStage
	why      wait.Reason

	Envelope
	status  request.Status
	size    int // as sent, which may be more than a receive holds
	order   uint64
	entries [patterns]entry

	data     layout.Data // the program's buffer
	at, left int         // of the data frames

	// An unexpected message is in buffer if it is eager, and otherwise in its sender's record.
	eager  bool
	buffer []byte
	cost   int // in credit
	send   handle
}

type messagePool struct {
	all, spare []*message
	notices    chan Notice // nil until it is needed
	notes      noteState
}

// keptBuffers is how many spare records keep a large buffer.
const keptBuffers = 64

func (e *Endpoint) newMessage(peer int, why wait.Reason) (m *message) {
	pool := &e.messages
	if n := len(pool.spare); n > 0 {
		m, pool.spare = pool.spare[n-1], pool.spare[:n-1]
	} else {
		m = &message{e: e, handle: handle(len(pool.all))}
		pool.all = append(pool.all, m)
	}
	m.token++
	m.stage, m.why, m.Peer, m.status, m.size = moving, why, peer, request.Status{}, 0
	return m
}

func (m *message) recycle() {
	pool := &m.e.messages
	m.stage, m.data = unused, layout.Data{}
	if len(pool.spare) >= keptBuffers && cap(m.buffer) > 256 {
		m.buffer = nil
	}
	pool.spare = append(pool.spare, m)
}

// findMessage is the record that c's peer names, if it is in that stage and concerns that peer, or else nil.
func (c *conn) findMessage(h handle, stage messageStage) *message {
	if all := c.e.messages.all; h < handle(len(all)) && all[h].stage == stage && all[h].Peer == c.peer {
		return all[h]
	}
	return nil
}

// reserve makes m's own buffer size bytes long, and returns it.
func (m *message) reserve(size int) layout.Data {
	m.buffer = slices.Grow(m.buffer[:0], size)[:size]
	return layout.BytesData(m.buffer)
}

func (m *message) awaitData(into layout.Data, n int) {
	m.stage, m.data, m.at, m.left = awaitingData, into, 0, n
}

func (m *message) complete() {
	m.stage = moving
	m.finished.Store(m.token)
	if m.watcher != nil {
		m.watcher.Add(1)
		m.watcher = nil
	}
}

// Ready implements request.Source.
func (m *message) Ready(token uint64) bool { return m.finished.Load() >= token }

// Waiter implements request.Source.
func (m *message) Waiter() *wait.Waiter { return m.e.waiter }

// Await implements request.Source.
func (m *message) Await(token uint64) error { return m.AwaitContext(context.Background(), token) }

// AwaitContext implements request.Interruptible.
func (m *message) AwaitContext(ctx context.Context, token uint64) error {
	done := func() bool { return m.Ready(token) }
	if done() || m.e.waiter.Spin(done) {
		m.e.waiter.Annotator.Sync()
		return nil
	}
	m.e.lock()
	why := m.why
	m.e.unlock()
	return m.e.waiter.UntilContext(ctx, why.On(&m.finished), func() int { return m.blocker(why) }, done)
}

// Abandoned implements request.TwoSided.
func (m *message) Abandoned(uint64) error {
	m.e.lock()
	why := m.why
	m.e.unlock()
	return m.e.waiter.Abandoned(why, func() int { return m.blocker(why) })
}

// Watch implements request.Watchable.
func (m *message) Watch(token uint64, count *atomic.Uint64) (peer int) {
	m.e.lock()
	why := m.why
	if !m.Ready(token) {
		m.watcher = count
	}
	m.e.unlock()
	return m.blocker(why)
}

// blocker is the peer that m waits for. Once a message is matched it needs nothing more of the peer's program.
func (m *message) blocker(why wait.Reason) int {
	m.e.lock()
	defer m.e.unlock()
	if why.Mode&wait.NeedsProgram != 0 && m.stage != posted && m.stage != probing && m.stage != awaitingCTS {
		return wait.Nobody
	}
	return m.Peer
}

// Withdraw implements request.Withdrawable.
func (m *message) Withdraw(token uint64) bool {
	m.e.lock()
	defer m.e.unlock()
	if m.token != token || m.stage != posted {
		return false
	}
	m.e.matcher.unpost(m)
	m.complete()
	m.recycle()
	m.e.waiter.Door.WakeWaiters() // Done may have left a goroutine waiting
	return true
}

// Finish implements request.Source. It cancels a receive or a probe that nothing has matched.
func (m *message) Finish(token uint64) (request.Status, error) {
	m.e.lock()
	defer m.e.unlock()
	if m.token != token || m.stage == unused {
		return request.Status{}, nil
	}
	if m.stage == posted || m.stage == probing {
		m.e.matcher.unpost(m)
		m.complete()
	}
	if m.Ready(token) { // or else frames may still name it
		m.recycle()
	}
	if m.size > m.status.Bytes {
		return m.status, errs.New(errs.Truncate, "the message from rank %d has %d bytes, but the buffer holds only %d",
			m.status.Source, m.size, m.status.Bytes)
	}
	return m.status, nil
}
