package memory

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/internal/interval"
	"github.com/oriel-rma/oriel/internal/layout"
)

// Attachment is a piece of a region.
type Attachment struct {
	Start, End int    // offsets in the region
	Mem        []byte // nil in a copy of a peer's table, for memory that we can't map
	Guards     Guards // just one

	// The attachment is valid while removals equals removalsBefore. The count is its own, or else that of a peer's whole table.
	removals       *atomic.Uint32
	removalsBefore uint32
	ownRemovals    atomic.Uint32
}

// ValidWhile makes a, which is a copy of a peer's attachment, last only while that peer's count of detaches is unchanged.
func (a *Attachment) ValidWhile(detaches *atomic.Uint32, count uint32) {
	a.removals, a.removalsBefore = detaches, count
}

// Table is a region's attachments, which do not overlap. Readers
// take no lock. The zero Table is empty.
type Table struct {
	// Creator is the stack that made a region whose memory may fault, for a message that has to name it.
	Creator []uintptr

	root atomic.Pointer[interval.Tree[*Attachment]]
	size atomic.Int64 // of all attachments

	mu       sync.Mutex
	mappings []*Mapping // they must not keep alive what is removed
}

// Find is the attachment that holds offset, or nil.
func (t *Table) Find(offset int) *Attachment {
	if e := t.root.Load().Overlapping(offset, offset+1); e != nil {
		return e.Value
	}
	return nil
}

// Add adds a, unless it overlaps another attachment, which it then returns.
func (t *Table) Add(a *Attachment) (overlapped *Attachment) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if other := t.root.Load().Overlapping(a.Start, a.End); other != nil {
		return other.Value
	}
	a.removals = cmp.Or(a.removals, &a.ownRemovals)
	t.size.Add(int64(a.End - a.Start))
	t.root.Store(t.root.Load().With(interval.Entry[*Attachment]{Start: a.Start, End: a.End, Value: a}))
	return nil
}

// Remove removes and returns the attachment that begins at start, or returns nil.
func (t *Table) Remove(start int) *Attachment {
	t.mu.Lock()
	defer t.mu.Unlock()
	a := t.Find(start)
	if a == nil || a.Start != start {
		return nil
	}
	a.ownRemovals.Add(1)
	for _, m := range t.mappings {
		m.last.CompareAndSwap(a, &nowhere)
	}
	t.size.Add(int64(a.Start - a.End))
	t.root.Store(t.root.Load().Without(start, 0))
	return a
}

// Clear removes everything.
func (t *Table) Clear() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.root.Store(nil)
	for _, m := range t.mappings {
		m.Forget()
	}
}

// Track has m forget an attachment of t when that is removed.
func (t *Table) Track(m *Mapping) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mappings = append(t.mappings, m)
}

// End is the offset after the last byte of at, or MaxInt if it has none or that overflows.
func End(at engine.Span) int {
	lo, hi, err := at.Bounds()
	if end := at.Offset + hi - lo; err == nil && at.Offset >= 0 && end > at.Offset {
		return end
	}
	return math.MaxInt
}

// Pointer is the address of an offset in a.
//
//go:nocheckptr
func (a *Attachment) Pointer(offset int) unsafe.Pointer {
	return unsafe.Add(unsafe.Pointer(unsafe.SliceData(a.Mem)), offset-a.Start)
}

// Locate returns the memory of a span, which may come from anyone, and its
// guards, or nil guards unless every byte that it touches is attached. A span
// can reach over several attachments only where offsets are addresses.
func (t *Table) Locate(at engine.Span) (layout.Data, Guards) {
	first, end := t.Find(at.Offset), End(at)
	if first == nil || end == math.MaxInt {
		return layout.Data{}, nil
	}
	guards := first.Guards
	if end > first.End {
		if guards = t.cover(at.Offset, end, guards); guards == nil && t.Find(end-1) != nil {
			guards = t.coverRuns(at, first.Guards)
		}
	}
	return layout.Data{Ptr: first.Pointer(at.Offset), Shape: at.Shape}, guards
}

// coverRuns is for a span whose gaps are not attached. One that names the same
// bytes over and over is refused, or checking it could take for ever.
func (t *Table) coverRuns(at engine.Span, guards Guards) Guards {
	const maxRepeats = 64
	if at.Bytes()/maxRepeats > int(t.size.Load()) {
		return nil
	}
	at.Runs(0, at.Bytes(), func(offset, length int) bool {
		guards = t.cover(at.Offset+offset, at.Offset+offset+length, guards)
		return guards != nil
	})
	return guards
}

// cover adds the guards of start..end to guards, or returns nil if part of it is not attached.
func (t *Table) cover(start, end int, guards Guards) Guards {
	for start < end {
		a := t.Find(start)
		if a == nil {
			return nil
		}
		if g := a.Guards[0]; !slices.Contains(guards, g) {
			guards = append(slices.Clone(guards), g)
			slices.SortFunc(guards, func(a, b *Guard) int {
				return cmp.Compare(uintptr(unsafe.Pointer(a)), uintptr(unsafe.Pointer(b)))
			})
		}
		start = a.End
	}
	return guards
}
