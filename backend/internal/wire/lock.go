package wire

// A port has two questions for its peer, each of which it asks once at a time: may it have the lock, and does anyone wait for it?
//
//	origin                          owner
//	lock, question n    ---------->  takes the lock, now or later
//	                    <----------  answer n
//	withdraw            ---------->  ends the wait, or releases the lock if it has granted it
//
// An origin that withdraws waits for nothing. It knows an answer that crossed the withdrawal by its number.

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/rwlock"
	"github.com/oriel-rma/oriel/internal/wait"
)

type answer uint64

const (
	unanswered answer = iota
	granted
	leased
	contended
	uncontended
)

// ForLock is the reason of a wait for a window's lock.
var ForLock = wait.Reason{Text: "a lock that another rank holds"}

// lockState is what a conn knows of locks.
type lockState struct {
	leases       map[uint32]*Port     // by region, the ports that have a lease from the peer or have asked for one
	questions    map[uint32]*question // by number, those that await an answer
	lastQuestion uint32
}

// lockClient is what a port knows of its peer's lock.
type lockClient struct {
	locking, probing question
	lease            lease
}

type question struct {
	port   *Port
	number uint32
	answer atomic.Uint64
}

// queuedLock is a peer's wait for one of this rank's locks.
type queuedLock struct {
	rwlock.Waiter
	region     *RegisteredRegion
	conn       *conn
	frame      holdFrame
	overtaking wait.Timeout
}

const maxQueuedLocks = 1 << 20

func lockFlags(exclusive bool) flags {
	if exclusive {
		return exclusiveLock
	}
	return 0
}

// Lock takes the peer's lock. While it waits it calls meanwhile, at least every tenth of a second or so.
// After an error the lock is neither held nor waited for.
func (p *Port) Lock(ctx context.Context, exclusive bool, meanwhile func()) error {
	p.lock()
	resumed, ask := p.resumeLease(exclusive)
	if resumed {
		p.e.unlock()
		return nil
	}
	h := header{kind: lockKind, flags: lockFlags(exclusive)}
	if ask {
		h.flags |= wantsLease
	}
	_, err := p.askAndUnlock(ctx, &p.locking, h, meanwhile)
	return err
}

// Contended reports whether anyone waits for the peer's lock. A lease tells without a message, since a waiter has it recalled.
func (p *Port) Contended(ctx context.Context) (bool, error) {
	if p.lock(); p.lease.state == leaseInUse && !p.lease.recalled {
		p.e.unlock()
		return false, nil
	}
	a, err := p.askAndUnlock(ctx, &p.probing, header{kind: probeKind}, func() {})
	return a != uncontended, err
}

// askAndUnlock sends a question, releases the endpoint's lock, and waits for the answer.
func (p *Port) askAndUnlock(ctx context.Context, q *question, h header, meanwhile func()) (a answer, err error) {
	c := p.conn
	if c.questions == nil {
		c.questions = map[uint32]*question{}
	}
	c.lastQuestion++
	q.port, q.number, c.questions[c.lastQuestion] = p, c.lastQuestion, q
	q.answer.Store(uint64(unanswered))
	emit(c, holdFrame{header: h, region: p.region, question: q.number})
	c.pushUrgently()
	p.e.unlock()
	err = p.e.waiter.UntilContext(ctx, ForLock, func() int { return c.peer }, func() bool {
		if a = answer(q.answer.Load()); a == unanswered {
			meanwhile()
		}
		return a != unanswered
	})
	if err != nil {
		p.withdraw(q, h.flags)
	}
	return a, err
}

// GiveBack gives up an exclusive lock under which nothing has been done, and waits for nothing.
func (p *Port) GiveBack() { p.withdraw(&p.locking, exclusiveLock) }

