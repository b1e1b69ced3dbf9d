package auth

import "golang.org/x/sys/unix"

// KnowsPeerUser reports whether SameUser can succeed on this system.
const KnowsPeerUser = true

func peerUser(fd int) (int, error) {
	cred, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, err
	}
	return int(cred.Uid), nil
}
