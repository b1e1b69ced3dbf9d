//go:build !amd64 && !arm64

package cpu

import "sync/atomic"

// Pause tells the CPU that this is a spin loop.
func Pause() {}

// Fence orders all earlier loads and stores before all later ones.
func Fence() {
	var word atomic.Uint32
	word.Add(1)
	word.Load()
}

// FenceAfterAtomic is Fence just after an atomic read-modify-write.
func FenceAfterAtomic() { Fence() }

// Acquire orders earlier loads before later loads and stores.
func Acquire() { Fence() }

// WillWrite starts to fetch the cache line of word for writing, where we have measured a gain.
func WillWrite(*atomic.Uint32) {}
