//go:build !amd64 || race

package cpu

import "sync/atomic"

// StoreRelease stores v after all earlier loads and stores.
func StoreRelease(word *atomic.Uint32, v uint32) { word.Store(v) }

// StoreRelease64 is StoreRelease for a wider word.
func StoreRelease64(word *atomic.Uint64, v uint64) { word.Store(v) }
