package tcp

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxCall bounds the bytes of one system call. These calls never block, so they
// skip the scheduler, which then can't stop the goroutine until they return.
const maxCall = 2 << 20

func send(fd int, head, body []byte) (int, unix.Errno) {
	head = head[:min(len(head), maxCall)]
	body = body[:min(len(body), maxCall-len(head))]
	if len(head) == 0 {
		head, body = body, nil
	}
	if len(body) == 0 {
		return sendTo(fd, head, 0)
	}
	parts := [2]unix.Iovec{{Base: &head[0]}, {Base: &body[0]}}
	parts[0].SetLen(len(head))
	parts[1].SetLen(len(body))
	message := unix.Msghdr{Iov: &parts[0], Iovlen: 2}
	return count(unix.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), unix.MSG_NOSIGNAL))
}

func sendTo(fd int, p []byte, flags uintptr) (int, unix.Errno) {
	return count(unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), unix.MSG_NOSIGNAL|flags, 0, 0))
}

// receive uses recvfrom, which is a shorter way into a socket than read.
func receive(fd int, p []byte) (int, unix.Errno) {
	return count(unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd),
		uintptr(unsafe.Pointer(&p[0])), uintptr(min(len(p), maxCall)), 0, 0, 0))
}

// pollEvents is epoll_wait without the wait.
func pollEvents(epoll int, events []unix.EpollEvent) int {
	n, _ := count(unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll),
		uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0))
	return n
}

func count(result, _ uintptr, errno unix.Errno) (int, unix.Errno) {
	if errno != 0 {
		return 0, errno
	}
	return int(result), 0
}
