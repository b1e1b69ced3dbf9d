// Package sparse keeps a value for each peer that a rank has touched, and nothing for the others.
package sparse

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

// nearSlots is how many peers a lookup can find without a call. Consecutive ranks never compete for a slot.
const nearSlots = 64

// Table maps ranks to values, which it never moves or drops. Any number of goroutines
// may use it at once, and lookups take no lock. The zero Table is empty.
type Table[T any] struct {
	near [nearSlots]atomic.Pointer[Entry[T]] // by the rank's low bits, for the first that has them
	far  atomic.Pointer[hashed[T]]           // the rest
	all  atomic.Pointer[[]*Entry[T]]         // only ever appended to
	mu   sync.Mutex                          // held by Add
}

// Entry is a rank and its value.
type Entry[T any] struct {
	Value T
	Rank  int
}

// Near is the fast path of Find, and is small enough to be inlined. It may miss a rank that Find would not.
func (t *Table[T]) Near(rank int) *T {
	if e := t.near[rank&(nearSlots-1)].Load(); e != nil && e.Rank == rank {
		return &e.Value
	}
	return nil
}

// Find is the value of rank, or nil.
func (t *Table[T]) Find(rank int) *T {
	if value := t.Near(rank); value != nil {
		return value
	}
	if far := t.far.Load(); far != nil {
		if _, e := far.search(rank); e != nil {
			return &e.Value
		}
	}
	return nil
}

// Add is Find, except that it adds a value if rank has none. Fill sets that up
// before any other goroutine can see it; calls of fill never overlap.
func (t *Table[T]) Add(rank int, fill func(*T)) *T {
	if value := t.Find(rank); value != nil {
		return value
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if value := t.Find(rank); value != nil {
		return value
	}
	e := &Entry[T]{Rank: rank}
	fill(&e.Value)
	t.all.Store(new(append(t.All(), e))) // first, so that whoever has found the entry meets it there too
	if !t.near[rank&(nearSlots-1)].CompareAndSwap(nil, e) {
		t.far.Store(t.far.Load().with(e))
	}
	return &e.Value
}

// All is the entries so far, in the order added. The caller must not change the slice.
func (t *Table[T]) All() []*Entry[T] {
	if all := t.all.Load(); all != nil {
		return *all
	}
	return nil
}

// hashed is a table with open addressing, which is never more than half full.
type hashed[T any] struct {
	slots []atomic.Pointer[Entry[T]] // a power of two of them
	used  int
}

// search returns rank's slot and entry, or else the empty slot that it would take.
func (h *hashed[T]) search(rank int) (*atomic.Pointer[Entry[T]], *Entry[T]) {
	const odd = 0x9e3779b97f4a7c15
	mask := uint64(len(h.slots) - 1)
	for i := uint64(rank) * odd >> bits.LeadingZeros64(mask); ; i = (i + 1) & mask {
		if e := h.slots[i].Load(); e == nil || e.Rank == rank {
			return &h.slots[i], e
		}
	}
}

// with adds e to h, which may be nil, or to a larger copy of it.
func (h *hashed[T]) with(e *Entry[T]) *hashed[T] {
	switch {
	case h == nil:
		h = &hashed[T]{slots: make([]atomic.Pointer[Entry[T]], 8)}
	case 2*h.used == len(h.slots):
		old := h.slots
		h = &hashed[T]{slots: make([]atomic.Pointer[Entry[T]], 2*len(old))}
		for i := range old {
			if kept := old[i].Load(); kept != nil {
				h.with(kept)
			}
		}
	}
	slot, _ := h.search(e.Rank)
	slot.Store(e)
	h.used++
	return h
}
