package wait

import (
	"sync/atomic"
	"unsafe"
)

// Reason is what a wait is for.
type Reason struct {
	Text string // follows "waits for"; a wait with none is a server's, and is never reported
	Mode Mode

	word *uint64 // if not nil, the wait's condition changes only when this does
}

// Mode says how a wait can end.
type Mode uint8

// The modes.
const (
	NeedsProgram Mode = 1 << iota // only a call by the peer's program ends it
	Repoll                        // it can end without a wake-up
	External                      // something that no goroutine does can end it, so it is never part of a deadlock
	onMemory
	OnMemory = onMemory | Repoll // a write to user memory ends it
)

// On returns r for a wait whose condition can become true only when word changes, such as
// a wait for a counter to reach a goal. Whoever changes word still calls the rank's door.
func (r Reason) On(word *atomic.Uint64) Reason {
	r.word = (*uint64)(unsafe.Pointer(word))
	return r
}

// OnElement is On for an element of a region. It names the aligned word that holds the
// element, or nothing if no one word does.
//
//go:nocheckptr
func (r Reason) OnElement(element []byte) Reason {
	first := unsafe.Pointer(unsafe.SliceData(element))
	if offset := int(uintptr(first) % 8); len(element) > 0 && offset+len(element) <= 8 {
		r.word = (*uint64)(unsafe.Add(first, -offset))
	}
	return r
}

// namesWord reports whether another goroutine can watch r's word in its place. That one looks
// when woken, and by the clock only at user memory.
func (r Reason) namesWord() bool { return r.word != nil && r.Mode&OnMemory != Repoll }

// peek reads a word that others may be writing. The value is only a hint of whom to wake, so the
// race detector is not told; the doorbell's atomics order the load. A call keeps the load in its place.
//
//go:norace
//go:noinline
func peek(word *uint64) uint64 { return *word }
