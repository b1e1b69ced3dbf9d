package boot

import (
	"context"
	"math"
	"net"
	"sync"
	"time"

	"github.com/oriel-rma/oriel/internal/auth"
	"github.com/oriel-rma/oriel/internal/boot/pmi"
	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/errs"
)

// host is rank 0 at a rendezvous.
type host struct {
	member
	table    *pmi.Table
	timeout  time.Duration
	listener net.Listener
	open     context.Context // its end closes every caller's connection
	shut     context.CancelFunc

	mu      sync.Mutex
	joined  map[int]bool
	callers []*pmi.Conn
	claimed bool // a rank has been chosen to report the job's failure
	running sync.WaitGroup
}

func (r *rendezvous) host() (Job, error) {
	const spare = 32
	if limit := pmi.DescriptorLimit(); r.size+spare > limit {
		return nil, errs.New(errs.Other, "rank 0 needs %d open files to serve %d ranks, and ulimit -n allows %d", r.size+spare, r.size, limit)
	}
	listener, err := net.Listen(r.network, r.listen)
	if err != nil {
		return nil, errs.New(errs.Other, "rank 0 cannot serve the rendezvous at %s, which must be a free address on its host: %v", r.dial, err)
	}
	h := newHost(r.size, r.timeout, listener)
	h.running.Go(func() {
		auth.Serve(listener, func(g *auth.Guest) {
			if r.vet(g.Conn) == nil && g.VerifyBoot(r.derive("admission", nil), pmi.Purpose) == nil {
				h.serve(pmi.NewConn(g.Conn))
			}
		})
	})

	nonce := pmi.NewSecret()
	if _, err := h.Allgather(nonce); err != nil {
		_ = h.Close()
		return nil, err
	}
	h.secret = r.derive("job secret", nonce)
	return h, nil
}

func newHost(size int, timeout time.Duration, listener net.Listener) *host {
	open, shut := context.WithCancel(context.Background())
	return &host{
		member: member{place: place{0, size}}, table: pmi.NewTable(size), timeout: timeout, listener: listener,
		open: open, shut: shut, joined: map[int]bool{0: true},
	}
}

// serve attends to a caller that has proved the token.
func (h *host) serve(conn *pmi.Conn) {
	defer conn.Close()
	defer context.AfterFunc(h.open, func() { _ = conn.Close() })()
	hello, err := conn.Expect("hello")
	if err != nil {
		return
	}
	rank, err := h.register(hello)
	if err != nil {
		// Read the request first: closing on unread data would reset the connection.
		_, _ = conn.Receive()
		_ = conn.Refuse(err)
		return
	}
	h.mu.Lock()
	h.callers = append(h.callers, conn)
	h.mu.Unlock()
	h.table.Fail(h.attend(conn, rank))
}

// attend serves a rank's requests, and returns why it will make no more.
func (h *host) attend(conn *pmi.Conn, rank int) error {
	for {
		line, err := conn.Receive()
		if line.Cmd() == "abort" {
			status, _ := line.Int("exitcode", math.MinInt, math.MaxInt)
			return errAborted(rank, status)
		}
		if line.Cmd() == "claim" {
			h.claim(rank)
		} else if err != nil || line.Cmd() != "allgather" || h.table.Serve(conn, rank, line) != nil {
			return errLeft(rank)
		}
	}
}

func (h *host) register(hello pmi.Line) (rank int, err error) {
	size, err := hello.Int("size", 1, config.MaxRanks)
	if err != nil {
		return 0, err
	}
	if size != h.size {
		return 0, errs.New(errs.Arg, "this rank takes the job's size to be %d, but rank 0 takes it to be %d", size, h.size)
	}
	if rank, err = hello.Int("rank", 0, size-1); err != nil {
		return 0, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.joined[rank] {
		return 0, errs.New(errs.Arg, "another process has joined as rank %d already: each needs its own ORIEL_RANK", rank)
	}
	h.joined[rank] = true
	if len(h.joined) == h.size {
		_ = h.listener.Close()
	}
	return rank, nil
}

func (h *host) Allgather(value []byte) ([][]byte, error) {
	return h.table.Gather(0, value, h.timeout)
}

func (h *host) Contribute(value []byte) error {
	_, err := h.Allgather(value)
	return err
}

// claim chooses the first rank that asks to report the job's failure. It tells
// every rank at once, since this one may have exited by the time another asks.
func (h *host) claim(rank int) (chosen bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.claimed {
		return false
	}
	h.claimed = true
	for _, conn := range h.callers {
		tell(conn, "cmd=reporter rank=%d", rank)
	}
	return true
}

func (h *host) Report(string) bool { return !h.claim(0) }

func (h *host) Abort(status int) { h.table.Fail(errAborted(0, status)) }

func (h *host) Close() error {
	h.table.Fail(errLeft(0))
	_ = h.listener.Close() // closed already if everyone came
	h.shut()
	h.running.Wait()
	return nil
}
