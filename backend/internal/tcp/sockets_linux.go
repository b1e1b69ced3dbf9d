package tcp

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	noFD = -1

	// bellEvent stands in an epoll event where a peer's rank would.
	bellEvent = -1

	// fewPeers is how many sockets it is cheaper to read than to ask epoll about.
	fewPeers = 2

	// maxUnsent bounds what a socket holds beyond the bytes in flight, and so what a small frame can queue behind.
	maxUnsent = 256 << 10

	// maxEvents is how many peers one call of ready names. Epoll gives the rest their turn in the next.
	maxEvents = 256
)

// sockets is streams on raw sockets. They are kept out of Go's netpoller, which
// would wake a thread for each packet while the owner is polling anyway.
//
// Invariant: the epoll set, being level-triggered, has an event exactly while
// the owner has a reason to poll: bytes or an end to read, room after a short
// write, or the bell for a failure that read has yet to report.
type sockets struct {
	waker
	timeout time.Duration
	epoll   int
	bell    int                   // an eventfd
	peers   []socket              // by rank
	live    atomic.Pointer[[]int] // peers that are open or in news; replaced under mu
	events  []unix.EpollEvent     // for ready
	conduit conduit

	mu   sync.Mutex
	news []int // peers whose failure to open read has yet to report
}

// socket's other fields are under sockets.mu while it has no fd, and the owner's while it has.
type socket struct {
	fdPlusOne atomic.Int32 // so that the zero socket has none, and untouched peers cost no memory
	wantsRoom bool         // the last write was short
	writeErr  error        // the kernel gives the cause of a break only once, and then an ordinary end
	err       error
}

func (s *socket) fd() int { return int(s.fdPlusOne.Load()) - 1 }

func (s *socket) swapFD(fd int) (old int) { return int(s.fdPlusOne.Swap(int32(fd+1))) - 1 }

func newNativeStreams(config Config) (streams, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	bell, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("eventfd", err), unix.Close(epoll))
	}
	s := &sockets{
		timeout: config.Timeout,
		epoll:   epoll,
		bell:    bell,
		peers:   make([]socket, config.Size),
		events:  make([]unix.EpollEvent, min(config.Size+1, maxEvents)),
	}
	if err := s.watch(unix.EPOLL_CTL_ADD, bell, bellEvent, false); err != nil {
		return nil, errors.Join(err, unix.Close(bell), unix.Close(epoll))
	}
	s.live.Store(new([]int))
	s.start(s.await, config.Wake)
	return s, nil
}

func (s *sockets) watch(op, fd, peer int, room bool) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(peer)}
	if room {
		event.Events |= unix.EPOLLOUT
	}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(s.epoll, op, fd, &event))
}

func (s *sockets) await() {
	// A system call keeps its processor for a while, so first let whoever we woke run.
	runtime.Gosched()
	var event [1]unix.EpollEvent
	for {
		if _, err := unix.EpollWait(s.epoll, event[:], -1); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

func (s *sockets) wakePoll() { _, _ = unix.Write(s.bell, binary.NativeEndian.AppendUint64(nil, 1)) }

func (s *sockets) adopt(peer int, conn *net.TCPConn) error {
	fd, err := duplicate(conn)
	if err != nil {
		return err
	}
	_ = conn.Close() // The duplicate stays non-blocking, with Go's TCP_NODELAY and our keep-alives.
	millis := int(min(max(s.timeout.Milliseconds(), 1), math.MaxInt32))
	if err := unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, millis); err != nil {
		return errors.Join(os.NewSyscallError("setsockopt", err), unix.Close(fd))
	}
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) // It only buys speed.
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.watch(unix.EPOLL_CTL_ADD, fd, peer, s.peers[peer].wantsRoom); err != nil {
		return errors.Join(err, unix.Close(fd))
	}
	s.addLive(peer)
	s.peers[peer].swapFD(fd)
	return nil
}

func duplicate(conn *net.TCPConn) (fd int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return noFD, err
	}
	if err := raw.Control(func(old uintptr) { fd, err = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) }); err != nil {
		return noFD, err
	}
	return fd, os.NewSyscallError("fcntl", err)
}

func (s *sockets) fail(peer int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.peers[peer].err = err
	s.news = append(s.news, peer)
	s.addLive(peer)
	if len(s.news) == 1 {
		s.wakePoll()
	}
}

func (s *sockets) addLive(peer int) {
	s.live.Store(new(append(slices.Clip(*s.live.Load()), peer)))
}

