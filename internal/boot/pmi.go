package boot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/oriel-rma/oriel/internal/auth"
	"github.com/oriel-rma/oriel/internal/awake"
	"github.com/oriel-rma/oriel/internal/boot/pmi"
	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/errs"
)

// joinPMI joins through a launcher's PMI-1 server, Oriel's own or another's.
func joinPMI(timeout time.Duration) (Job, error) {
	ctx, cancel := awake.WithTimeout(context.Background(), timeout)
	defer cancel()
	connect := dialPMI
	if os.Getenv("PMI_FD") != "" {
		connect = inheritPMI
	}
	conn, m, err := connect(ctx)
	var job Job
	if err == nil {
		err = within(ctx, conn, func() (err error) {
			job, err = greet(conn, m, timeout)
			return err
		})
	}
	if err != nil {
		return nil, pmiError(err, timeout)
	}
	return job, nil
}

// within runs talk on conn until ctx ends. Unless talk succeeds by then, it closes conn.
func within(ctx context.Context, conn io.Closer, talk func() error) error {
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err := talk()
	if !keep() {
		err = os.ErrDeadlineExceeded
	}
	if err != nil {
		_ = conn.Close()
	}
	return err
}

// dial is a net.Dialer's, with the error of a deadline when ctx ends.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil && ctx.Err() != nil {
		err = os.ErrDeadlineExceeded
	}
	return conn, err
}

func greet(conn *pmi.Conn, m member, timeout time.Duration) (Job, error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	welcome, err := conn.Call("response_to_init", "cmd=init pmi_version=1 pmi_subversion=1")
	if err != nil {
		return nil, err
	}
	if version, ours := welcome.Lookup("oriel"); ours {
		if version != pmi.Version {
			return nil, errs.New(errs.Other, "the launcher speaks version %.20s of Oriel's start-up protocol and this program version %s: build both from one release",
				version, pmi.Version)
		}
		return joinSupervised(conn, m, welcome, timeout)
	}
	return joinStore(conn, m, timeout)
}

func inheritPMI(context.Context) (_ *pmi.Conn, m member, err error) {
	if m.rank, err = intVariable("PMI_RANK"); err != nil {
		return nil, m, err
	}
	if m.size, err = intVariable("PMI_SIZE"); err != nil {
		return nil, m, err
	}
	fd, err := intVariable("PMI_FD")
	if err != nil {
		return nil, m, err
	}
	socket, err := adoptSocket(fd)
	if err != nil {
		return nil, m, errs.New(errs.Other, "PMI_FD=%d is not the launcher's socket (%v): a wrapper between the launcher and this program must leave it open; to run outside the job, unset PMI_FD and PMI_RANK", fd, err)
	}
	return pmi.NewConn(socket), m, nil
}

func dialPMI(ctx context.Context) (*pmi.Conn, member, error) {
	id, err := intVariable("PMI_ID")
	if err != nil {
		return nil, member{}, err
	}
	socket, err := dial(ctx, "tcp", os.Getenv("PMI_PORT"))
	if err != nil {
		return nil, member{}, fmt.Errorf("PMI_PORT: %w", err)
	}
	conn := pmi.NewConn(socket)
	var m member
	err = within(ctx, conn, func() (err error) {
		if m.secret, err = proveToLauncher(socket); err == nil {
			m.place, err = askPlace(conn, id)
		}
		return err
	})
	return conn, m, err
}

// proveToLauncher proves and returns the job's secret, if the port is that of Oriel's launcher.
func proveToLauncher(socket net.Conn) ([]byte, error) {
	secret, err := pmi.Decode(os.Getenv(pmi.SecretVariable))
	if err != nil || len(secret) == 0 {
		return nil, err
	}
	return secret, auth.ProveBoot(socket, secret, pmi.Purpose, time.Time{})
}

// askPlace is the opening that PMI-1 has on a port.
func askPlace(conn *pmi.Conn, id int) (at place, err error) {
	if _, err := conn.Call("initack", "cmd=initack pmiid=%d", id); err != nil {
		return at, err
	}
	var settings pmi.Line
	for range 3 { // size, rank and debug
		line, err := conn.Expect("set")
		if err != nil {
			return at, err
		}
		settings += line + " "
	}
	if at.size, err = settings.Int("size", 1, config.MaxRanks); err != nil {
		return at, err
	}
	at.rank, err = settings.Int("rank", 0, at.size-1)
	return at, err
}

func pmiError(err error, timeout time.Duration) error {
	if _, classed := errors.AsType[errs.Class](err); classed {
		return err
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return errs.New(errs.Other, "start-up did not finish within %v (ORIEL_START_TIMEOUT): some rank never arrived, and the launcher does not say which", timeout)
	}
	return errs.New(errs.Other, "start-up lost its PMI connection to the launcher: %v", err)
}

// tell sends a line that has no reply, and gives up if the launcher doesn't read. It
// waits long: a deadline that passes while this process waits for a core loses the line.
func tell(conn *pmi.Conn, format string, args ...any) {
	defer awake.AfterFunc(10*time.Second, func() { _ = conn.SetWriteDeadline(time.Now()) })()
	_ = conn.Send(format, args...)
}
