package auth

import "golang.org/x/sys/unix"

// KnowsPeerUser reports whether SameUser can succeed on this system.
const KnowsPeerUser = true

func peerUser(fd int) (int, error) {
	cred, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return 0, err
	}
	return int(cred.Uid), nil
}
