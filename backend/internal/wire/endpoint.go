package wire

import (
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/carrier"
	"github.com/oriel-rma/oriel/backend/internal/direct"
	"github.com/oriel-rma/oriel/backend/internal/host"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Job is where failures are recorded.
type Job interface {
	Failure() *host.Failure
	Fail(host.Failure) (first bool)
}

// Config is what an Endpoint stands on.
type Config struct {
	Size  int // of the job
	Actor *direct.Actor
	Job   Job
	// Local reaches the peers for which IsLocal is true, and Network, which may be nil, the others.
	Local, Network carrier.Carrier
	IsLocal        func(peer int) bool
}

// Endpoint is a rank's end of all its streams. One lock covers all of it. A poller
// only tries that lock, and stands back while anyone waits for it.
type Endpoint struct {
	config   Config
	waiter   *wait.Waiter
	carriers []carrier.Carrier

	mu         sync.Mutex
	contenders atomic.Int32
	pending    atomic.Bool // dirty or lockQueue is not empty

	conns     []*conn // by peer
	opened    []*conn
	dirty     []*conn // those that may have something to write
	ready     []int
	inbox     []byte
	exposures exposures
	lockQueue []queuedLock
	matcher
	operations

	finalizing, aborted, closed bool
}

// NewEndpoint returns an endpoint with no stream open.
func NewEndpoint(c Config) *Endpoint {
	e := &Endpoint{config: c, waiter: c.Actor.Waiter, carriers: []carrier.Carrier{c.Local}, conns: make([]*conn, c.Size)}
	if c.Network != nil {
		e.carriers = append(e.carriers, c.Network)
	}
	return e
}

func (e *Endpoint) lock() {
	if !e.mu.TryLock() {
		e.contenders.Add(1)
		e.mu.Lock()
		e.contenders.Add(-1)
	}
	e.waiter.Order.Enter()
}

func (e *Endpoint) unlock() {
	e.waiter.Order.Leave()
	e.mu.Unlock()
}

func (e *Endpoint) conn(peer int) *conn {
	if c := e.conns[peer]; c != nil {
		return c
	}
	return e.open(peer)
}

func (e *Endpoint) open(peer int) *conn {
	c := &conn{e: e, peer: peer, carrier: e.config.Local, credit: eagerCredit(e.config.Size)}
	c.patchable = -1
	if !e.config.IsLocal(peer) {
		c.carrier, c.networked = e.config.Network, true
	}
	e.conns[peer], e.opened = c, append(e.opened, c)
	return c
}

// Poll serves what has arrived and sends what is waiting, without blocking.
func (e *Endpoint) Poll() wait.Activity {
	if !e.pending.Load() && e.config.Local.Idle() && (e.config.Network == nil || e.config.Network.Idle()) {
		return 0
	}
	if e.contenders.Load() != 0 || !e.mu.TryLock() {
		return wait.Busy
	}
	e.waiter.Order.Enter()
	defer e.unlock()
	if e.closed {
		return 0
	}
	var activity wait.Activity
	for _, carrier := range e.carriers {
		e.ready = carrier.Ready(e.ready[:0])
		for _, peer := range e.ready {
			if c := e.conn(peer); c.receive() {
				activity |= wait.Moved
				c.push()
			}
		}
	}
	if e.pending.Load() {
		activity |= e.retryLocks() | e.flush()
		if len(e.dirty) == 0 && len(e.lockQueue) == 0 {
			e.pending.Store(false)
		}
	}
	return activity
}

func (e *Endpoint) flush() (activity wait.Activity) {
	stillDirty := e.dirty[:0]
	for _, c := range e.dirty {
		backlog := len(c.unwritten)+len(c.body)+c.queue.Len()+c.streams.Len() > 0
		switch moved := c.pump(); {
		case moved && backlog:
			activity |= wait.Moved
		case moved:
			activity |= wait.Flushed
		}
		if c.dirty = c.hasOutput(); c.dirty {
			stillDirty = append(stillDirty, c)
		}
	}
	e.dirty = stillDirty
	return activity
}

// Close stops all use of the carriers.
func (e *Endpoint) Close() {
	e.lock()
	defer e.unlock()
	e.closed = true
	for _, c := range e.opened {
		c.mute()
	}
}
