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

// Envelope is what a message is matched by. That of a receive may have wildcards.
type Envelope struct {
	Context uint64
	Peer    int // in the job
	Tag     int
}

// patterns is how many envelopes of receives accept one message.
const patterns = 4

func (e Envelope) patterns() [patterns]Envelope {
	return [...]Envelope{e, {e.Context, AnyPeer, e.Tag}, {e.Context, e.Peer, AnyTag}, {e.Context, AnyPeer, AnyTag}}
}

func (e Envelope) accepts(m Envelope) bool {
	return e.Context == m.Context && (e.Peer == AnyPeer || e.Peer == m.Peer) && (e.Tag == AnyTag || e.Tag == m.Tag)
}

// matcher pairs messages with receives in MPI's order: a message takes the oldest receive that
// accepts it, and a receive the oldest message. A receive is filed under its envelope, and
// an unexpected message under each of its four patterns, so neither side has to search.
type matcher struct {
	receives, unexpected table
	posts                uint64
}

func (m *matcher) post(r *message) {
	m.posts++
	r.stage, r.order = posted, m.posts
	m.receives.add(&r.entries[0], r.Envelope, r)
}

func (m *matcher) unpost(r *message) {
	m.receives.remove(&r.entries[0])
	r.stage = moving
}

// takeReceive removes and returns the receive for a message, or returns nil.
func (m *matcher) takeReceive(e Envelope) (oldest *message) {
	for _, pattern := range e.patterns() {
		if r := m.receives.first(pattern); r != nil && (oldest == nil || r.order < oldest.order) {
			oldest = r
		}
	}
	if oldest != nil {
		m.unpost(oldest)
	}
	return oldest
}

func (m *matcher) keep(early *message) {
	for i, pattern := range early.patterns() {
		m.unexpected.add(&early.entries[i], pattern, early)
	}
}

func (m *matcher) forget(early *message) {
	for i := range early.entries {
		m.unexpected.remove(&early.entries[i])
	}
}

// table keeps the messages under each envelope in the order added. Unlike a map of
// queues, it allocates only when it grows.
type table struct {
	buckets []entry       // a power of two of them; each is the head of a circular list
	size    atomic.Uint32 // may be read without the lock
}

// entry is a message's place in a table.
type entry struct {
	key        Envelope
	message    *message
	prev, next *entry
}

func (t *table) bucket(e Envelope) *entry {
	const odd = 0x9e3779b97f4a7c15
	hash := ((e.Context*odd+uint64(e.Peer))*odd + uint64(e.Tag)) * odd
	return &t.buckets[hash>>32&uint64(len(t.buckets)-1)]
}

func (t *table) add(added *entry, key Envelope, m *message) {
	if int(t.size.Load()) == len(t.buckets) {
		t.grow()
	}
	added.key, added.message = key, m
	t.link(added)
	cpu.StoreRelease(&t.size, t.size.Load()+1)
}

// link puts e last in its bucket.
func (t *table) link(e *entry) {
	head := t.bucket(e.key)
	e.prev, e.next = head.prev, head
	e.prev.next, head.prev = e, e
}

func (e *entry) unlink() { e.prev.next, e.next.prev = e.next, e.prev }

func (t *table) remove(e *entry) {
	e.unlink()
	cpu.StoreRelease(&t.size, t.size.Load()-1)
}

func (t *table) grow() {
	old := t.buckets
	t.buckets = make([]entry, max(16, 4*len(old)))
	for i := range t.buckets {
		head := &t.buckets[i]
		head.prev, head.next = head, head
	}
	for i := range old {
		for e := old[i].next; e != &old[i]; e = old[i].next {
			e.unlink()
			t.link(e)
		}
	}
}

func (t *table) empty() bool { return t.size.Load() == 0 }

// first is the oldest message under key, or nil.
func (t *table) first(key Envelope) *message {
	if t.empty() {
		return nil
	}
	head := t.bucket(key)
	e := head.next
	for e != head && e.key != key {
		e = e.next
	}
	return e.message
}
