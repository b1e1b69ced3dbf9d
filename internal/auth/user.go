package auth

import (
	"errors"
	"net"
	"os"
)

// ErrUser means that a local socket's other end is not this process's user.
var ErrUser = errors.New("the socket's other end belongs to another user")

// SameUser returns nil if conn is a local socket whose other end is this process's user.
func SameUser(conn net.Conn) error {
	local, ok := conn.(*net.UnixConn)
	if !ok {
		return ErrUser
	}
	raw, err := local.SyscallConn()
	if err != nil {
		return err
	}
	var user int
	var userErr error
	err = raw.Control(func(fd uintptr) { user, userErr = peerUser(int(fd)) })
	if err = errors.Join(err, userErr); err == nil && user != os.Geteuid() {
		return ErrUser
	}
	return err
}
