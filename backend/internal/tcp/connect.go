package tcp

// Invariant: both ranks of a pair use the same connection, and nobody waits for a guest that has not proved itself.
//
// A pair may start several connections, as both may dial, at several addresses. Usually the choice costs no
// message: an acceptor answers every good ticket until it has a connection, and the dialer gives its proof on
// only one, where it may write at once. But once the lower rank has answered a ticket, the higher may choose that
// connection at any moment. So on the lower rank's own dials it then asks, and the higher rank chooses there too.
//
// A link is claimed once, by a connection or by the failure to get one. So a
// dial that fails late can't discard bytes that came on the peer's connection.

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oriel-rma/oriel/internal/auth"
	"github.com/oriel-rma/oriel/internal/awake"
	"github.com/oriel-rma/oriel/internal/errs"
)

const (
	// stagger is how long one address is tried alone before the next joins in.
	stagger = 200 * time.Millisecond

	// maxDials is how often an address is dialled if it hangs up without a verdict,
	// as a crowded listener does to a slow caller.
	maxDials = 3
)

var errClaimed = errors.New("the link is already claimed")

// link is the opening of the stream to one peer.
type link struct {
	wanted  atomic.Bool // Write has been called
	claimed atomic.Bool
	opening context.Context // ends when the stream has opened or failed
	settled context.CancelFunc

	// guests is held for reading from an acceptor's answer to the end of that handshake.
	guests sync.RWMutex

	mu       sync.Mutex // orders an acceptor's answer and a dialer's choice
	answered bool
}

// answer precedes an acceptor's proof.
func (l *link) answer() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.claimed.Load() {
		return errClaimed
	}
	l.answered = true
	return nil
}

// choose precedes a dialer's proof. It claims the link, unless the choice is the acceptor's.
func (l *link) choose(lower bool, claim func() error) (ask bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if lower && l.answered && !l.claimed.Load() {
		return true, nil
	}
	return false, claim()
}

func (c *Transport) link(peer int) *link {
	c.linksMu.Lock()
	defer c.linksMu.Unlock()
	if c.links[peer] == nil {
		l := new(link)
		l.opening, l.settled = context.WithCancel(c.life)
		c.links[peer] = l
	}
	return c.links[peer]
}

// purpose binds a proof to both ranks, so that no other listener of the job accepts it.
func purpose(dialer, acceptor int) string {
	return fmt.Sprintf("tcp from rank %d to rank %d", dialer, acceptor)
}

// want dials peer in the background, unless peer has dialled first.
func (c *Transport) want(peer int) {
	l := c.link(peer)
	if l.wanted.Swap(true) || l.claimed.Load() {
		return
	}
	c.background.Go(func() {
		err := c.dialAll(peer, l)
		if l.opening.Err() != nil {
			return
		}
		l.guests.Lock() // The peer's own dial may be about to succeed.
		defer l.guests.Unlock()
		if !l.claimed.Swap(true) {
			c.settle(peer, l, err)
		}
	})
}

// settle tells the owner that the stream has opened, or why it never will.
func (c *Transport) settle(peer int, l *link, err error) {
	if err != nil {
		c.streams.fail(peer, err)
	}
	l.settled()
	if c.life.Err() == nil {
		c.config.Wake()
	}
}

// dialAll tries peer's addresses until the link settles or all have failed, and says how they did.
func (c *Transport) dialAll(peer int, l *link) error {
	unreachable := func(why string) error {
		return errs.New(errs.ProcFailed, "can't reach rank %d over TCP (ORIEL_IFACE=%q, ORIEL_PEER_TIMEOUT=%v): %s",
			peer, c.config.Iface, c.config.Timeout, why)
	}
	routes, err := parseAddress(c.addressOf(peer))
	switch {
	case err != nil:
		return unreachable(fmt.Sprintf("its address %q is not a list of ip:port", c.addressOf(peer)))
	case len(routes) == 0:
		return unreachable("it has no address")
	}
	ctx, cancel := awake.WithTimeout(l.opening, c.config.Timeout)
	defer cancel()
	sortRoutes(routes, c.subnets)
	headStart := min(stagger, c.config.Timeout/time.Duration(2*len(routes)))
	results := make(chan error)
	var failures []string
	var shortage error
	for started := 0; len(failures) < len(routes); {
		var next <-chan time.Time
		if started < len(routes) {
			route := routes[started]
			go func() { results <- fmt.Errorf("at %v: %w", route, c.dial(ctx, peer, l, route)) }()
			started++
			next = time.After(headStart)
		}
		select {
		case failure := <-results:
			failures = append(failures, failure.Error())
			shortage = cmp.Or(shortage, errShortage(fmt.Sprint("connect to rank ", peer), failure))
		case <-next:
		}
	}
	return cmp.Or(shortage, unreachable(strings.Join(failures, "; ")))
}

