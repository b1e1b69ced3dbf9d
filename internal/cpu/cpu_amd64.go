package cpu

import "sync/atomic"

// Pause tells the CPU that this is a spin loop.
func Pause()

// Fence orders all earlier loads and stores before all later ones. A locked
// instruction on the stack does that faster than MFENCE.
func Fence() {
	var word uint32
	atomic.AddUint32(&word, 0)
}

// FenceAfterAtomic is Fence just after an atomic read-modify-write, which here is one already.
func FenceAfterAtomic() {}

// Acquire orders earlier loads before later loads and stores, as this CPU always does.
func Acquire() {}

// WillWrite starts to fetch the cache line of word for writing.
//
//go:noescape
func WillWrite(word *atomic.Uint32)
