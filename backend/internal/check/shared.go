package check

import (
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/race"
)

// part says where a ledger has the state of its rank's part of a window.
type part struct {
	location shm.Location // of the ledger, if that is shared
	window   uint64
	base     int // the address of offset 0
	unlocks  int // the index of the window's, or noUnlocks
	sites    recentSites
}

const noUnlocks = -1

// sharedPart is a part as an origin reaches it without a query. Its ledger is nil if that is out of reach.
type sharedPart struct {
	ledger *ledger
	latest *latestRecord // the ledger's
	part
	dynamic  bool
	mappedAt int // the address here of offset 0, or 0
}

var notShared sharedPart

func (w *Window) sharedPart(rank int) *sharedPart {
	known := &w.ports[rank].shared
	part := known.Load()
	if part == nil {
		part = w.findPart(rank)
		known.Store(part)
	}
	return part
}

// findPart asks rank where its part is. After an error the caller sends its query, which either does without shared memory or meets the error again.
func (w *Window) findPart(rank int) *sharedPart {
	c, owner := w.checker, w.team.Member(rank)
	if race.Enabled || w.ports[rank].inOrder || c.network.Sibling(owner) == nil && !c.network.OnNode(owner) { // a posted record must not be overtaken
		return &notShared
	}
	a, err := c.ask(owner, &query{window: w.id, wantsPart: true})
	if err != nil || a.part == nil {
		return &notShared
	}
	l := c.ledgerOf(owner, a.part.location)
	if l == nil {
		return &notShared
	}
	p := &sharedPart{ledger: l, latest: &l.latest, part: *a.part, dynamic: w.memory.Dynamic()}
	if address, mapped := w.memory.Base(rank); mapped {
		p.mappedAt = address
	}
	return p
}

// ledgerOf returns the ledger of a rank of the job, or nil if that is out of reach.
func (c *Checker) ledgerOf(owner int, at shm.Location) *ledger {
	if sibling := c.network.Sibling(owner); sibling != nil {
		return sibling.target.ledger
	}
	l, known := c.ledgers.Load(owner)
	if !known {
		if !at.Valid() {
			return nil
		}
		mem, err := c.network.Map(at, sharedSize(c.ranks))
		if err != nil {
			return nil
		}
		l, _ = c.ledgers.LoadOrStore(owner, newLedger(mem, owner, c.ranks))
	}
	return l.(*ledger)
}

// tellShared is tell without a query. It reports whether the target has to be asked about the reads all the same, since only that knows who has mappings.
func (p *port) tellShared(to *sharedPart, records []record, reads []run) (ask bool, err error) {
	c, l := p.window.checker, to.ledger
	if len(records) > 0 {
		if err := l.lock(c.waiter); err != nil {
			return false, err
		}
		l.latest.visit(c.rank, records)
		for i := range records {
			if _, rival := l.enter(&to.part, &records[i]); rival != nil {
				p.keepRace(p.window.race(rival, &records[i], p.rank))
			}
		}
		l.unlock()
	}
	return c.readShared(l, to.base, reads)
}

// readShared is the part of tellShared that acquires, for offsets from base.
func (c *Checker) readShared(l *ledger, base int, reads []run) (ask bool, err error) {
	if len(reads) == 0 {
		return false, nil
	}
	var r reader
	c.timeline.currentInto(&r.now)
	if err := l.lock(c.waiter); err != nil {
		return false, err
	}
	l.latest.visit(c.rank, nil)
	for _, bytes := range reads {
		l.read(run{base + bytes.Start, base + bytes.End}, &r)
	}
	if l.unlock(); r.learnt != nil {
		c.acquire(r.learnt)
	}
	return r.ask, nil
}

// exchangeShared is unlocks.exchange on rank's part without a query, and reports whether it could do without.
func (w *Window) exchangeShared(rank int, q *query) (theirs clock, ok bool) {
	to := w.sharedPart(rank)
	if to.ledger == nil || to.unlocks == noUnlocks || to.ledger.lock(w.checker.waiter) != nil {
		return nil, false
	}
	defer to.ledger.unlock()
	return to.ledger.unlocksAt(to.unlocks).exchange(q.give, q.take, q.clock), true
}
