package wire

import (
	"cmp"
	"slices"
	"time"

	"github.com/oriel-rma/oriel/backend/internal/rwlock"
	"github.com/oriel-rma/oriel/internal/wait"
)

// The replies to a lock frame.
const (
	timedOut byte = iota
	granted
	leased
)

// ForLock is the reason of a wait for a window's lock.
var ForLock = wait.Reason{Text: "a lock that another rank holds"}

// lockState is what a conn knows of locks.
type lockState struct {
	leases map[uint32]*Port // by region, the ports that have a lease from the peer or have asked for one
}

// queuedLock is a peer's wait for one of this rank's locks.
type queuedLock struct {
	rwlock.Waiter
	region *RegisteredRegion
	conn   *conn
	caller handle
}

const maxQueuedLocks = 1 << 20

func lockFlags(exclusive bool) flags {
	if exclusive {
		return exclusiveLock
	}
	return 0
}

// Lock takes the peer's lock, unless that takes longer than timeout.
func (p *Port) Lock(exclusive bool, timeout time.Duration) (acquired bool, err error) {
	resumed, ask := p.resumeLease(exclusive)
	if resumed {
		return true, nil
	}
	f := callFrame{header: header{kind: lockKind, flags: lockFlags(exclusive)}, timeout: timeout}
	if ask {
		f.flags |= wantsLease
	}
	var reply [1]byte
	if err = p.call(f, ForLock, reply[:]); ask {
		p.settleLease(reply[0] == leased)
	}
	return reply[0] != timedOut, err
}

// Unlock completes the port's operations and gives up the peer's lock, in one round trip if it can.
// If the job fails first the lock stays held, or the next holder could take half a put for a whole one.
func (p *Port) Unlock(exclusive bool) error {
	if p.closeLease() {
		if err := p.awaitOperations(); err != nil {
			return err
		}
		p.cacheLease()
		return cmp.Or(p.flushFault(), p.e.waiter.Polled()) // a loop of empty epochs waits for nothing, and must still hear a recall
	}
	// The target reads a large reply from the region as the reply leaves, which must be under the lock.
	// Nor may the unlock queue behind a buffer, which a failure would give back to the program.
	if err := cmp.Or(p.awaitBuffers(), p.e.waiter.Job.Err()); err != nil {
		return err
	}
	var t transfer
	*as[holdFrame](&t.frame) = holdFrame{header: header{kind: unlockKind, flags: wantsAck | lockFlags(exclusive)}, region: p.region}
	// The frame asks for its own acknowledgement, so Flush sends nothing more and only waits for that.
	_, err := p.submit(&t, true)
	return cmp.Or(err, p.Flush())
}

func (c *conn) serveLock(f *callFrame) error {
	r, err := c.calledRegion(f.region)
	switch exclusive := f.flags&exclusiveLock != 0; {
	case r == nil:
	case r.Lock.Try(exclusive):
		reply := granted
		if f.flags&wantsLease != 0 && r.grantLease(c, exclusive) {
			reply = leased
		}
		c.replyToCall(f.caller, reply)
	case len(c.e.lockQueue) >= maxQueuedLocks:
		return violation("more than %d waits for locks", maxQueuedLocks)
	default:
		r.Lock.Proxied.Add(1)
		c.e.lockQueue = append(c.e.lockQueue, queuedLock{r.Lock.Join(exclusive, f.timeout), r, c, f.caller})
		r.recallLeases(f.region)
		c.e.hasWork.Store(true)
		c.e.waiter.Door.WakeIdleProgress()
	}
	return err
}

func (c *conn) serveUnlock(f *holdFrame) error {
	r, err := c.calledRegion(f.region)
	if r != nil && r.Lock.Release(f.flags&exclusiveLock != 0) {
		r.WakeLockers()
	}
	return err
}

// retryLocks is one round of the waits in lockQueue. It replies to those that are over.
func (e *Endpoint) retryLocks() (activity wait.Activity) {
	e.lockQueue = slices.DeleteFunc(e.lockQueue, func(q queuedLock) bool {
		over, acquired := q.Retry()
		if !over {
			activity |= wait.Timed
			return false
		}
		q.region.Lock.Proxied.Add(-1)
		if q.Leave() {
			q.region.WakeLockers()
		}
		reply := timedOut
		if acquired {
			reply = granted
		}
		q.conn.replyToCall(q.caller, reply)
		q.conn.push()
		activity |= wait.Moved
		return true
	})
	return activity
}
