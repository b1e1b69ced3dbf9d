package wire

import (
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/cpu"
)

// table keeps the messages under each envelope in the order added. Unlike a map of queues, it
// allocates only when it grows. A bucket chains only the oldest entry of each envelope, so a
// long queue is in nobody's way.
type table struct {
	buckets []*entry      // a power of two of them
	size    atomic.Uint32 // may be read without the lock
}

// entry is a message's place in a table.
type entry struct {
	key        Envelope
	message    *message
	prev, next *entry // in the circle of the entries with this key
	chain      *entry // of the oldest of them: the oldest under the bucket's next key
}

func (t *table) bucket(e Envelope) **entry {
	const odd = 0x9e3779b97f4a7c15
	hash := ((e.Context*odd+uint64(e.Peer))*odd + uint64(e.Tag)) * odd
	return &t.buckets[hash>>32&uint64(len(t.buckets)-1)]
}

// find is the link to the oldest entry under key, or else the nil link that ends key's bucket.
func (t *table) find(key Envelope) **entry {
	link := t.bucket(key)
	for *link != nil && (*link).key != key {
		link = &(*link).chain
	}
	return link
}

func (t *table) add(e *entry, key Envelope, m *message) {
	if int(t.size.Load()) == len(t.buckets) {
		t.grow()
	}
	e.key, e.message, e.chain = key, m, nil
	if link := t.find(key); *link == nil {
		e.prev, e.next, *link = e, e, e
	} else {
		e.prev, e.next = (*link).prev, *link
		e.prev.next, e.next.prev = e, e
	}
	cpu.StoreRelease(&t.size, t.size.Load()+1)
}

func (t *table) remove(e *entry) {
	if link := t.find(e.key); e.next == e {
		*link = e.chain
	} else if *link == e {
		*link, e.next.chain = e.next, e.chain
	}
	e.prev.next, e.next.prev = e.next, e.prev
	cpu.StoreRelease(&t.size, t.size.Load()-1)
}

func (t *table) grow() {
	old := t.buckets
	t.buckets = make([]*entry, max(16, 4*len(old)))
	for _, e := range old {
		for e != nil {
			head, following := t.bucket(e.key), e.chain
			e.chain, *head = *head, e
			e = following
		}
	}
}

func (t *table) empty() bool { return t.size.Load() == 0 }

// first is the oldest message under key, or nil.
func (t *table) first(key Envelope) *message {
	if t.empty() {
		return nil
	}
	if e := *t.find(key); e != nil {
		return e.message
	}
	return nil
}
