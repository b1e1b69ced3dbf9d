//go:build ofi && cgo && linux

package fabric

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oriel-rma/oriel/backend/internal/transport"
	"github.com/oriel-rma/oriel/internal/awake"
	"github.com/oriel-rma/oriel/internal/errs"
)

// Config describes one rank's transport.
type Config struct {
	Rank, Size int
	Secret     []byte

	// Loopback says that the job is on one host: listen on loopback only, whatever Iface is.
	Loopback bool
	// Iface is ORIEL_IFACE: the name of an interface or a card, a subnet in CIDR form, or empty.
	Iface string
	// Card is one of Cards, to be tried first, or empty.
	Card string
	// HardwareOnly refuses the providers that run on sockets.
	HardwareOnly bool
	// Strict is for tests. It has any provider count as a card, and demand what
	// one does: registered local buffers, small messages and a read after each write.
	Strict bool

	// Timeout is ORIEL_PEER_TIMEOUT: a link breaks when its peer is silent for about this long.
	Timeout time.Duration

	Wake  transport.Wake
	Owner Owner
}

// Owner is the rank that a transport works for. Its methods must not call the transport.
type Owner interface {
	// Completed says that transfers have ended.
	Completed()
	// WakeWatchers says that a peer may have written registered memory.
	WakeWatchers()
	// Err is the job's failure, after which Close waits only briefly.
	Err() error
}

// strictMessage is the largest message of a Strict transport. It is odd, to split elements.
const strictMessage = 100_001

// Transport is a transport.Transport on libfabric. Once Read has returned a peer's error,
// Ready no longer names that peer.
type Transport struct {
	config                Config
	address               []byte
	packetSize, pieceSize int
	readsBack             bool        // a write is complete only once its last byte has been read back
	talking               atomic.Bool // open is not empty
	closeOnce             sync.Once

	mu sync.Mutex // covers every call of libfabric, and all below
	*endpoint
	unusable     error // why, before Start and after Close
	addresses    [][]byte
	destinations []uint64
	links        []*link // by rank, made when first needed

	open, readable, busy []*link
	cramped              []*link // those that want room
	completed            bool    // transfers have ended, and the owner has yet to hear

	contexts                               [contextCount]opContext
	spareReceives, spareSends, sparePieces stack
	inFlight                               int // sends and pieces

	registrations
	packets registration // their buffers, and sink
	sink    []byte       // where a byte that is read back goes

	driver
}

var _ transport.Transport = (*Transport)(nil)

// Listen opens this rank's endpoint, on the best provider that works. Packets wait there until Start.
func Listen(config Config) (*Transport, error) {
	if config.Rank < 0 || config.Rank >= config.Size || len(config.Secret) == 0 || config.Timeout <= 0 {
		return nil, errs.New(errs.Arg, "Fabric needs a rank in the job, a secret and a positive timeout, not rank %d of %d, %d bytes and %v",
			config.Rank, config.Size, len(config.Secret), config.Timeout)
	}
	var c *Transport
	err := withOffers(config.Size, func(offers []offer) error {
		setDefaults(jobDefaults(config.Secret))
		offers, first := choose(offers, config)
		for _, o := range offers {
			var err error
			if c, err = listenOn(o, config); err == nil {
				return nil
			}
			if o.isHardware() {
				err = withLockedMemory(err)
			}
			first = cmp.Or(first, err)
		}
		return first
	})
	if err != nil {
		return nil, errs.New(errs.Unsupported, "can't open the engine fabric: %v", err)
	}
	return c, nil
}

func listenOn(o offer, config Config) (*Transport, error) {
	e, err := openEndpoint(o, config.Size)
	if err != nil {
		return nil, err
	}
	if config.Strict {
		e.local, e.maxMessage = true, min(e.maxMessage, strictMessage)
	}
	c := &Transport{
		config: config, endpoint: e, address: e.newAddress(), links: make([]*link, config.Size),
		packetSize: min(maxPacket, e.maxMessage), pieceSize: min(maxPiece, e.maxMessage),
		// rxm accepts FI_DELIVERY_COMPLETE, but verbs completes a write when the target's card has it, which may be before its
		// memory does. A rank that hears of the write by another way could then miss it. A read is ordered behind it, and waits.
		readsBack: o.core() == "verbs" || config.Strict,
		unusable:  errs.New(errs.Other, "the Fabric transport has not been started"),
	}
	if c.packetSize <= payloadAt {
		err = fmt.Errorf("its messages have only %d bytes", e.maxMessage)
	} else if err = c.makeContexts(); err == nil {
		err = c.postReceives()
	}
	if err != nil {
		e.close()
		return nil, fmt.Errorf("%s on %s: %w", o.provider, o.domain, err)
	}
	return c, nil
}

