package wire

// A lock costs one round trip and its unlock another. So a rank that keeps locking a peer asks
// for a lease: the rank then holds the peer's lock between its epochs too, until the peer recalls it.
//
// No waiter is kept out by an idle lease for long. The owner grants no lease while anyone waits, a
// waiter has the owner recall the leases that there are, and rwlock makes sure that one of the two
// sees the other. A recall needs only the holder's runtime, which releases the lock at once, or at the end of the open epoch.

type leaseState uint8

const (
	noLease      leaseState = iota
	leaseAsked              // a Lock waits for its answer
	leaseInUse              // an epoch is open
	leaseClosing            // an Unlock is completing the epoch's operations
	leaseCached             // the lock is held between epochs
)

// A rank takes the lock this many times before it asks for a lease. A recall makes a waiter
// wait longer, so each one multiplies the number by backOffFactor. But a lease that has
// saved worthwhile round trips has paid for its recall, and the number starts afresh.
const firstBackOff, backOffFactor, maxBackOff, worthwhile = 2, 8, 1 << 16, 16

// lease is the holder's side, under the endpoint's lock.
type lease struct {
	state               leaseState
	exclusive, recalled bool
	locks, backOff      int // how many locks there have been since the last recall, and how many there must be
	saved               int // epochs that this lease has opened without a message
}

// grant is the owner's side of a lease. It keeps the mode, so that a faulty peer can't corrupt the lock's count.
type grant struct{ exclusive, recalled bool }

// resumeLease opens an epoch under a cached lease, or else decides whether to ask for a new one.
// The caller holds the endpoint's lock.
func (p *Port) resumeLease(exclusive bool) (resumed, ask bool) {
	l := &p.lease
	if l.state == leaseCached {
		if l.exclusive == exclusive {
			l.state = leaseInUse
			l.saved++
			return true, false
		}
		p.releaseLease()
	}
	if l.locks++; l.state != noLease || l.locks <= max(l.backOff, firstBackOff) {
		return false, false
	}
	l.state, l.exclusive, l.recalled, l.saved = leaseAsked, exclusive, false, 0
	p.conn.leases[p.region] = p
	return false, true
}

// settleLease takes the outcome of a Lock, which may have asked for a lease. The caller holds the endpoint's lock.
func (p *Port) settleLease(leased bool) {
	switch {
	case p.lease.state != leaseAsked:
	case leased:
		p.lease.state = leaseInUse
	default:
		p.forgetLease()
	}
}

// closeLease reports whether the open epoch is under a lease. If so, cacheLease follows the epoch's completion.
func (p *Port) closeLease() bool {
	p.e.lock()
	defer p.e.unlock()
	if p.lease.state != leaseInUse {
		return false
	}
	p.lease.state = leaseClosing
	return true
}

// cacheLease keeps the lock for the next epoch, unless it has been recalled.
func (p *Port) cacheLease() {
	p.e.lock()
	defer p.e.unlock()
	if p.lease.state = leaseCached; p.lease.recalled {
		p.releaseLease()
	}
}

// Close forgets any lease, whose lock goes with the peer's region.
func (p *Port) Close() {
	p.e.lock()
	defer p.e.unlock()
	if p.lease.state != noLease {
		p.forgetLease()
	}
}

func (p *Port) releaseLease() {
	p.conn.sendHold(releaseKind, lockFlags(p.lease.exclusive), p.region)
	p.forgetLease()
}

func (p *Port) forgetLease() {
	p.lease.state = noLease
	delete(p.conn.leases, p.region)
}

func (c *conn) sendHold(k kind, f flags, region uint32) {
	emit(c, holdFrame{header: header{kind: k, flags: f}, region: region})
	c.pushUrgently()
}

// Contend has a rank on this node recall the leases on the lock of its region.
func (e *Endpoint) Contend(owner int, region uint32) {
	e.lock()
	defer e.unlock()
	e.conn(owner).sendHold(contendKind, 0, region)
}

// grantLease makes a lease of the lock that c's peer has just taken, if it can.
func (r *RegisteredRegion) grantLease(c *conn, exclusive bool) bool {
	if _, holds := r.holders[c]; holds || !r.Lock.Lease() {
		return false
	}
	r.holders[c] = grant{exclusive: exclusive}
	return true
}

func (r *RegisteredRegion) recallLeases(id uint32) {
	for c, g := range r.holders {
		if !g.recalled {
			r.holders[c] = grant{exclusive: g.exclusive, recalled: true}
			c.sendHold(recallKind, 0, id)
		}
	}
}

// serveLease ignores a region that is gone: nothing waits for these frames, so a Free can overtake them.
func (c *conn) serveLease(f *holdFrame) error {
	switch r := c.e.regions.find(f.region); {
	case f.kind == recallKind:
		if p := c.leases[f.region]; p != nil && !p.lease.recalled {
			p.recallLease()
		}
	case r == nil:
	case f.kind == contendKind:
		r.recallLeases(f.region)
	default:
		if r.holders[c].exclusive != (f.flags&exclusiveLock != 0) || !r.endLease(c) {
			return violation("the end of a lease on region %d that it does not have", f.region)
		}
	}
	return nil
}

// endLease releases the lock if c's peer has a lease on it, and reports whether it had.
func (r *RegisteredRegion) endLease(c *conn) bool {
	g, holds := r.holders[c]
	if delete(r.holders, c); holds && r.Lock.EndLease(g.exclusive) {
		r.WakeLockers()
	}
	return holds
}

func (p *Port) recallLease() {
	l := &p.lease
	l.recalled, l.locks, l.backOff = true, 0, min(backOffFactor*max(l.backOff, firstBackOff), maxBackOff)
	if l.saved >= worthwhile {
		l.backOff = firstBackOff
	}
	if l.state == leaseCached {
		p.releaseLease()
	}
}
