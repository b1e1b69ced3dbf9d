package wait

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

func currentCore() (core int, known bool) {
	var cpu uint32
	_, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&cpu)), 0, 0)
	return int(cpu), errno == 0
}

// leaveCore moves this thread to another of the cores that it may use, if it has one, and leaves it free to use them all.
func leaveCore(core int) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return
	}
	others := allowed
	if others.Clear(core); unix.SchedSetaffinity(0, &others) == nil {
		_ = unix.SchedSetaffinity(0, &allowed) // It fails only if those cores have been taken from the process.
	}
}