// String names the provider and the card in use.
func (c *Transport) String() string { return c.provider + " on " + c.card }

// Address says where this rank listens, in under 512 bytes.
func (c *Transport) Address() []byte { return c.address }

// Start takes every rank's Address, by rank, and begins to serve. It is called once, before any Close.
func (c *Transport) Start(addresses [][]byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(addresses) != len(c.links) {
		return errs.New(errs.Arg, "got %d Fabric addresses for a job of %d ranks", len(addresses), len(c.links))
	}
	c.addresses, c.destinations = slices.Clone(addresses), make([]uint64, len(addresses))
	c.addresses[c.config.Rank] = c.address // our own nonce is what makes a proof fresh
	for peer, address := range c.addresses {
		name, err := c.nameIn(address, peer)
		if err != nil {
			return err
		}
		if c.destinations[peer], err = c.insert(name); err != nil {
			return errs.New(errs.Other, "%s refuses rank %d's address %x: %v", c.provider, peer, name, err)
		}
	}
	if err := c.startDriver(); err != nil {
		return errs.New(errs.Other, "can't watch libfabric's endpoint: %v", err)
	}
	c.unusable = nil
	return nil
}

// Greet returns once each of peers has answered, which shows that packets pass both ways. rxm
// reports no failure to connect, but tries again for ever, so it is a lack of answers that tells.
func (c *Transport) Greet(peers []int, timeout time.Duration) error {
	patience, cancel := awake.WithTimeout(context.Background(), timeout)
	defer cancel()
	for _, peer := range peers {
		for {
			c.mu.Lock()
			l := c.link(peer)
			l.use()
			c.progress()
			proven := l.proven
			c.unlock()
			if err := l.err(); err != nil {
				return withLockedMemory(errors.New(errs.Detail(err)))
			}
			if proven {
				break
			}
			if patience.Err() != nil {
				return withLockedMemory(fmt.Errorf("%v had no answer from rank %d within %v", c, peer, timeout))
			}
			time.Sleep(lastNap)
		}
	}
	return nil
}

// Write implements transport.Transport. All bytes are urgent here.
func (c *Transport) Write(peer int, head, body []byte, _ bool) (n int, err error) {
	c.mu.Lock()
	defer c.unlock()
	if c.unusable != nil {
		return 0, c.unusable
	}
	l := c.link(peer)
	l.use()
	for len(head)+len(body) > 0 && l.err() == nil {
		if !l.hasContext() {
			c.progress()
		}
		room := l.room()
		if room == 0 {
			break
		}
		ofHead := min(len(head), room)
		ofBody := min(len(body), room-ofHead)
		l.sendPacket(head[:ofHead], body[:ofBody])
		head, body, n = head[ofHead:], body[ofBody:], n+ofHead+ofBody
	}
	if err := l.err(); err != nil {
		l.lostWrite()
		return n, err
	}
	c.wantRoom(l, len(head)+len(body) > 0)
	return n, nil
}

// lostWrite makes sure that the reader hears of a failure that a writer has met.
func (l *link) lostWrite() {
	l.c.wantRoom(l, false)
	if l.sent == 0 && l.arrived == 0 {
		l.quiet = false
		l.noteReadable()
	}
}

func (c *Transport) wantRoom(l *link, wants bool) {
	switch {
	case wants == l.wantsRoom:
	case wants:
		c.cramped = append(c.cramped, l)
	default:
		c.cramped = slices.DeleteFunc(c.cramped, func(other *link) bool { return other == l })
	}
	l.wantsRoom = wants
}

// Read implements transport.Transport.
func (c *Transport) Read(peer int, p []byte) (int, error) {
	c.mu.Lock()
	defer c.unlock()
	if c.unusable != nil {
		return 0, c.unusable
	}
	l := c.link(peer)
	if l.unread() == 0 {
		c.progress()
	}
	if err := l.err(); err != nil && l.unread() == 0 {
		l.quiet = true
		c.wantRoom(l, false)
		return 0, err
	}
	n := l.take(p)
	if l.consumed-l.announced >= window/4 && l.err() == nil {
		l.owe(0)
	}
	return n, nil
}

// Ready implements transport.Transport. It also drives transfers, in both directions.
func (c *Transport) Ready(peers []int) []int {
	c.mu.Lock()
	defer c.unlock()
	if c.unusable != nil {
		return peers
	}
	c.polled = true
	c.progress()
	for _, l := range c.stillReadable() {
		peers = append(peers, l.peer)
	}
	return peers
}

func (c *Transport) stillReadable() []*link {
	c.readable = slices.DeleteFunc(c.readable, func(l *link) bool {
		l.readable = l.hasNews()
		return !l.readable
	})
	return c.readable
}

// Idle implements transport.Transport. It is true only until the first link opens.
func (c *Transport) Idle() bool { return !c.talking.Load() }
