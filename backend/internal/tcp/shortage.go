package tcp

import (
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/oriel-rma/oriel/backend/internal/transport"
)

// shortageGrace is how long a caller waits for this rank's program to give a descriptor back.
const shortageGrace = time.Second

// errShortage says that this rank could not do something for want of a resource of its own, if that is what err means.
func errShortage(action string, err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch errno {
	case syscall.EMFILE:
		return &transport.LocalError{Cause: fmt.Sprintf("it could not %s: %v (ulimit -n)", action, errno)}
	case syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM, syscall.ENOSPC:
		return &transport.LocalError{Cause: fmt.Sprintf("it could not %s: %v", action, errno)}
	default:
		return nil
	}
}

// watchedListener reports a shortage that keeps a caller waiting. The caller would only see silence, and after a long time.
type watchedListener struct {
	net.Listener
	fail  func(error)
	since time.Time // when that began, or zero
}

func (l *watchedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	switch shortage := errShortage("accept a peer's connection", err); {
	case shortage == nil || !hasCaller(l.Listener):
		l.since = time.Time{}
	case l.since.IsZero():
		l.since = time.Now()
	case time.Since(l.since) > shortageGrace:
		l.fail(shortage)
	}
	return conn, err
}