func (s *sockets) removeLive(peer int) {
	s.live.Store(new(slices.DeleteFunc(slices.Clone(*s.live.Load()), func(p int) bool { return p == peer })))
}

func (s *sockets) write(peer int, head, body []byte, lent bool) (int, error) {
	sock := &s.peers[peer]
	if sock.fd() == noFD {
		if open, err := s.wantRoom(sock, len(head)+len(body) > 0); !open {
			return 0, err
		}
	}
	fd := sock.fd()
	var n int
	var errno unix.Errno
	if lent {
		n, errno = s.conduit.send(sock, head, body)
	} else {
		n, errno = send(fd, head, body)
	}
	if errno == unix.EFAULT { // The connection is not to blame, so the caller gets the signal that a copy would have raised.
		_ = bytes.Count(body, []byte{0})
	}
	if isFatal(errno) {
		sock.writeErr = cmp.Or(sock.writeErr, error(errno))
		return 0, errBroken(peer, errno) // What has arrived can still be read.
	}
	if short := n < len(head)+len(body); short != sock.wantsRoom {
		sock.wantsRoom = short
		if err := s.watch(unix.EPOLL_CTL_MOD, fd, peer, short); err != nil {
			return n, errBroken(peer, err)
		}
	}
	return n, nil
}

// wantRoom notes a write that found no connection, unless one has just opened.
func (s *sockets) wantRoom(sock *socket, short bool) (open bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sock.fd() != noFD {
		return true, nil
	}
	sock.wantsRoom = short
	return false, sock.err
}

func (s *sockets) read(peer int, p []byte) (int, error) {
	fd := s.peers[peer].fd()
	if fd == noFD {
		return 0, s.report(peer)
	}
	if len(p) == 0 {
		return 0, nil
	}
	n, errno := receive(fd, p)
	if errno == unix.EFAULT { // As in write.
		clear(p)
	}
	switch {
	case isFatal(errno):
		return 0, s.hangUp(peer, errno)
	case n == 0 && errno == 0:
		return 0, s.hangUp(peer, cmp.Or(s.peers[peer].writeErr, io.EOF))
	}
	return n, nil
}

func isFatal(errno unix.Errno) bool { return errno != 0 && errno != unix.EAGAIN && errno != unix.EINTR }

// report gives the error, if any, of a peer with no connection, which is then no longer news.
func (s *sockets) report(peer int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.news, peer); i >= 0 {
		s.news = slices.Delete(s.news, i, i+1)
		s.removeLive(peer)
		if len(s.news) == 0 {
			_, _ = unix.Read(s.bell, make([]byte, 8))
		}
	}
	return s.peers[peer].err
}

func (s *sockets) hangUp(peer int, cause error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	sock := &s.peers[peer]
	fd := sock.swapFD(noFD)
	// Closing alone would leave it in the set while a forked child has a copy.
	_ = s.watch(unix.EPOLL_CTL_DEL, fd, peer, false)
	_ = unix.Close(fd)
	s.removeLive(peer)
	sock.err = errBroken(peer, cause)
	return sock.err
}

func (s *sockets) ready(peers []int) []int {
	if live := *s.live.Load(); len(live) <= fewPeers {
		return append(peers, live...)
	}
	for _, event := range s.events[:pollEvents(s.epoll, s.events)] {
		switch {
		case event.Fd == bellEvent:
			s.mu.Lock()
			peers = append(peers, s.news...)
			s.mu.Unlock()
		case event.Events != unix.EPOLLOUT:
			peers = append(peers, int(event.Fd))
		}
	}
	return peers
}

func (s *sockets) idle() bool { return len(*s.live.Load()) == 0 }

func (s *sockets) close() {
	s.stop(s.wakePoll)
	var fds []int
	for _, peer := range *s.live.Load() {
		if fd := s.peers[peer].swapFD(noFD); fd != noFD {
			fds = append(fds, fd)
		}
	}
	s.live.Store(new([]int))
	s.conduit.close()
	_ = unix.Close(s.epoll)
	_ = unix.Close(s.bell)
	linger(fds, time.Now().Add(s.timeout))
}

// hasCaller reports whether a connection waits at l. Accept can't tell, for it asks for a descriptor first.
func hasCaller(l net.Listener) (waits bool) {
	if raw, err := l.(*net.TCPListener).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // It fails only when l is closed.
			n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			waits = n > 0
		})
	}
	return waits
}