// withdraw forgets a question. Nothing then waits for its frames, so a Free can overtake them.
func (p *Port) withdraw(q *question, f flags) {
	c := p.lock()
	defer p.e.unlock()
	if delete(c.questions, q.number); q == &p.locking {
		p.forgetLease()
		c.sendHold(withdrawKind, f, p.region)
	}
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

func (c *conn) serveHold(f *holdFrame) error {
	switch f.kind {
	case lockKind, probeKind, withdrawKind, unlockKind:
		return c.serveOwnLock(f)
	case answerKind:
		if q := c.questions[f.question]; q != nil {
			if delete(c.questions, f.question); q == &q.port.locking {
				q.port.settleLease(f.answer == leased)
			}
			q.answer.Store(uint64(f.answer))
		}
		return nil
	default:
		return c.serveLease(f)
	}
}

// serveOwnLock serves a frame that concerns a lock of this rank, leases aside.
func (c *conn) serveOwnLock(f *holdFrame) error {
	r := c.e.regions.find(f.region)
	switch exclusive := f.flags&exclusiveLock != 0; {
	case r == nil && f.kind == unlockKind:
		_, err := c.calledRegion(f.region)
		return err
	case r == nil: // the question has been withdrawn, or the job has failed
		c.tellFailure()
	case f.kind == unlockKind:
		if r.Lock.Release(exclusive) {
			r.WakeLockers()
		}
	case f.kind == withdrawKind:
		c.serveWithdraw(r, exclusive)
	case f.kind == probeKind && r.Lock.Contended():
		c.answer(f, contended)
	case f.kind == probeKind:
		c.answer(f, uncontended)
	case r.Lock.Try(exclusive):
		if f.flags&wantsLease != 0 && r.grantLease(c, exclusive) {
			c.answer(f, leased)
		} else {
			c.answer(f, granted)
		}
	case len(c.e.lockQueue) >= maxQueuedLocks:
		return violation("more than %d waits for locks", maxQueuedLocks)
	default:
		r.Lock.Proxied.Add(1)
		c.e.lockQueue = append(c.e.lockQueue, queuedLock{Waiter: r.Lock.Join(exclusive), region: r, conn: c, frame: *f})
		r.recallLeases(f.region)
		c.e.hasWork.Store(true)
		c.e.waiter.Door.WakeIdleProgress()
	}
	return nil
}

func (c *conn) answer(f *holdFrame, a answer) {
	emit(c, holdFrame{header{kind: answerKind}, f.region, f.question, a})
}

func (c *conn) serveWithdraw(r *RegisteredRegion, exclusive bool) {
	queue := c.e.lockQueue
	if i := slices.IndexFunc(queue, func(q queuedLock) bool { return q.conn == c && q.region == r }); i >= 0 {
		queue[i].leave()
		c.e.lockQueue = slices.Delete(queue, i, i+1)
	} else if !r.endLease(c) && r.Lock.Release(exclusive) {
		r.WakeLockers()
	}
}

func (q *queuedLock) leave() {
	q.overtaking.Set(q.conn.e.waiter, false)
	if q.region.Lock.Proxied.Add(-1); q.Leave() {
		q.region.WakeLockers()
	}
}

// forgetLocks drops the waits for a region that is being freed, whose withdrawals are still on their way.
func (e *Endpoint) forgetLocks(r *RegisteredRegion) {
	if r == nil {
		return
	}
	r.managed.stopTimer(e.waiter)
	e.keepLocks(func(q *queuedLock) bool {
		if q.region == r {
			q.leave()
		}
		return q.region != r
	})
}

// keepLocks filters lockQueue, whose entries keep may change.
func (e *Endpoint) keepLocks(keep func(*queuedLock) bool) {
	kept := e.lockQueue[:0]
	for i := range e.lockQueue {
		if q := &e.lockQueue[i]; keep(q) {
			kept = append(kept, *q)
		}
	}
	clear(e.lockQueue[len(kept):])
	e.lockQueue = kept
}

// retryLocks is one round of the waits in lockQueue. It answers those that get their locks.
func (e *Endpoint) retryLocks() (activity wait.Activity) {
	e.keepLocks(func(q *queuedLock) bool {
		if !q.Retry() {
			q.overtaking.Set(e.waiter, q.MayOvertake())
			activity |= wait.Timed
			return true
		}
		q.leave()
		q.conn.answer(&q.frame, granted)
		q.conn.push()
		activity |= wait.Moved
		return false
	})
	return activity
}
