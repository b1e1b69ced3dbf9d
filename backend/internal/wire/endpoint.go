package wire

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/host"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/backend/internal/ring"
	"github.com/oriel-rma/oriel/backend/internal/transport"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Job is where failures are recorded.
type Job interface {
	Failure() *host.Failure
	Fail(host.Failure) (first bool)
}

// Config is what an Endpoint stands on.
type Config struct {
	Size          int // of the job
	AtomicContext *memory.AtomicContext
	Job           Job
	// Local reaches the peers for which IsLocal is true, and Network, which may be nil, the others.
	Local, Network transport.Transport
	IsLocal        func(peer int) bool
}

// Endpoint is a rank's end of all its streams. One lock covers all of it. A poller that
// spins only tries that lock, and stands back while anyone waits for it.
type Endpoint struct {
	config     Config
	waiter     *wait.Waiter
	transports []transport.Transport
	rings      *ring.Transport // Local, if it is that

	held       atomic.Uint32
	line       sync.Mutex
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
	e := &Endpoint{config: c, waiter: c.AtomicContext.Waiter, transports: []transport.Transport{c.Local}, conns: make([]*conn, c.Size)}
	e.rings, _ = c.Local.(*ring.Transport)
	if c.Network != nil {
		e.transports = append(e.transports, c.Network)
	}
	return e
}

// The lock is a word and not a sync.Mutex, whose release costs a locked instruction.
func (e *Endpoint) lock() {
	if !e.held.CompareAndSwap(0, 1) {
		e.contend()
	}
	e.waiter.Annotator.Enter()
}

// contend lets one goroutine spin for the lock, and the rest sleep behind it.
func (e *Endpoint) contend() {
	e.contenders.Add(1)
	e.line.Lock()
	for e.waiter.SpinWithoutPolling(func() bool { return e.held.Load() == 0 && e.held.CompareAndSwap(0, 1) }) != nil {
		runtime.Gosched() // the lock is needed in a failed job too
	}
	e.line.Unlock()
	e.contenders.Add(-1)
}

func (e *Endpoint) unlock() {
	e.waiter.Annotator.Leave()
	cpu.StoreRelease(&e.held, 0)
}

func (e *Endpoint) conn(peer int) *conn {
	if c := e.conns[peer]; c != nil {
		return c
	}
	return e.open(peer)
}

func (e *Endpoint) open(peer int) *conn {
	c := &conn{e: e, peer: peer, transport: e.config.Local, credit: eagerCredit(e.config.Size)}
	c.patchable = -1
	if !e.config.IsLocal(peer) {
		c.transport, c.networked = e.config.Network, true
	}
	e.conns[peer], e.opened = c, append(e.opened, c)
	return c
}

// Poll serves what has arrived and sends what is waiting. Only if it insists does it wait for the lock.
func (e *Endpoint) Poll(insist bool) wait.Activity {
	var first *ring.Reader
	if e.rings != nil {
		first = e.rings.FirstReady()
	}
	if first == nil && e.idle() {
		return 0
	}
	if e.contenders.Load() != 0 || !e.held.CompareAndSwap(0, 1) {
		if !insist {
			return 0
		}
		e.contend()
	}
	e.waiter.Annotator.Enter()
	var activity wait.Activity
	if first != nil && !e.closed && e.serveSlot(first) {
		activity = wait.Moved
	}
	if !e.closed && (activity == 0 || !e.idle() || e.rings.FirstReady() != nil) {
		activity |= e.poll()
	}
	e.unlock()
	return activity
}

// idle reports whether a poll would find nothing, but for what FirstReady finds.
func (e *Endpoint) idle() bool {
	if e.pending.Load() || e.config.Network != nil && !e.config.Network.Idle() {
		return false
	}
	if e.rings != nil {
		return !e.rings.Called()
	}
	return e.config.Local.Idle()
}

func (e *Endpoint) poll() (activity wait.Activity) {
	for _, transport := range e.transports {
		e.ready = transport.Ready(e.ready[:0])
		for _, peer := range e.ready {
			if c := e.conn(peer); c.receive() {
				if activity |= wait.Moved; c.hasOutput() {
					c.push()
				}
			}
		}
	}
	if e.pending.Load() {
		if len(e.lockQueue) > 0 {
			activity |= e.retryLocks()
		}
		if activity |= e.flush(); len(e.dirty) == 0 && len(e.lockQueue) == 0 {
			e.pending.Store(false)
		}
	}
	return activity
}

func (e *Endpoint) flush() (activity wait.Activity) {
	stillDirty := e.dirty[:0]
	for _, c := range e.dirty {
		backlog := c.backlogged()
		moved := c.pump()
		switch {
		case moved && backlog:
			activity |= wait.Moved
		case moved:
			activity |= wait.Flushed
		}
		if c.dirty = c.hasOutput(); c.dirty {
			if stillDirty = append(stillDirty, c); moved {
				e.waiter.Door.WakeIdleProgress() // its turn is over, and this may be the poller's last poll
			}
		}
	}
	e.dirty = stillDirty
	return activity
}

// Close stops all use of the transports.
func (e *Endpoint) Close() {
	e.lock()
	defer e.unlock()
	e.closed = true
	for _, c := range e.opened {
		c.mute()
	}
}
