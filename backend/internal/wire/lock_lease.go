package wire

// A lock costs one round trip and its unlock another. So a rank that keeps locking a peer asks
// for a lease: it then holds the peer's lock between its epochs too, until the peer recalls it.
// A recall needs only the tenant's runtime, which gives the lock up at once, or else at the end of
// the open epoch. The peer grants no lease while anyone waits, and a waiter asks it to recall those
// that there are; rwlock makes sure that one of the two sees the other.

type leaseState uint8

const (
	noLease      leaseState = iota
	leaseAsked              // a Lock waits for its answer
	leaseInUse              // an epoch is open
	leaseClosing            // its operations are being completed
	leaseIdle
)

// A recall makes a waiter wait longer, so after each one a rank takes more locks before it asks again.
const firstAbstinence, maxAbstinence = 2, 1 << 16

// lease is the tenant's side, under the endpoint's lock.
type lease struct {
	state               leaseState
	exclusive, recalled bool
	locks, abstinence   int // since the last recall; how many it takes
}

// tenants is the owner's side.
type tenants struct {
	exclusive  map[*conn]bool
	unrecalled map[*conn]struct{}
}

// resumeLease opens an epoch under an idle lease, or else decides whether to ask for a new one.
func (p *Port) resumeLease(exclusive bool) (resumed, ask bool) {
	p.e.lock()
	defer p.e.unlock()
	l := &p.lease
	if l.state == leaseIdle {
		if l.exclusive == exclusive {
			l.state = leaseInUse
			return true, false
		}
		p.vacate()
	}
	if l.locks++; l.state != noLease || l.locks <= max(l.abstinence, firstAbstinence) {
		return false, false
	}
	l.state, l.exclusive, l.recalled = leaseAsked, exclusive, false
	c := p.open()
	if c.leases == nil {
		c.leases = map[uint32]*Port{}
	}
	c.leases[p.region] = p
	return false, true
}

func (p *Port) settleLease(verdict byte) {
	p.e.lock()
	defer p.e.unlock()
	if verdict == leased {
		p.lease.state = leaseInUse
	} else {
		p.dropLease()
	}
}

// CloseLease reports whether the open epoch is under a lease. If so, the caller
// completes its operations and calls ShelveLease, in place of Unlock.
func (p *Port) CloseLease() bool {
	p.e.lock()
	defer p.e.unlock()
	if p.lease.state != leaseInUse {
		return false
	}
	p.lease.state = leaseClosing
	return true
}

// ShelveLease keeps the lock for the next epoch, unless it has been recalled.
func (p *Port) ShelveLease() {
	p.e.lock()
	defer p.e.unlock()
	if p.lease.state = leaseIdle; p.lease.recalled {
		p.vacate()
		p.conn.push()
	}
}

// Close forgets any lease, whose lock goes with the peer's region.
func (p *Port) Close() {
	p.e.lock()
	defer p.e.unlock()
	if p.lease.state != noLease {
		p.dropLease()
	}
}

func (p *Port) vacate() {
	p.conn.urgent = true
	p.conn.frame(&header{kind: vacateFrame, region: p.region})
	p.dropLease()
}

func (p *Port) dropLease() {
	p.lease.state = noLease
	delete(p.conn.leases, p.region)
}

// Contend has a rank on this node recall the leases on the lock of its region.
func (e *Endpoint) Contend(owner int, region uint32) {
	e.lock()
	defer e.unlock()
	c := e.conn(owner)
	c.urgent = true
	c.frame(&header{kind: contendFrame, region: region})
	c.push()
}

// grantLease makes a lease of the lock that c has just taken, if it can.
func (x *RegisteredRegion) grantLease(c *conn, exclusive bool) bool {
	if _, has := x.tenants.exclusive[c]; has || !x.Lock.Lease() {
		return false
	}
	if x.tenants.exclusive == nil {
		x.tenants = tenants{map[*conn]bool{}, map[*conn]struct{}{}}
	}
	x.tenants.exclusive[c], x.tenants.unrecalled[c] = exclusive, struct{}{}
	return true
}

func (x *RegisteredRegion) recallLeases(region uint32) {
	for c := range x.tenants.unrecalled {
		delete(x.tenants.unrecalled, c)
		c.urgent = true
		c.frame(&header{kind: recallFrame, region: region})
		c.later()
	}
}

// serveLease ignores a region that is gone: nothing waits for these frames, so a Free can overtake them.
func (c *conn) serveLease(h *header) error {
	if h.kind == recallFrame {
		if p := c.leases[h.region]; p != nil && !p.lease.recalled {
			p.recall()
		}
		return nil
	}
	x := c.e.exposures.find(h.region)
	switch {
	case x == nil:
	case h.kind == contendFrame:
		x.recallLeases(h.region)
	default:
		exclusive, has := x.tenants.exclusive[c]
		if !has {
			return violation("the end of a lease on region %d that it does not have", h.region)
		}
		delete(x.tenants.exclusive, c)
		delete(x.tenants.unrecalled, c)
		if x.Lock.EndLease(exclusive) {
			x.WakeLockers()
		}
	}
	return nil
}

func (p *Port) recall() {
	l := &p.lease
	l.recalled, l.locks, l.abstinence = true, 0, min(8*max(l.abstinence, firstAbstinence), maxAbstinence)
	if l.state == leaseIdle {
		p.vacate()
	}
}
