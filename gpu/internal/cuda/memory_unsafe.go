package cuda

import (
	"errors"
	"runtime"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/oriel-rma/oriel/internal/errs"
)

// allocation is device memory that this process has allocated or mapped. It lasts until its last user releases it.
type allocation struct {
	users   int
	release *function
}

// IPCHandle names device memory to the host's other processes.
type IPCHandle struct{ words [8]uint64 }

// Alloc returns the address of size bytes of device memory.
func (c *Context) Alloc(size int) (address uintptr, err error) {
	var free, total uintptr
	if err := c.call(cuMemGetInfo, uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total))); err != nil {
		return 0, err
	}
	if uintptr(size) <= total {
		err = c.call(cuMemAlloc, uintptr(unsafe.Pointer(&address)), uintptr(size))
	}
	switch {
	case uintptr(size) > total || errors.Is(err, errs.NoMem):
		return 0, errs.New(errs.NoMem, "the GPU, %s, has no room for %d bytes; %d of its %d MiB are free", c.Name, size, free>>20, total>>20)
	case err != nil:
		return 0, err
	}
	c.remember(address, cuMemFree)
	return address, nil
}

func (c *Context) remember(address uintptr, release *function) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.allocations[address] = &allocation{users: 1, release: release}
}

// Share adds a user to memory from Alloc, so that it outlives a rank of this process that fails.
func (c *Context) Share(address uintptr) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	a := c.allocations[address]
	if a == nil {
		return errs.New(errs.ProcFailed, "a rank of this process has already given up its device memory")
	}
	a.users++
	return nil
}

// Export is the handle of memory from Alloc.
func (c *Context) Export(address uintptr) (h IPCHandle, err error) {
	err = c.call(cuIpcGetMemHandle, uintptr(unsafe.Pointer(&h)), address)
	return h, err
}

// openIPC is the one function that takes a struct by value.
var openIPC = sync.OnceValue(func() (open func(address *uintptr, h IPCHandle, flags uint32) uintptr) {
	purego.RegisterFunc(&open, cuIpcOpenMemHandle.address)
	return open
})

// Import maps memory that another process has exported.
func (c *Context) Import(h IPCHandle) (address uintptr, err error) {
	const enablePeerAccess = 1
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err = cuCtxSetCurrent.call(c.handle); err == nil {
		err = cuIpcOpenMemHandle.check(openIPC()(&address, h, enablePeerAccess))
	}
	if err == nil {
		c.remember(address, cuIpcCloseMemHandle)
	}
	return address, err
}

// Release undoes one Alloc, Share or Import. It may wait for every kernel of the context.
func (c *Context) Release(address uintptr) error {
	c.mu.Lock()
	a := c.allocations[address]
	a.users--
	last := a.users == 0
	if last {
		delete(c.allocations, address)
	}
	c.mu.Unlock()
	if !last {
		return nil
	}
	return c.call(a.release, address)
}

// Pin returns zeroed, page-locked host memory, which kernels reach at the same address.
func (c *Context) Pin(size int) ([]byte, error) {
	const portable, mapped = 1, 2
	var address uintptr
	if err := c.call(cuMemHostAlloc, uintptr(unsafe.Pointer(&address)), uintptr(size), portable|mapped); err != nil {
		return nil, err
	}
	mem := unsafe.Slice((*byte)(unsafe.Add(nil, address)), size)
	clear(mem)
	return mem, nil
}

// Unpin undoes Pin.
func (c *Context) Unpin(mem []byte) error {
	return c.call(cuMemFreeHost, uintptr(unsafe.Pointer(&mem[0])))
}
