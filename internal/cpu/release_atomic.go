//go:build !amd64 || race

package cpu

import "sync/atomic"

// StoreRelease stores v after all earlier loads and stores.
func StoreRelease(word *atomic.Uint32, v uint32) { word.Store(v) }
