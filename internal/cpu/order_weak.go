//go:build !amd64

package cpu

import "sync/atomic"

// FenceAfterAtomic is Fence just after an atomic read-modify-write.
func FenceAfterAtomic() { Fence() }

// Acquire orders earlier loads before later loads and stores.
func Acquire() { Fence() }

// WillWrite starts to fetch the cache line of word for writing, where we have measured a gain.
func WillWrite(*atomic.Uint32) {}
