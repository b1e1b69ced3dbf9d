package wait

import (
	"math/bits"
	"sync/atomic"
	"unsafe"
)

// Reason is what a wait is for.
type Reason struct {
	Text string // follows "waits for"; a wait with none is a server's, and is never reported
	Mode Mode

	words uint8
	word  *uint64 // if not nil, the wait's condition changes only when one of the words from here on does
}

// Mode says how a wait can end.
type Mode uint8

// The modes.
const (
	NeedsProgram Mode = 1 << iota // only a call by the peer's program ends it
	Repoll                        // it can end without a wake-up
	External                      // something that no goroutine does can end it, so it is never part of a deadlock
	Transfer                      // it is for data to move, and so a profile does not count it as waiting
	onMemory
	OnMemory = onMemory | Repoll // a write to user memory ends it
)

// On returns r for a wait whose condition can become true only when word changes, such as
// a wait for a counter to reach a goal. Whoever changes word still calls the rank's door.
func (r Reason) On(word *atomic.Uint64) Reason {
	r.word, r.words = (*uint64)(unsafe.Pointer(word)), 1
	return r
}

// maxWords is the most that are cheap to compare for each sleeper.
const maxWords = 128

// OnElement is On for an element of a region, or for several that are adjacent. It names
// the aligned words that hold them, or nothing if those are too many.
//
//go:nocheckptr
func (r Reason) OnElement(element []byte) Reason {
	first := unsafe.Pointer(unsafe.SliceData(element))
	if offset := int(uintptr(first) % 8); len(element) > 0 && offset+len(element) <= 8*maxWords {
		r.word, r.words = (*uint64)(unsafe.Add(first, -offset)), uint8((offset+len(element)+7)/8)
	}
	return r
}

// namesWord reports whether another goroutine can watch r's word in its place. That one looks
// when woken, and by the clock only at user memory.
func (r Reason) namesWord() bool { return r.word != nil && r.Mode&OnMemory != Repoll }

// peek is a hash of r's words, which others may be writing. A change to any one word changes it. It is only a hint
// of whom to wake, so the race detector is not told; the doorbell's atomics order the loads. A call keeps them in their place.
//
//go:norace
//go:nocheckptr
//go:noinline
func (r *Reason) peek() (hash uint64) {
	for _, word := range unsafe.Slice(r.word, r.words) {
		hash = bits.RotateLeft64((hash^word)*0x9e3779b97f4a7c15, 32)
	}
	return hash
}
