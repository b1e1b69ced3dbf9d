package tcp

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const pipeSize = 256 << 10

// conduit is the pipe through which a body's own pages get into a socket: vmsplice puts references to them
// in the pipe, and splice moves those on. That spares the sender the kernel's allocating, zeroing and copying.
//
// A socket may take less than the pipe holds. The rest is then the start of that peer's next body, and other
// peers' bodies are copied meanwhile. So are all if the system refuses a pipe or either call, as a sandbox may.
type conduit struct {
	ends    [2]int
	open    bool
	refused bool
	holder  *socket // whose bytes are in the pipe
	held    int
}

// send is the package's send, but the kernel may keep referring to body.
func (c *conduit) send(sock *socket, head, body []byte) (n int, errno unix.Errno) {
	fd := sock.fd()
	if c.held > 0 && c.holder != sock || !c.prepare() {
		return send(fd, head, body)
	}
	if len(head) > 0 {
		if n, errno = sendTo(fd, head, unix.MSG_MORE); n < len(head) {
			return n, errno
		}
	}
	for c.holder = sock; len(body) > 0 && n < maxCall; {
		moved, errno := c.move(fd, body)
		if errno == unix.EFAULT || errno == unix.EPERM || errno == unix.ENOSYS || errno == unix.EINVAL {
			c.close()
			c.refused = true
			moved, errno = send(fd, nil, body)
			return n + moved, errno
		}
		if n, body = n+moved, body[moved:]; c.held > 0 || errno != 0 {
			return n, errno
		}
	}
	return n, 0
}

// move passes one pipeful of body on to the socket.
func (c *conduit) move(fd int, body []byte) (n int, errno unix.Errno) {
	if c.held == 0 {
		pages := unix.Iovec{Base: &body[0]}
		pages.SetLen(len(body))
		c.held, errno = count(unix.RawSyscall6(unix.SYS_VMSPLICE, uintptr(c.ends[1]), uintptr(unsafe.Pointer(&pages)), 1, unix.SPLICE_F_NONBLOCK, 0, 0))
		if errno != 0 {
			return 0, errno
		}
	}
	flags := uintptr(unix.SPLICE_F_NONBLOCK)
	if c.held < len(body) {
		flags |= unix.SPLICE_F_MORE
	}
	n, errno = count(unix.RawSyscall6(unix.SYS_SPLICE, uintptr(c.ends[0]), 0, uintptr(fd), 0, uintptr(c.held), flags))
	c.held -= n
	return n, errno
}

func (c *conduit) prepare() bool {
	if !c.open && !c.refused {
		// A small pipe is slower than a copy, and is all that a user gets who has many large ones.
		if c.open = unix.Pipe2(c.ends[:], unix.O_NONBLOCK|unix.O_CLOEXEC) == nil; c.open {
			if _, err := unix.FcntlInt(uintptr(c.ends[0]), unix.F_SETPIPE_SZ, pipeSize); err != nil {
				c.close()
			}
		}
		c.refused = !c.open
	}
	return c.open
}

func (c *conduit) close() {
	if c.open {
		_, _ = unix.Close(c.ends[0]), unix.Close(c.ends[1])
	}
	c.open, c.held = false, 0
}
