package cuda

import (
	"os"
	"sync"
	"unsafe"

	"github.com/oriel-rma/oriel/internal/errs"
)

var driver = library{
	title: "the CUDA driver", files: []string{"libcuda.so.1"},
	remedy: "install NVIDIA's driver, for CUDA 12 or later",
}

// The names are those to which cuda.h maps the documented ones.
var (
	cuInit                   = driver.declare("cuInit")
	cuGetErrorName           = driver.declare("cuGetErrorName")
	cuGetErrorString         = driver.declare("cuGetErrorString")
	cuDeviceGetCount         = driver.declare("cuDeviceGetCount")
	cuDeviceGet              = driver.declare("cuDeviceGet")
	cuDeviceGetName          = driver.declare("cuDeviceGetName")
	cuDeviceGetUUID          = driver.declare("cuDeviceGetUuid_v2")
	cuDeviceGetAttribute     = driver.declare("cuDeviceGetAttribute")
	cuDeviceGetP2PAttribute  = driver.declare("cuDeviceGetP2PAttribute")
	cuDevicePrimaryCtxRetain = driver.declare("cuDevicePrimaryCtxRetain")
	cuCtxSetCurrent          = driver.declare("cuCtxSetCurrent")
	cuCtxGetLimit            = driver.declare("cuCtxGetLimit")
	cuCtxSetLimit            = driver.declare("cuCtxSetLimit")
	cuMemGetInfo             = driver.declare("cuMemGetInfo_v2")
	cuMemAlloc               = driver.declare("cuMemAlloc_v2")
	cuMemFree                = driver.declare("cuMemFree_v2")
	cuMemHostAlloc           = driver.declare("cuMemHostAlloc")
	cuMemFreeHost            = driver.declare("cuMemFreeHost")
	cuIpcGetMemHandle        = driver.declare("cuIpcGetMemHandle")
	cuIpcOpenMemHandle       = driver.declare("cuIpcOpenMemHandle_v2")
	cuIpcCloseMemHandle      = driver.declare("cuIpcCloseMemHandle")
	cuStreamCreate           = driver.declare("cuStreamCreate")
	cuStreamSynchronize      = driver.declare("cuStreamSynchronize")
	cuMemcpyAsync            = driver.declare("cuMemcpyAsync")
	cuMemsetD8Async          = driver.declare("cuMemsetD8Async")
	cuModuleLoadData         = driver.declare("cuModuleLoadData")
	cuModuleUnload           = driver.declare("cuModuleUnload")
	cuModuleGetFunction      = driver.declare("cuModuleGetFunction")
	cuModuleGetGlobal        = driver.declare("cuModuleGetGlobal_v2")
	cuFuncGetAttribute       = driver.declare("cuFuncGetAttribute")
	cuFuncSetAttribute       = driver.declare("cuFuncSetAttribute")
	cuLaunchKernel           = driver.declare("cuLaunchKernel")
)

// The driver's results that we tell apart.
const (
	success     = 0
	outOfMemory = 2
)

// call is raw for a function of the driver.
//
//go:uintptrescapes
func (f *function) call(args ...uintptr) error { return f.check(f.raw(args...)) }

func (f *function) check(result uintptr) error {
	switch int32(result) {
	case success:
		return nil
	case outOfMemory:
		return errs.New(errs.NoMem, "%s gave %s", f.name, explain(result))
	}
	return errs.New(errs.Other, "%s gave %s", f.name, explain(result))
}

func explain(result uintptr) string {
	var name, text uintptr
	cuGetErrorName.raw(result, uintptr(unsafe.Pointer(&name)))
	cuGetErrorString.raw(result, uintptr(unsafe.Pointer(&text)))
	return goString(name) + " (" + goString(text) + ")"
}

// Devices starts the driver and returns the number of GPUs, or says why there are none.
func Devices() (int, error) { return devices() }

var devices = sync.OnceValues(func() (int, error) {
	// The driver maps streams onto this many hardware queues, 8 by default. Work
	// that shares a queue with a kernel which waits for it would never start.
	const queues = "CUDA_DEVICE_MAX_CONNECTIONS"
	if err := driver.load(); err != nil {
		return 0, err
	}
	if os.Getenv(queues) == "" {
		_ = os.Setenv(queues, "32") // only a bad name or value can fail
	}
	var count int32
	err := cuInit.call(0)
	if err == nil {
		err = cuDeviceGetCount.call(uintptr(unsafe.Pointer(&count)))
	}
	switch {
	case err != nil:
		return 0, errs.New(errs.Unsupported, "the CUDA driver has no GPU to offer: %s; check nvidia-smi and CUDA_VISIBLE_DEVICES", errs.Detail(err))
	case count == 0:
		return 0, errs.New(errs.Unsupported, "the CUDA driver has no GPU to offer; check nvidia-smi and CUDA_VISIBLE_DEVICES")
	}
	return int(count), nil
})
