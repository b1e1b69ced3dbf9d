//go:build !amd64

package profile

import (
	"sync/atomic"
	"unsafe"

	"github.com/oriel-rma/oriel/internal/caller"
)

// count is countPortable for its caller's frame, and the counter that recent points to.
//
//go:noinline
//go:norace
//go:nocheckptr
func count(recent unsafe.Pointer, size int) (at Frame, counted bool) {
	fp, goroutine := caller.ThisFrame()
	if fp == nil {
		return 0, false
	}
	fp = fp.Caller
	return Frame(unsafe.Pointer(fp)), countPortable((*atomic.Pointer[counter])(recent).Load(), size, fp, goroutine)
}
