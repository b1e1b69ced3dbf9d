package tcp

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// lingerStep is how often linger looks, as no event says that bytes were acknowledged.
const lingerStep = 500 * time.Microsecond

// linger closes each socket once its bytes are safe. A closed socket answers
// unread or new data with a reset, and forgets what it had yet to deliver.
func linger(fds []int, deadline time.Time) {
	for _, fd := range fds {
		_ = unix.Shutdown(fd, unix.SHUT_WR)
	}
	scratch := make([]byte, 256<<10)
	for {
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
		time.Sleep(lingerStep)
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
