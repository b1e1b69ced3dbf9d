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
	Rank, Size    int // in the job
	AtomicContext *memory.AtomicContext
	Job           Job
	// Local reaches the peers for which IsLocal is true, and Network, which may be nil, the others.
	Local, Network transport.Transport
	IsLocal        func(peer int) bool
}

// Endpoint is a rank's end of all its streams. One lock covers the endpoint, its conns and its
// ports, except for their atomic fields, which a wait reads without the lock.
type Endpoint struct {
	config Config
	waiter *wait.Waiter
	rings  *ring.Transport // the local transport, if it is that; see stream_ring.go

	held       atomic.Uint32 // the lock
	line       sync.Mutex    // where all contenders but one sleep
	contenders atomic.Int32
	hasWork    atomic.Bool // dirty, queues or lockQueue is not empty

	conns  []*conn // by peer
	opened []*conn
	dirty  []*conn          // those that may have something to write
	queues []*Queue         // those that hold operations
	ready  []int            // scratch space for Transport.Ready
	inbox  *[inboxSize]byte // scratch space for Transport.Read

	regions   registry
	messages  messagePool
	matcher   matcher
	lockQueue []queuedLock

	finalizing, closed bool
	mayFault           bool // see segv.go
}

// conn is the pair of streams to one peer, with each protocol's state for that peer.
type conn struct {
	e         *Endpoint
	peer      int
	transport transport.Transport
	lender    transport.Lender // the transport, if it is one
	networked bool

	out outbound
	in  inbound
	ringEnds

	originState
	serverState
	messageState
	lockState
	shutdownState
}

// NewEndpoint returns an endpoint with no stream open.
func NewEndpoint(c Config) *Endpoint {
	e := &Endpoint{config: c, waiter: c.AtomicContext.Waiter, conns: make([]*conn, c.Size), inbox: new([inboxSize]byte)}
	e.rings, _ = c.Local.(*ring.Transport)
	e.regions.byID = map[uint32]*RegisteredRegion{}
	return e
}

// lock uses a word and not a sync.Mutex, whose release costs a locked instruction.
func (e *Endpoint) lock() {
	if !e.held.CompareAndSwap(0, 1) {
		e.lockSlow()
	}
	e.waiter.Annotator.Enter()
}

// lockSlow lets one goroutine spin for the lock, and the rest sleep behind it.
func (e *Endpoint) lockSlow() {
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
	c := &conn{e: e, peer: peer, transport: e.config.Local}
	if !e.config.IsLocal(peer) {
		c.transport, c.networked = e.config.Network, true
		c.lender, _ = c.transport.(transport.Lender)
	}
	c.lastOperation, c.credit = notInBatch, eagerCredit(e.config.Size)
	c.leases, c.faults.byRegion = map[uint32]*Port{}, map[uint32]map[uint64]fault{}
	e.conns[peer], e.opened = c, append(e.opened, c)
	return c
}

// Connect starts to open the streams to those of peers that are on the network, and waits for none.
func (e *Endpoint) Connect(peers []int) {
	e.lock()
	defer e.unlock()
	for _, peer := range peers {
		if e.conns[peer] == nil && !e.closed && !e.config.IsLocal(peer) {
			_, _ = e.open(peer).transport.Write(peer, nil, nil, false) // the reader meets any error
		}
	}
}

// await waits for something that c's peer has to do.
func (c *conn) await(why wait.Reason, done func() bool) error {
	return c.e.waiter.Until(why, func() int { return c.peer }, done)
}

// Poll serves what has arrived and sends what is waiting. Unless it insists, it stands back
// while another goroutine holds the lock or waits for it, so that a spinning poller delays no call.
func (e *Endpoint) Poll(insist bool) (activity wait.Activity) {
	var first *ring.Reader
	var local bool
	if e.rings != nil {
		first = e.rings.FirstReady()
		local = first != nil || e.rings.HasCells()
	} else {
		local = !e.config.Local.Idle()
	}
	network := e.config.Network != nil && !e.config.Network.Idle()
	if !local && !network && !e.hasWork.Load() {
		return 0
	}
	if e.contenders.Load() != 0 || !e.held.CompareAndSwap(0, 1) {
		if !insist {
			return 0
		}
		e.lockSlow()
	}
	e.waiter.Annotator.Enter()
	if first != nil && !e.closed && e.serveRing(first) {
		activity = wait.Moved
		local = !e.rings.Idle()
	}
	if local && !e.closed {
		activity |= e.readFrom(e.config.Local)
	}
	if network && !e.closed {
		activity |= e.readFrom(e.config.Network)
	}
	if e.hasWork.Load() && !e.closed {
		activity |= e.retryLocks()
		if len(e.queues) > 0 {
			activity |= e.feedQueues()
		}
		activity |= e.writeDirty()
		e.hasWork.Store(len(e.dirty)+len(e.queues)+len(e.lockQueue) > 0)
	}
	e.unlock()
	return activity
}

// readFrom serves the streams of t that have input, and sends the replies.
func (e *Endpoint) readFrom(t transport.Transport) (activity wait.Activity) {
	e.ready = t.Ready(e.ready[:0])
	for _, peer := range e.ready {
		if c := e.conn(peer); c.receiveSafely() {
			if activity = wait.Moved; c.hasOutput() {
				c.push()
			}
		}
	}
	return activity
}

// writeDirty gives each conn that has output a turn to write.
func (e *Endpoint) writeDirty() (activity wait.Activity) {
	stillDirty := e.dirty[:0]
	for _, c := range e.dirty {
		backlog := c.backlogged()
		moved := c.write()
		switch {
		case moved && backlog:
			activity |= wait.Moved
		case moved:
			activity |= wait.Flushed
		}
		if c.out.dirty = c.hasOutput(); c.out.dirty {
			if stillDirty = append(stillDirty, c); moved {
				e.waiter.Door.WakeIdleProgress() // its turn is over, and this may be the poller's last poll
			}
		}
	}
	e.dirty = stillDirty
	return activity
}
