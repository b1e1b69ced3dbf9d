package boot

import (
	"time"

	"golang.org/x/sys/unix"
)

// awaitErrorsRead gives the reader of standard error, if that is a pipe, a short time to empty it.
func awaitErrorsRead() {
	var file unix.Stat_t
	if unix.Fstat(unix.Stderr, &file) != nil || file.Mode&unix.S_IFMT != unix.S_IFIFO {
		return
	}
	for deadline := time.Now().Add(400 * time.Millisecond); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if unread, err := unix.IoctlGetInt(unix.Stderr, unix.TIOCINQ); err != nil || unread == 0 {
			return
		}
	}
}
