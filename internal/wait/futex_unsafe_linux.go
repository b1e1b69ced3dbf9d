package wait

import (
	"math"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const futexOpWait, futexOpWake = 0, 1

// An ordinary system call keeps its P until the runtime notices, which stalls the
// goroutines queued there for up to 20 ms. These two hand it over at once; the Go
// team keeps them linkable (go.dev/issue/67401).

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

func futexWait(word *atomic.Uint32, value uint32, limit time.Duration) {
	timeout := unix.NsecToTimespec(int64(limit))
	blockInFutex(word, value, &timeout)
}

//go:nosplit
//go:norace
//go:nocheckptr
//go:noinline
func blockInFutex(word *atomic.Uint32, value uint32, timeout *unix.Timespec) {
	entersyscallblock()
	_, _, _ = syscall.RawSyscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexOpWait, uintptr(value),
		uintptr(unsafe.Pointer(timeout)), 0, 0)
	exitsyscall()
}

func futexWake(word *atomic.Uint32) {
	_, _, _ = syscall.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexOpWake, math.MaxInt32)
}

func yieldCore() { _, _, _ = syscall.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
