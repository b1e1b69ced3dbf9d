package wire

import (
	"slices"
	"time"

	"github.com/oriel-rma/oriel/backend/internal/rwlock"
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Calls are requests whose answers can come late, and must hold up no others.

// Attachment is the answer to a Query. Start equals End if there is none.
type Attachment struct {
	Start, End int
	Location   shm.Location
}

// answer is room for that of any call.
type answer struct {
	verdict    [1]byte
	attachment [1]Attachment
}

// The verdicts on a lockFrame.
const (
	denied byte = iota
	granted
	leased
)

type queuedLock struct {
	rwlock.Waiter
	exposure *RegisteredRegion
	conn     *conn
	caller   int
}

const maxQueuedLocks = 1 << 20

var (
	// ForLock is the subject of a wait for a window's lock.
	ForLock       = wait.Reason{Text: "a lock that another rank holds"}
	forAttachment = wait.Reason{Text: "the place of an attachment"}
)

func (p *Port) call(h header, s wait.Reason, room func(*answer) []byte) (answer, error) {
	p.e.lock()
	c := p.open()
	o := p.e.start(c.peer, s)
	into := room(&o.answer)
	o.awaitData(layout.BytesData(into), len(into))
	token := o.token
	h.region, h.skip, c.urgent = p.region, o.handle, true
	c.frame(&h)
	c.push()
	p.e.unlock()
	if err := o.Await(token); err != nil {
		return answer{}, err
	}
	a := o.answer
	_, err := o.Finish(token)
	return a, err
}

func lockFlags(exclusive bool) flags {
	if exclusive {
		return exclusiveLock
	}
	return 0
}

// Lock takes the peer's lock, unless that takes longer than patience. The wait is at the peer.
func (p *Port) Lock(exclusive bool, patience time.Duration) (acquired bool, err error) {
	resumed, ask := p.resumeLease(exclusive)
	if resumed {
		return true, nil
	}
	h := header{kind: lockFrame, flags: lockFlags(exclusive), count: int(patience)}
	if ask {
		h.flags |= wantsLease
	}
	a, err := p.call(h, ForLock, func(a *answer) []byte { return a.verdict[:] })
	if ask {
		p.settleLease(a.verdict[0])
	}
	return a.verdict[0] != denied, err
}

// Unlock completes the port's operations and releases the peer's lock, in one round trip if it can.
func (p *Port) Unlock(exclusive bool) error {
	// A large reply is read from the region as it leaves, which must be under the lock.
	// Nor may the unlock wait behind a buffer, which a failure would give back to the program.
	if err := p.awaitBuffers(); err != nil {
		return err
	}
	t := transfer{header: header{kind: unlockFrame, flags: wantsAck | lockFlags(exclusive), region: p.region}}
	if _, err := p.submit(&t, true); err != nil {
		return err
	}
	return p.Flush()
}

// Query asks the peer which attachment holds an address.
func (p *Port) Query(address int) (Attachment, error) {
	a, err := p.call(header{kind: queryFrame, offset: address}, forAttachment,
		func(a *answer) []byte { return layout.BytesOf(a.attachment[:]) })
	return a.attachment[0], err
}

func (c *conn) serveCall(h *header) error {
	x, exclusive := c.e.exposures.find(h.region), h.flags&exclusiveLock != 0
	switch {
	case x == nil:
		return violation("a call on the unknown region %d", h.region)
	case h.kind == queryFrame:
		var found [1]Attachment
		if a := x.Table.Find(h.offset); a != nil {
			found[0] = Attachment{a.Start, a.End, x.Space.Locate(a.Mem)}
		}
		c.send(header{kind: dataFrame, skip: h.skip}, layout.BytesOf(found[:]))
	case h.kind == unlockFrame:
		if x.Lock.Release(exclusive) {
			x.WakeLockers()
		}
	case x.Lock.Try(exclusive):
		verdict := granted
		if h.flags&wantsLease != 0 && x.grantLease(c, exclusive) {
			verdict = leased
		}
		c.answerLock(h.skip, verdict)
	case len(c.e.lockQueue) >= maxQueuedLocks:
		return violation("more than %d lock requests", maxQueuedLocks)
	default:
		x.Lock.Proxied.Add(1)
		c.e.lockQueue = append(c.e.lockQueue, queuedLock{x.Lock.Join(exclusive, time.Duration(h.count)), x, c, h.skip})
		x.recallLeases(h.region)
		c.e.pending.Store(true)
		c.e.waiter.Door.WakeIdleProgress()
	}
	return nil
}

func (c *conn) answerLock(caller int, verdict byte) {
	c.send(header{kind: dataFrame, skip: caller}, []byte{verdict})
}

// retryLocks waits for locks on behalf of peers that can't reach them.
func (e *Endpoint) retryLocks() (activity wait.Activity) {
	e.lockQueue = slices.DeleteFunc(e.lockQueue, func(q queuedLock) bool {
		over, acquired := q.Retry()
		if !over {
			activity |= wait.Timed
			return false
		}
		q.exposure.Lock.Proxied.Add(-1)
		if q.Leave() {
			q.exposure.WakeLockers()
		}
		verdict := denied
		if acquired {
			verdict = granted
		}
		q.conn.answerLock(q.caller, verdict)
		q.conn.push()
		activity |= wait.Moved
		return true
	})
	return activity
}
