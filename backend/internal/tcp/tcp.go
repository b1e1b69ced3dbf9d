// Package tcp is the transport between hosts: one connection for each pair of
// ranks that talk, opened on first use and proved with the job's secret.
package tcp

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/oriel-rma/oriel/backend/internal/transport"
	"github.com/oriel-rma/oriel/internal/auth"
	"github.com/oriel-rma/oriel/internal/errs"
)

// Config describes one rank's transport.
type Config struct {
	Rank, Size int
	Secret     []byte

	// Loopback says that the job is on one machine: listen on 127.0.0.1 only, whatever Iface is.
	Loopback bool

	// Iface is ORIEL_IFACE: an interface's name, a subnet in CIDR form, or empty for all.
	Iface string

	// Timeout is ORIEL_PEER_TIMEOUT. It bounds connecting and Close. A stream breaks
	// when its peer's host is silent for about this long, or takes no waiting byte.
	Timeout time.Duration

	Wake transport.Wake
	// Fail is told that this rank lacks what it needs to accept a connection.
	Fail func(error)
}

// streams moves bytes on connections once they are open. Its methods are those
// of transport.Transport, and two that any goroutine may call, one for each peer.
type streams interface {
	// adopt takes conn over, unless it fails.
	adopt(peer int, conn *net.TCPConn) error
	// fail says that there will be no connection.
	fail(peer int, err error)

	write(peer int, head, body []byte, lent bool) (int, error)
	read(peer int, p []byte) (int, error)
	ready(peers []int) []int
	idle() bool
	arm()
	close()
}

// Transport is a transport.Transport on TCP. Once Read has returned a peer's error,
// Ready no longer names that peer.
type Transport struct {
	config   Config
	listener net.Listener
	address  []byte
	subnets  []netip.Prefix // this host's addresses
	streams  streams

	addressOf func(peer int) []byte
	linksMu   sync.Mutex
	links     map[int]*link // by rank, made when first needed

	life       context.Context // ends with Close
	end        context.CancelFunc
	background sync.WaitGroup
	closeOnce  sync.Once

	// calls is held for reading around each use of a descriptor, so that Close
	// can't free one that is in use.
	calls    sync.RWMutex
	unusable error // why not, before Start and after Close
}

var _ transport.Transport = (*Transport)(nil)

// Listen opens this rank's port. Callers queue there until Start.
func Listen(config Config) (*Transport, error) { return listen(config, newNativeStreams) }

func listen(config Config, newStreams func(Config) (streams, error)) (*Transport, error) {
	if config.Rank < 0 || config.Rank >= config.Size || len(config.Secret) == 0 || config.Timeout <= 0 {
		return nil, errs.New(errs.Arg, "TCP needs a rank in the job, a secret and a positive timeout, not rank %d of %d, %d bytes and %v",
			config.Rank, config.Size, len(config.Secret), config.Timeout)
	}
	host, subnets, err := localAddresses(config)
	if err != nil {
		return nil, err
	}
	listenConfig := net.ListenConfig{KeepAliveConfig: keepAlive(config.Timeout)}
	listenConfig.SetMultipathTCP(false)
	listener, err := listenConfig.Listen(context.Background(), "tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return nil, errs.New(errs.Other, "can't open a TCP port: %v", err)
	}
	s, err := newStreams(config)
	if err != nil {
		_ = listener.Close()
		return nil, errs.New(errs.Other, "can't watch TCP connections: %v", err)
	}
	c := &Transport{
		config:   config,
		listener: listener,
		address:  formatAddress(subnets, uint16(listener.Addr().(*net.TCPAddr).Port)),
		subnets:  subnets,
		links:    map[int]*link{},
		streams:  s,
		unusable: errs.New(errs.Other, "the TCP transport has not been started"),
	}
	c.life, c.end = context.WithCancel(context.Background())
	return c, nil
}

// keepAlive probes an idle connection so as to give up after about timeout.
func keepAlive(timeout time.Duration) net.KeepAliveConfig {
	const probes = 5
	step := min(max(timeout/(probes+1), time.Second), time.Hour)
	return net.KeepAliveConfig{Enable: true, Idle: step, Interval: step, Count: probes}
}

// Address says where this rank listens, in under 512 bytes.
func (c *Transport) Address() []byte { return c.address }

// Start begins to accept connections. It is called once. AddressOf gives a peer's Address when that peer is dialled.
func (c *Transport) Start(addressOf func(peer int) []byte) error {
	c.calls.Lock()
	defer c.calls.Unlock()
	c.addressOf = addressOf
	if c.life.Err() == nil {
		c.unusable = nil
		c.background.Go(func() { auth.Serve(&watchedListener{Listener: c.listener, fail: c.config.Fail}, c.accept) })
	}
	return c.unusable
}

// Write implements transport.Transport. All bytes are urgent on a socket.
func (c *Transport) Write(peer int, head, body []byte, _ bool) (int, error) {
	return c.write(peer, head, body, false)
}

// Lend implements transport.Lender.
func (c *Transport) Lend(peer int, head, body []byte) (int, error) {
	return c.write(peer, head, body, true)
}

func (c *Transport) write(peer int, head, body []byte, lent bool) (int, error) {
	c.calls.RLock()
	defer c.calls.RUnlock()
	if c.unusable != nil {
		return 0, c.unusable
	}
	n, err := c.streams.write(peer, head, body, lent)
	if n == 0 && err == nil {
		c.want(peer)
	}
	return n, err
}

// Read implements transport.Transport.
func (c *Transport) Read(peer int, p []byte) (int, error) {
	c.calls.RLock()
	defer c.calls.RUnlock()
	if c.unusable != nil {
		return 0, c.unusable
	}
	return c.streams.read(peer, p)
}

// Ready implements transport.Transport.
func (c *Transport) Ready(peers []int) []int {
	c.calls.RLock()
	defer c.calls.RUnlock()
	if c.unusable != nil {
		return peers
	}
	return c.streams.ready(peers)
}

// Idle implements transport.Transport. It is true only with no connection and no error to report.
func (c *Transport) Idle() bool { return c.streams.idle() }

// Arm implements transport.Transport.
func (c *Transport) Arm() { c.streams.arm() }

// Close implements transport.Transport. It waits for any Wake that is running.
func (c *Transport) Close() (err error) {
	c.closeOnce.Do(func() {
		c.calls.Lock()
		c.unusable = errs.New(errs.Other, "the TCP transport is closed")
		c.end()
		c.calls.Unlock()
		err = c.listener.Close()
		c.background.Wait()
		c.streams.close()
	})
	return err
}

func errBroken(peer int, cause error) error {
	return errs.New(errs.ProcFailed, "the TCP connection to rank %d has ended: %v", peer, cause)
}
