//go:build !amd64

package profile

import (
	"sync/atomic"
	"unsafe"
)

// count is countPortable for its caller's frame, and the counter that recent points to.
//
//go:noinline
//go:norace
//go:nocheckptr
func count(recent unsafe.Pointer, size int) (at Frame, counted bool) {
	fp, goroutine := frame()
	if fp == nil {
		return 0, false
	}
	fp = unsafe.Pointer((*stackFrame)(fp).caller)
	return Frame(fp), countPortable((*atomic.Pointer[counter])(recent).Load(), size, fp, goroutine)
}
