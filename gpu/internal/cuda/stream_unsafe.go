package cuda

import (
	"runtime"
	"unsafe"
)

// Stream runs copies and kernels beside those of other streams. Each method returns when its work
// is done, and allocates nothing. One goroutine uses a stream at a time.
type Stream struct {
	context *Context
	handle  uintptr
	args    [11]uintptr // a variadic call's own list would be allocated
}

// NewStream returns a stream that lasts as long as the process.
func (c *Context) NewStream() (*Stream, error) {
	const nonBlocking = 1
	s := &Stream{context: c}
	return s, c.call(cuStreamCreate, uintptr(unsafe.Pointer(&s.handle)), nonBlocking)
}

func (s *Stream) call(f *function, args ...uintptr) error {
	return f.call(s.args[:copy(s.args[:], args)]...)
}

// run queues one piece of work, and waits for it.
func (s *Stream) run(f *function, args ...uintptr) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := s.call(cuCtxSetCurrent, s.context.handle); err != nil {
		return err
	}
	if err := s.call(f, args...); err != nil {
		return err
	}
	return s.call(cuStreamSynchronize, s.handle)
}

// Copy copies between any two of device memory and pinned memory.
func (s *Stream) Copy(to, from uintptr, size int) error {
	return s.run(cuMemcpyAsync, to, from, uintptr(size), s.handle)
}

// Zero clears device memory.
func (s *Stream) Zero(address uintptr, size int) error {
	return s.run(cuMemsetD8Async, address, 0, uintptr(size), s.handle)
}

// Launch runs a kernel on a grid of one dimension. Params points to the value of each
// of its parameters, and must be on the heap, since a stack can move.
func (s *Stream) Launch(k *Kernel, blocks, threads, sharedBytes int, params []unsafe.Pointer) error {
	err := s.run(cuLaunchKernel, k.handle, uintptr(blocks), 1, 1, uintptr(threads), 1, 1, uintptr(sharedBytes),
		s.handle, uintptr(unsafe.Pointer(unsafe.SliceData(params))), 0)
	runtime.KeepAlive(params)
	return err
}
