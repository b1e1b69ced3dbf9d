package cuda

import (
	"cmp"
	"runtime"
	"sync"
	"unsafe"

	"github.com/oriel-rma/oriel/internal/errs"
)

// Context is a GPU's primary context, which all CUDA code in a process shares. Any number of goroutines may use it at once.
type Context struct {
	Name            string
	UUID            UUID
	Architecture    int // such as 90, for compute capability 9.0
	Multiprocessors int

	device, handle uintptr
	maxShared      int // bytes for a block

	mu          sync.Mutex
	allocations map[uintptr]*allocation
}

// UUID is the same for one GPU in every process, however they number their GPUs.
type UUID [16]byte

// Values of CUdevice_attribute and CUdevice_P2PAttribute.
const (
	multiprocessorCount = 16
	capabilityMajor     = 75
	capabilityMinor     = 76
	maxSharedOptIn      = 97

	peerAccess, peerAtomics = 2, 3
)

// oldestArchitecture is the first on which the threads of a warp can wait for each other.
const oldestArchitecture = 70

// Retain returns the context of a GPU, which then lasts as long as the process. Devices must have succeeded.
func Retain(ordinal int) (c *Context, err error) {
	c = &Context{allocations: map[uintptr]*allocation{}}
	if c.device, c.UUID, err = identify(ordinal); err != nil {
		return nil, err
	}
	attribute := func(which uintptr) int {
		var value int32
		err = cmp.Or(err, cuDeviceGetAttribute.call(uintptr(unsafe.Pointer(&value)), which, c.device))
		return int(value)
	}
	c.Multiprocessors, c.maxShared = attribute(multiprocessorCount), attribute(maxSharedOptIn)
	c.Architecture = 10*attribute(capabilityMajor) + attribute(capabilityMinor)
	name := make([]byte, 256)
	if err = cmp.Or(err, cuDeviceGetName.call(uintptr(unsafe.Pointer(&name[0])), uintptr(len(name)), c.device)); err != nil {
		return nil, err
	}
	c.Name = trimmed(name)
	if c.Architecture < oldestArchitecture {
		return nil, errs.New(errs.Unsupported, "the GPU, %s, has compute capability %d.%d; it must have 7.0 or later",
			c.Name, c.Architecture/10, c.Architecture%10)
	}
	return c, cuDevicePrimaryCtxRetain.call(uintptr(unsafe.Pointer(&c.handle)), c.device)
}

func identify(ordinal int) (device uintptr, id UUID, err error) {
	if err = cuDeviceGet.call(uintptr(unsafe.Pointer(&device)), uintptr(ordinal)); err == nil {
		err = cuDeviceGetUUID.call(uintptr(unsafe.Pointer(&id)), device)
	}
	return device, id, err
}

// Reaches reports whether c's kernels can load, store and use atomics in the memory of a GPU.
func (c *Context) Reaches(other UUID) bool {
	if other == c.UUID {
		return true
	}
	count, _ := Devices() // it has succeeded
	for ordinal := range count {
		if device, id, err := identify(ordinal); err == nil && id == other {
			return c.linkHas(peerAccess, device) && c.linkHas(peerAtomics, device)
		}
	}
	return false
}

func (c *Context) linkHas(attribute, peer uintptr) bool {
	var value int32
	return cuDeviceGetP2PAttribute.call(uintptr(unsafe.Pointer(&value)), attribute, c.device, peer) == nil && value != 0
}

// call calls the driver in c. The current context belongs to a thread, so the goroutine must keep its thread meanwhile.
//
//go:uintptrescapes
func (c *Context) call(f *function, args ...uintptr) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cuCtxSetCurrent.call(c.handle); err != nil {
		return err
	}
	return f.call(args...)
}
