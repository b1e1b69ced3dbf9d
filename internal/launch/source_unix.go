//go:build unix

package launch

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	inheritsSockets = true
	lingerTime      = 100 * time.Millisecond // for a rank's children to finish writing
	largestPipe     = 1 << 20
)

// source is a Source on this host.
type source struct {
	*os.File
	late int // bytes read since the time to linger ran out
}

func (s *source) Finish() { _ = s.SetReadDeadline(time.Now().Add(lingerTime)) }

func (s *source) Read(p []byte) (int, error) {
	n, err := s.File.Read(p)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	raw, err := s.SyscallConn()
	if err == nil && s.late < largestPipe {
		err = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), p) })
	}
	if err != nil || n <= 0 {
		return 0, io.EOF
	}
	s.late += n
	return n, nil
}

func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock() // no fork may see them before they are close-on-exec
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	_ = syscall.SetNonblock(fds[0], true) // can't fail on a new socket
	return os.NewFile(uintptr(fds[0]), "pmi"), os.NewFile(uintptr(fds[1]), "pmi"), nil
}

// terminal reads the controlling terminal for rank 0, which may not: it is not in
// the foreground process group.
type terminal struct {
	fd   int
	over <-chan struct{}
}

// terminalReader returns a reader that ends with the job, or nil if file is not
// the controlling terminal.
func terminalReader(file *os.File, over <-chan struct{}) io.Reader {
	fd := int(file.Fd())
	if _, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err != nil || fd >= unix.FD_SETSIZE {
		return nil
	}
	return terminal{fd, over}
}

// Read reads only in the foreground. In the background it would stop the launcher,
// though the program may never want input.
func (t terminal) Read(p []byte) (int, error) {
	const pause = 100 * time.Millisecond
	for {
		var readable unix.FdSet
		readable.Set(t.fd)
		timeout := unix.NsecToTimeval(int64(pause))
		ready, _ := unix.Select(t.fd+1, &readable, nil, nil, &timeout)
		foreground, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
		select {
		case <-t.over:
			return 0, io.EOF
		default:
		}
		switch ours, _ := unix.Getpgid(0); {
		case err != nil:
			return 0, err
		case foreground != ours:
			time.Sleep(pause)
		case ready > 0:
			if n, err := unix.Read(t.fd, p); n > 0 {
				return n, nil
			} else if !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.EAGAIN) {
				return 0, io.EOF
			}
		}
	}
}
