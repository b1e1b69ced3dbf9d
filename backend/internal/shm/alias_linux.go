package shm

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

func (f *memfd) alias(start, size int) (mem []byte, undo func()) {
	page := os.Getpagesize()
	lead := start % page
	length := roundUp(lead+size, page)
	if probeAddressSpace(length) != nil {
		return nil, nil
	}
	pages := make([]byte, length+page)
	pages = pages[roundUp(Address(pages), page)-Address(pages):][:length]
	// This is not unix.MmapPtr, whose result checkptr would refuse.
	cover := func(fd, start, flags int) unix.Errno {
		_, _, errno := unix.Syscall6(unix.SYS_MMAP, uintptr(Address(pages)), uintptr(length),
			unix.PROT_READ|unix.PROT_WRITE, uintptr(unix.MAP_FIXED|flags), uintptr(fd), uintptr(start))
		return errno
	}
	undo = func() {
		if errno := cover(-1, 0, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS); errno != 0 {
			panic(errno) // the collector would put Go's objects in memory that other ranks write
		}
		runtime.KeepAlive(pages)
	}
	if cover(f.fd, start-lead, unix.MAP_SHARED) != 0 {
		undo()
		return nil, nil
	}
	return pages[lead : lead+size : lead+size], undo
}
