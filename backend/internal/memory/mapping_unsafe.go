package memory

import (
	"sync/atomic"
	"unsafe"
)

// Mapping is the attachment that an origin used last, where its loads and stores
// reach that. It spares the fast paths a search. Forget must come before any other call.
type Mapping struct{ last atomic.Pointer[Attachment] }

// nowhere holds no offset, so that an empty Mapping needs no test of its own.
var nowhere Attachment

// Forget empties m.
func (m *Mapping) Forget() { m.last.Store(&nowhere) }

// Remember makes a, which is mapped, the attachment that m knows.
func (m *Mapping) Remember(a *Attachment) {
	if m.last.Load() != a {
		m.last.Store(a)
	}
}

// Holding is the attachment, if it is still attached and holds size bytes at offset, or else nil.
// The size is positive, and the offset is not negative.
func (m *Mapping) Holding(offset, size int) *Attachment {
	if a := m.last.Load(); offset >= a.Start && size <= a.End-offset && a.removals.Load() == a.removalsBefore {
		return a
	}
	return nil
}

// At is the address of the bytes that Holding would find, or nil.
//
//go:nocheckptr
func (m *Mapping) At(offset, size int) unsafe.Pointer {
	if a := m.last.Load(); offset >= a.Start && size <= a.End-offset && a.removals.Load() == a.removalsBefore {
		return unsafe.Add(unsafe.Pointer(unsafe.SliceData(a.Mem)), offset-a.Start)
	}
	return nil
}
