package wire

import (
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/cpu"
)

// The wildcards of a receive.
const (
	AnyPeer = -1
	AnyTag  = -2
)

// Envelope is what a message is matched by.
type Envelope struct {
	Context uint64
	Peer    int // in the job
	Tag     int
}

func (e Envelope) wild() bool { return e.Peer == AnyPeer || e.Tag == AnyTag }

func (e Envelope) accepts(m Envelope) bool {
	return e.Context == m.Context && (e.Peer == AnyPeer || e.Peer == m.Peer) && (e.Tag == AnyTag || e.Tag == m.Tag)
}

// matcher pairs messages with receives in MPI's order: a message takes the oldest
// receive that accepts it, and a receive the oldest message. Both are hashed by
// envelope, so only a receive with a wildcard has to search.
type matcher struct {
	receives, messages table
	arrivals           list
	wildReceives       int
	posts              uint64
	kept               atomic.Uint32 // messages.size, for those without the lock
}

func (m *matcher) post(r *operation) {
	m.posts++
	r.stage, r.order = posted, m.posts
	m.receives.add(r)
	if r.wild() {
		m.wildReceives++
	}
}

func (m *matcher) unpost(r *operation) {
	m.receives.remove(r)
	if r.stage = moving; r.wild() {
		m.wildReceives--
	}
}

// takeReceive removes and returns the receive for a message, or returns nil.
func (m *matcher) takeReceive(e Envelope) *operation {
	oldest := m.receives.first(e)
	if m.wildReceives > 0 {
		for _, pattern := range [...]Envelope{{e.Context, AnyPeer, e.Tag}, {e.Context, e.Peer, AnyTag}, {e.Context, AnyPeer, AnyTag}} {
			if r := m.receives.first(pattern); r != nil && (oldest == nil || r.order < oldest.order) {
				oldest = r
			}
		}
	}
	if oldest != nil {
		m.unpost(oldest)
	}
	return oldest
}

func (m *matcher) keep(message *operation) {
	message.stage = unexpected
	m.messages.add(message)
	m.arrivals.append(message, byArrival)
	cpu.StoreRelease(&m.kept, uint32(m.messages.size))
}

func (m *matcher) findMessage(e Envelope) *operation {
	if !e.wild() {
		return m.messages.first(e)
	}
	message := m.arrivals.head
	for message != nil && !e.accepts(message.Envelope) {
		message = message.links[byArrival].next
	}
	return message
}

func (m *matcher) forget(message *operation) {
	m.messages.remove(message)
	m.arrivals.remove(message, byArrival)
	cpu.StoreRelease(&m.kept, uint32(m.messages.size))
}

// An operation can be in two lists at once.
const byEnvelope, byArrival = 0, 1

type link struct{ prev, next *operation }

type list struct{ head, tail *operation }

func (l *list) append(o *operation, by int) {
	o.links[by] = link{prev: l.tail}
	if l.tail != nil {
		l.tail.links[by].next = o
	} else {
		l.head = o
	}
	l.tail = o
}

func (l *list) remove(o *operation, by int) {
	prev, next := o.links[by].prev, o.links[by].next
	if prev != nil {
		prev.links[by].next = next
	} else {
		l.head = next
	}
	if next != nil {
		next.links[by].prev = prev
	} else {
		l.tail = prev
	}
}

// table keeps operations with equal envelopes in the order added. Unlike a map of
// queues, it allocates only when it grows.
type table struct {
	buckets []list // a power of two of them
	size    int
}

func (t *table) bucket(e Envelope) *list {
	const odd = 0x9e3779b97f4a7c15
	hash := ((e.Context*odd+uint64(e.Peer))*odd + uint64(e.Tag)) * odd
	return &t.buckets[hash>>32&uint64(len(t.buckets)-1)]
}

func (t *table) add(o *operation) {
	if t.size++; t.size > len(t.buckets) {
		old := t.buckets
		t.buckets = make([]list, max(16, 4*len(old)))
		for _, bucket := range old {
			for o := bucket.head; o != nil; {
				next := o.links[byEnvelope].next
				t.bucket(o.Envelope).append(o, byEnvelope)
				o = next
			}
		}
	}
	t.bucket(o.Envelope).append(o, byEnvelope)
}

func (t *table) remove(o *operation) {
	t.size--
	t.bucket(o.Envelope).remove(o, byEnvelope)
}

func (t *table) first(e Envelope) *operation {
	if t.size == 0 {
		return nil
	}
	o := t.bucket(e).head
	for o != nil && o.Envelope != e {
		o = o.links[byEnvelope].next
	}
	return o
}
