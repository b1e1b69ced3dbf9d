package boot

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"net"
	"os"
	"time"

	"github.com/oriel-rma/oriel/internal/auth"
	"github.com/oriel-rma/oriel/internal/awake"
	"github.com/oriel-rma/oriel/internal/boot/pmi"
	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/errs"
)

// rendezvous is a socket that rank 0 serves and the other ranks call.
//
// A caller proves the token, sends cmd=hello rank=R size=N and joins a first
// allgather. That one tells everyone that all are in, and carries rank 0's
// nonce, from which each derives the job's secret. The connections stay open, and
// a rank that would report a failure sends cmd=claim, so that only one does.
type rendezvous struct {
	place
	network string
	listen  string // the address as rank 0 binds it
	dial    string // the address as the others know it
	token   string
	timeout time.Duration
}

// joinRendezvous meets the other ranks at ORIEL_ADDR.
func joinRendezvous(cfg config.Config, at place) (Job, error) {
	if err := at.check(); err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(cfg.Addr)
	switch {
	case cfg.Token == "":
		return nil, errs.New(errs.Arg, "ORIEL_TOKEN is not set: the rendezvous needs a secret, the same on every rank, to keep others out of the job")
	case at.size == 1:
		return InProcess(1)[0], nil
	case err != nil:
		return nil, errs.New(errs.Arg, "ORIEL_ADDR is not set: the rendezvous needs a HOST:PORT on rank 0's host, the same on every rank")
	}
	r := rendezvous{place: at, network: "tcp", listen: cfg.Addr, dial: cfg.Addr, token: cfg.Token, timeout: cfg.StartTimeout}
	if net.ParseIP(host) == nil && host != "localhost" {
		// On its own host, a name often means loopback, or nothing yet.
		r.listen = ":" + port
	}
	return r.join()
}

// checkNoRendezvous refuses half a rendezvous, which would run as many jobs of one rank.
func checkNoRendezvous(cfg config.Config) error {
	exportedForSrun := cfg.Rank == config.NoRank && os.Getenv("SLURM_JOB_ID") != ""
	if exportedForSrun || cfg.Rank == config.NoRank && cfg.Size == 0 && cfg.Addr == "" {
		return nil
	}
	missing := "ORIEL_RANK"
	if cfg.Rank != config.NoRank {
		missing = "ORIEL_SIZE"
	}
	return errs.New(errs.Arg, "%s is not set: the rendezvous needs ORIEL_RANK, ORIEL_SIZE, ORIEL_ADDR and ORIEL_TOKEN, and a plain run none of them", missing)
}

func (r *rendezvous) join() (Job, error) {
	if r.rank == 0 {
		return r.host()
	}
	conn, err := r.call()
	if err != nil {
		return nil, err
	}
	_ = conn.Send("cmd=hello rank=%d size=%d", r.rank, r.size) // if the connection broke, the link sees it too
	l := newLink(conn, member{place: r.place}, "rank 0", r.timeout)
	values, err := l.gather(nil, 1)
	if err != nil {
		_ = l.Close()
		return nil, err
	}
	l.secret = r.derive("job secret", values[0])
	return l, nil
}

func (r *rendezvous) derive(purpose string, nonce []byte) []byte {
	mac := hmac.New(sha256.New, []byte(r.token))
	mac.Write([]byte("oriel " + purpose))
	mac.Write(nonce)
	return mac.Sum(nil)
}

// vet checks the user at the other end of a local socket, whose name and token are no secret.
func (r *rendezvous) vet(conn net.Conn) error {
	if r.network == "unix" {
		return auth.SameUser(conn)
	}
	return nil
}

// call tries until rank 0 answers, for it may start later than this rank.
func (r *rendezvous) call() (*pmi.Conn, error) {
	const longestPause = 250 * time.Millisecond
	ctx, cancel := awake.WithTimeout(context.Background(), r.timeout)
	defer cancel()
	var why error
	for pause := time.Millisecond; ; pause = min(pause*3/2, longestPause) {
		conn, err := r.callOnce(ctx)
		switch {
		case err == nil:
			return pmi.NewConn(conn), nil
		case errors.Is(err, auth.ErrSecret):
			return nil, errs.New(errs.Other, "the rendezvous at %s has another ORIEL_TOKEN: give every rank the same one, and each job its own address", r.dial)
		case errors.Is(err, auth.ErrVersion), errors.Is(err, auth.ErrUser):
			return nil, errs.New(errs.Other, "cannot join the rendezvous at %s: %s", r.dial, errs.Detail(err))
		case why == nil || ctx.Err() == nil: // a try that was cut short says less than the one before
			why = err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, errs.New(errs.Other, "rank 0 did not arrive at %s within %v (ORIEL_START_TIMEOUT): %s", r.dial, r.timeout, errs.Detail(why))
		}
	}
}

func (r *rendezvous) callOnce(ctx context.Context) (net.Conn, error) {
	conn, err := dial(ctx, r.network, r.dial)
	if err != nil {
		return nil, err
	}
	return conn, within(ctx, conn, func() error {
		if err := r.vet(conn); err != nil {
			return err
		}
		return auth.ProveBoot(conn, r.derive("admission", nil), pmi.Purpose, time.Time{})
	})
}
