//go:build amd64 && !race

package cpu

import (
	"sync/atomic"
	"unsafe"
)

// StoreRelease stores v after all earlier loads and stores. Later loads may pass
// it, which saves the locked instruction of an atomic store. It is for hot paths, where
// a timing shows that gain; internal/assumptions says what it relies on.
func StoreRelease(word *atomic.Uint32, v uint32) { *(*uint32)(unsafe.Pointer(word)) = v }

// StoreRelease64 is StoreRelease for a wider word.
func StoreRelease64(word *atomic.Uint64, v uint64) { *(*uint64)(unsafe.Pointer(word)) = v }
