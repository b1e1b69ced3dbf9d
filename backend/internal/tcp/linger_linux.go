package tcp

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// No event says that bytes were acknowledged, so linger looks at these intervals. A peer that closes too ends the wait at once.
const firstLook, lastLook = 500 * time.Microsecond, 16 * time.Millisecond

// linger closes each socket once its bytes are safe. A closed socket answers
// unread or new data with a reset, and forgets what it had yet to deliver.
func linger(fds []int, deadline time.Time) {
	for _, fd := range fds {
		_ = unix.Shutdown(fd, unix.SHUT_WR)
	}
	scratch := make([]byte, 256<<10)
	for pause := firstLook; ; pause = min(2*pause, lastLook) {
		fds = slices.DeleteFunc(fds, func(fd int) bool {
			done := discard(fd, scratch) || delivered(fd) || silent(fd) || time.Now().After(deadline)
			if done {
				_ = unix.Close(fd)
			}
			return done
		})
		if len(fds) == 0 {
			return
		}
		awaitInput(fds, pause)
	}
}

func awaitInput(fds []int, limit time.Duration) {
	watched := make([]unix.PollFd, len(fds))
	for i, fd := range fds {
		watched[i] = unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}
	}
	if _, err := unix.Ppoll(watched, new(unix.NsecToTimespec(int64(limit))), nil); err != nil {
		time.Sleep(firstLook) // as when ulimit -n is below their number
	}
}

// discard reads what has come, so that a peer that is closing too gets on, and
// reports whether the peer has stopped listening.
func discard(fd int, scratch []byte) (ended bool) {
	for range 64 {
		if n, errno := receive(fd, scratch); n == 0 {
			return errno == 0 || isFatal(errno)
		}
	}
	return false
}

// delivered reports whether the peer's kernel has every byte. Linux lets the
// peer read them even after a reset.
func delivered(fd int) bool {
	unacknowledged, err := unix.IoctlGetInt(fd, unix.SIOCOUTQ)
	return err != nil || unacknowledged <= 1 // Our FIN counts as one.
}

// silent tells a host that has stopped answering from a peer that is slow to read.
func silent(fd int) bool {
	const tries, quietMillis = 3, 1000
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	return err != nil || max(info.Retransmits, info.Probes) >= tries && info.Last_ack_recv >= quietMillis
}
