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
