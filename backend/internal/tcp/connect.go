package tcp

// Invariant: both ranks of a pair use the same connection, and neither writes
// on it before both have claimed it.
//
// A pair may have several proven connections, as both may dial, at several
// addresses. The lower rank claims the first that it sees and offers it; it
// declines the rest. The higher rank claims only what is offered, and confirms.
// A link is claimed once, by a connection or by the failure to get one. So a
// dial that fails late can't discard bytes that came on the peer's connection.

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"github.com/oriel-rma/oriel/internal/auth"
	"github.com/oriel-rma/oriel/internal/errs"
)

const (
	// stagger is how long one address is tried alone before the next joins in.
	stagger = 200 * time.Millisecond

	// maxDials is how often an address is dialled if it hangs up without a verdict,
	// as a crowded listener does to a slow caller.
	maxDials = 3
)

// What the ends say after the proof.
const (
	offer   = 'O'
	decline = 'D'
	confirm = 'C'
)

// A link's states.
const (
	unclaimed int32 = iota
	connected
	failed
)

var (
	errDeclined = errors.New("the peer chose another connection, which did not arrive")
	errClaimed  = errors.New("the link is already claimed")
)

// link is the opening of the stream to one peer.
type link struct {
	routes  []netip.AddrPort
	wanted  bool // Write has been called
	state   atomic.Int32
	opening context.Context // ends when the stream has opened or failed
	settled context.CancelFunc
}

func (l *link) claim(state int32) bool { return l.state.CompareAndSwap(unclaimed, state) }

// purpose binds a proof to both ranks, so that no other listener of the job accepts it.
func purpose(dialer, acceptor int) string {
	return fmt.Sprintf("tcp from rank %d to rank %d", dialer, acceptor)
}

// want dials peer in the background, unless peer has dialled first.
func (c *Transport) want(peer int) {
	l := &c.links[peer]
	l.wanted = true
	if l.state.Load() != unclaimed {
		return
	}
	c.background.Go(func() {
		failures := c.dialAll(peer)
		if l.claim(failed) {
			c.settle(peer, errs.New(errs.ProcFailed, "can't reach rank %d over TCP (ORIEL_IFACE=%q, ORIEL_PEER_TIMEOUT=%v): %s",
				peer, c.config.Iface, c.config.Timeout, strings.Join(failures, "; ")))
		}
	})
}

// settle tells the owner that the stream has opened, or why it never will.
func (c *Transport) settle(peer int, err error) {
	if err != nil {
		c.streams.fail(peer, err)
	}
	c.links[peer].settled()
	if c.life.Err() == nil {
		c.config.Wake()
	}
}

// dialAll tries peer's addresses until the link settles or all have failed, and says how they did.
func (c *Transport) dialAll(peer int) (failures []string) {
	l := &c.links[peer]
	if len(l.routes) == 0 {
		return []string{"it has no address"}
	}
	ctx, cancel := context.WithTimeout(l.opening, c.config.Timeout)
	defer cancel()
	sortRoutes(l.routes, c.subnets)
	headStart := min(stagger, c.config.Timeout/time.Duration(2*len(l.routes)))
	results := make(chan string)
	for started := 0; len(failures) < len(l.routes); {
		var next <-chan time.Time
		if started < len(l.routes) {
			route := l.routes[started]
			go func() { results <- fmt.Sprintf("at %v: %v", route, c.dial(ctx, peer, route)) }()
			started++
			next = time.After(headStart)
		}
		select {
		case failure := <-results:
			failures = append(failures, failure)
		case <-next:
		}
	}
	return failures
}

func (c *Transport) dial(ctx context.Context, peer int, route netip.AddrPort) error {
	dialer := net.Dialer{KeepAliveConfig: keepAlive(c.config.Timeout)}
	for dials := 1; ; dials++ {
		conn, err := dialer.DialContext(ctx, "tcp", route.String())
		if err != nil {
			return err
		}
		err = c.open(ctx, peer, conn, func() error { return c.prove(peer, conn) })
		switch {
		case errors.Is(err, errDeclined):
			<-ctx.Done()
			return err
		case err == nil, errors.Is(err, auth.ErrSecret), errors.Is(err, auth.ErrVersion), dials == maxDials:
			return err
		case ctx.Err() != nil:
			return errors.New("no answer in time")
		}
	}
}

// prove starts with our rank, which the acceptor needs to know the purpose.
func (c *Transport) prove(peer int, conn net.Conn) error {
	if err := binary.Write(conn, binary.BigEndian, uint32(c.config.Rank)); err != nil {
		return err
	}
	return auth.Prove(conn, c.config.Secret, purpose(c.config.Rank, peer), time.Time{})
}

func (c *Transport) accept(guest *auth.Guest) {
	var claimed uint32
	if binary.Read(guest.Conn, binary.BigEndian, &claimed) != nil {
		return
	}
	peer := int(claimed)
	if guest.Verify(c.config.Secret, purpose(peer, c.config.Rank)) != nil {
		return
	}
	if peer >= c.config.Size || peer == c.config.Rank {
		_ = guest.Conn.Close()
		return
	}
	ctx, cancel := context.WithTimeout(c.life, c.config.Timeout)
	defer cancel()
	_ = c.open(ctx, peer, guest.Conn, func() error { return nil }) // The dialer reports a failure.
}

// open makes conn the stream to peer, or closes it. It gives up when ctx ends.
func (c *Transport) open(ctx context.Context, peer int, conn net.Conn, prove func() error) error {
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	claimed, err := false, prove()
	if err == nil {
		claimed, err = c.agree(peer, conn)
	}
	if !keep() {
		err = errors.Join(err, ctx.Err())
	}
	if err == nil {
		err = c.streams.adopt(peer, conn.(*net.TCPConn))
	}
	if err != nil {
		_ = conn.Close()
	}
	if claimed {
		if err != nil {
			err = errBroken(peer, err)
		}
		c.settle(peer, err)
	}
	return err
}

// agree settles with peer whether conn is the pair's connection.
func (c *Transport) agree(peer int, conn net.Conn) (claimed bool, err error) {
	l := &c.links[peer]
	if c.config.Rank > peer {
		if err := hear(conn, offer); err != nil {
			return false, err
		}
		if !l.claim(connected) {
			return false, errClaimed
		}
		return true, say(conn, confirm)
	}
	if !l.claim(connected) {
		if l.state.Load() == connected {
			_ = say(conn, decline)
		}
		return false, errClaimed
	}
	if err := say(conn, offer); err != nil {
		return true, err
	}
	return true, hear(conn, confirm)
}

func say(conn net.Conn, word byte) error {
	_, err := conn.Write([]byte{word})
	return err
}

func hear(conn net.Conn, want byte) error {
	var word [1]byte
	if _, err := io.ReadFull(conn, word[:]); err != nil {
		return err
	}
	if word[0] != want {
		return errDeclined
	}
	return nil
}
