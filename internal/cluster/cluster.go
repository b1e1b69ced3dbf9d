// Package cluster is an imaginary cluster, over whose hosts a test can spread a job of goroutines.
// Its network is in memory, and can be made to move in rounds, so that a test counts steps and not time.
package cluster

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// Cluster is the hosts of one job, and the network between them.
type Cluster struct {
	hosts []int // by rank

	mu       sync.Mutex
	ends     []*End // by rank
	inRounds bool
	inFlight []Packet
}

// Packet is what one Write has sent.
type Packet struct {
	From, To int
	Bytes    []byte
}

// New returns a cluster on which rank i runs on the host named hosts[i]. Unless
// inRounds is set, what a rank writes arrives at once; otherwise it waits for Deliver.
func New(hosts []int, inRounds bool) *Cluster {
	c := &Cluster{hosts: hosts, inRounds: inRounds}
	for rank := range hosts {
		c.ends = append(c.ends, &End{cluster: c, rank: rank, unread: map[int][]byte{}})
	}
	return c
}

// Host names the host of a rank. A nil Cluster has one host.
func (c *Cluster) Host(rank int) int {
	if c == nil {
		return 0
	}
	return c.hosts[rank]
}

// Listen returns a rank's end of the network, which calls wake as a transport does.
func (c *Cluster) Listen(rank int, wake func()) *End {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ends[rank].wake = wake
	return c.ends[rank]
}

// Deliver is one round: all that is in flight arrives. It returns those packets.
func (c *Cluster) Deliver() []Packet {
	c.mu.Lock()
	defer c.mu.Unlock()
	packets := c.inFlight
	c.inFlight = nil
	for _, p := range packets {
		c.ends[p.To].arrive(p)
	}
	return packets
}

// End is one rank's transport. Its cluster's lock covers it.
type End struct {
	cluster *Cluster
	rank    int
	wake    func()
	armed   bool
	unread  map[int][]byte // by peer; no entry is empty
	busy    atomic.Bool    // unread is not empty
}

func (e *End) arrive(p Packet) {
	e.unread[p.From] = append(e.unread[p.From], p.Bytes...)
	e.busy.Store(true)
	e.ring()
}

func (e *End) ring() {
	if e.armed && e.busy.Load() {
		e.armed = false
		go e.wake()
	}
}

// Write implements transport.Transport. There is always room.
func (e *End) Write(peer int, head, body []byte, _ bool) (int, error) {
	c, p := e.cluster, Packet{e.rank, peer, slices.Concat(head, body)}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case len(p.Bytes) == 0:
	case c.inRounds:
		c.inFlight = append(c.inFlight, p)
	default:
		c.ends[peer].arrive(p)
	}
	return len(p.Bytes), nil
}

// Read implements transport.Transport.
func (e *End) Read(peer int, p []byte) (int, error) {
	e.cluster.mu.Lock()
	defer e.cluster.mu.Unlock()
	n := copy(p, e.unread[peer])
	if e.unread[peer] = e.unread[peer][n:]; len(e.unread[peer]) == 0 {
		delete(e.unread, peer)
		e.busy.Store(len(e.unread) > 0)
	}
	return n, nil
}

// Ready implements transport.Transport.
func (e *End) Ready(peers []int) []int {
	e.cluster.mu.Lock()
	defer e.cluster.mu.Unlock()
	return append(peers, slices.Sorted(maps.Keys(e.unread))...)
}

// Idle implements transport.Transport.
func (e *End) Idle() bool { return !e.busy.Load() }

// Arm implements transport.Transport.
func (e *End) Arm() {
	e.cluster.mu.Lock()
	defer e.cluster.mu.Unlock()
	e.armed = true
	e.ring()
}

// Close implements transport.Transport. Peers don't notice it.
func (e *End) Close() error {
	e.cluster.mu.Lock()
	defer e.cluster.mu.Unlock()
	e.armed = false
	return nil
}

// Address is empty, since a rank is known by its number.
func (e *End) Address() []byte { return nil }
