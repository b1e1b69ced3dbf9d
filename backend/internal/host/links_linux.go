package host

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// links is the connections between the convener and the others, by the rank at the other end.
type links struct {
	conns   map[int]*net.UnixConn
	epoll   *os.File // nil unless there are several
	watcher sync.WaitGroup
}

// watch calls ended for each rank that closes its end. Nothing more is sent, so a link is readable only then.
func (l *links) watch(ended func(rank int)) error {
	await := func(rank int) {
		if _, err := l.conns[rank].Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
			ended(rank)
		}
	}
	if len(l.conns) <= 1 {
		for rank := range l.conns {
			l.watcher.Go(func() { await(rank) })
		}
		return nil
	}
	if err := l.whenReadable(await); err != nil {
		return fmt.Errorf("watching %d ranks on this host: %w", len(l.conns), err)
	}
	return nil
}

// whenReadable calls f once for each link that can be read. A goroutine for each would cost the convener 3 KiB a rank.
func (l *links) whenReadable(f func(rank int)) error {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("epoll_create1", err)
	}
	err = unix.SetNonblock(epoll, true) // so that Go's poller waits for it, and no thread does
	l.epoll = os.NewFile(uintptr(epoll), "epoll")
	for rank, conn := range l.conns {
		raw, _ := conn.SyscallConn()       // Only a nil conn has none.
		_ = raw.Control(func(fd uintptr) { // It fails only after close.
			event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT, Fd: int32(rank)}
			err = cmp.Or(err, os.NewSyscallError("epoll_ctl", unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, int(fd), &event)))
		})
	}
	if err != nil {
		return err
	}
	raw, _ := l.epoll.SyscallConn() // Only a nil file has none.
	l.watcher.Go(func() {
		_ = raw.Read(func(uintptr) (done bool) { // It returns at close.
			var event [1]unix.EpollEvent
			for n, _ := unix.EpollWait(epoll, event[:], 0); n > 0; n, _ = unix.EpollWait(epoll, event[:], 0) {
				f(int(event[0].Fd))
			}
			return false
		})
	})
	return nil
}

func (l *links) close() {
	for _, conn := range l.conns {
		_ = conn.Close()
	}
	_ = l.epoll.Close() // A nil file only gives an error.
	l.watcher.Wait()
}
