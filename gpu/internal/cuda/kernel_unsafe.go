package cuda

import (
	"cmp"
	"unsafe"
)

// Kernel is a module with one entry point. Each has its own copy of the module's variables.
type Kernel struct {
	// MaxThreads and MaxSharedBytes are the most with which one block fits a multiprocessor.
	MaxThreads, MaxSharedBytes int

	context        *Context
	module, handle uintptr
}

// Values of CUfunction_attribute and CUlimit.
const (
	maxThreadsPerBlock = 0
	staticSharedBytes  = 1
	localBytes         = 3
	maxDynamicShared   = 8

	stackSize = 0
)

// Load loads a compiled kernel, and may wait for every kernel of the context to end. It
// does now all that the driver would leave to the first launch, which must not wait so.
func (c *Context) Load(image *Image) (*Kernel, error) {
	k := &Kernel{context: c}
	if err := c.call(cuModuleLoadData, uintptr(unsafe.Pointer(&k.module)), uintptr(unsafe.Pointer(&image.cubin[0]))); err != nil {
		return nil, err
	}
	if err := k.prepare(image.entry); err != nil {
		return nil, cmp.Or(err, k.Unload())
	}
	return k, nil
}

func (k *Kernel) prepare(entry string) error {
	c := k.context
	err := c.call(cuModuleGetFunction, uintptr(unsafe.Pointer(&k.handle)), k.module, uintptr(unsafe.Pointer(cString(entry))))
	if err != nil {
		return err
	}
	attribute := func(which uintptr) int {
		var value int32
		err = cmp.Or(err, c.call(cuFuncGetAttribute, uintptr(unsafe.Pointer(&value)), which, k.handle))
		return int(value)
	}
	k.MaxThreads, k.MaxSharedBytes = attribute(maxThreadsPerBlock), c.maxShared-attribute(staticSharedBytes)
	stack := attribute(localBytes)
	return cmp.Or(err, c.call(cuFuncSetAttribute, k.handle, maxDynamicShared, uintptr(k.MaxSharedBytes)), c.growStacks(stack))
}

// growStacks makes room for so many bytes of local memory in each thread.
func (c *Context) growStacks(size int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var limit uintptr
	if err := c.call(cuCtxGetLimit, uintptr(unsafe.Pointer(&limit)), stackSize); err != nil || uintptr(size) <= limit {
		return err
	}
	return c.call(cuCtxSetLimit, stackSize, uintptr(size))
}

// Variable is where a __device__ or __constant__ variable with C linkage lies.
func (k *Kernel) Variable(name string) (address uintptr, size int, err error) {
	err = k.context.call(cuModuleGetGlobal, uintptr(unsafe.Pointer(&address)), uintptr(unsafe.Pointer(&size)),
		k.module, uintptr(unsafe.Pointer(cString(name))))
	return address, size, err
}

// Unload undoes Load, and may wait as that does.
func (k *Kernel) Unload() error { return k.context.call(cuModuleUnload, k.module) }