var errNoAnswer = errors.New("no answer in time")

func (c *Transport) dial(ctx context.Context, peer int, l *link, route netip.AddrPort) error {
	dialer := net.Dialer{KeepAliveConfig: keepAlive(c.config.Timeout)}
	for dials := 1; ; dials++ {
		conn, err := dialer.DialContext(ctx, "tcp", route.String())
		if err != nil && ctx.Err() != nil {
			return errNoAnswer
		} else if err != nil {
			return err
		}
		err = c.open(ctx, peer, l, conn, func(claim func() error) error {
			// Our rank comes first, because the acceptor needs it to know the purpose.
			if err := binary.Write(conn, binary.BigEndian, uint32(c.config.Rank)); err != nil {
				return err
			}
			return auth.Prove(conn, c.config.Secret, purpose(c.config.Rank, peer), time.Time{}, func() (bool, error) {
				return l.choose(c.config.Rank < peer, claim)
			})
		})
		if err != nil {
			_ = conn.Close()
		}
		switch {
		case l.claimed.Load(), errors.Is(err, auth.ErrSecret), errors.Is(err, auth.ErrVersion), dials == maxDials:
			return err
		case ctx.Err() != nil:
			return errNoAnswer
		}
	}
}

func (c *Transport) accept(guest *auth.Guest) {
	var claimed uint32
	if binary.Read(guest.Conn, binary.BigEndian, &claimed) != nil || claimed >= uint32(c.config.Size) || int(claimed) == c.config.Rank {
		return
	}
	peer := int(claimed)
	ctx, cancel := awake.WithTimeout(c.life, c.config.Timeout)
	defer cancel()
	l, isGuest := c.link(peer), false
	err := c.open(ctx, peer, l, guest.Conn, func(claim func() error) error {
		return guest.Verify(c.config.Secret, purpose(peer, c.config.Rank), func() error {
			l.guests.RLock()
			isGuest = true
			if err := l.answer(); err != nil {
				return err
			}
			// A rank that has our proof can't dial again, so it gets a rank's time, which ctx bounds.
			return guest.Conn.SetDeadline(time.Time{})
		}, claim)
	})
	if isGuest {
		l.guests.RUnlock()
	}
	if errors.Is(err, errClaimed) {
		// The dialer hangs up once it has the chosen connection. Were we first, it would dial again.
		_, _ = guest.Conn.Read(make([]byte, 1))
	}
	if err != nil {
		_ = guest.Conn.Close() // The dialer reports a failure.
	}
}

// open runs one side of the handshake, and makes conn the stream to peer. It gives up when ctx ends.
// The handshake claims the link before it tells the peer that conn is the one, and a failure after that is the link's.
func (c *Transport) open(ctx context.Context, peer int, l *link, conn net.Conn, shake func(claim func() error) error) error {
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	chosen := false
	claim := func() error {
		if chosen = chosen || !l.claimed.Swap(true); !chosen {
			return errClaimed
		}
		return nil
	}
	err := shake(claim)
	if !keep() {
		err = ctx.Err()
	} else if err == nil {
		err = claim()
	}
	if !chosen {
		return err
	}
	if err == nil {
		err = c.streams.adopt(peer, conn.(*net.TCPConn))
	}
	if err != nil {
		err = cmp.Or(errShortage(fmt.Sprint("keep its connection to rank ", peer), err), errBroken(peer, err))
	}
	c.settle(peer, l, err)
	return err
}
