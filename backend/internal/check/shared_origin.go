package check

import (
	"slices"

	"github.com/oriel-rma/oriel/internal/race"
)

// sharedPart is an origin's view of the shared state of another process's part. Its ledger is nil if there is none.
type sharedPart struct {
	ledger *sharedLedger
	sharing
}

var notShared sharedPart

// sharedPart asks rank where its shared state is, the first time.
func (w *Window) sharedPart(rank int) *sharedPart {
	known := &w.ports[rank].shared
	if part := known.Load(); part != nil {
		return part
	}
	c, owner, part := w.checker, w.team.Member(rank), &notShared
	if !race.Enabled && c.network.Sibling(owner) == nil && c.network.OnNode(owner) {
		// After an error the caller sends its query, which either does without shared memory or meets the error again.
		if a, err := c.ask(owner, &query{window: w.id, wantsSharing: true}); err == nil && a.sharing != nil {
			if mem, err := c.network.Map(a.sharing.location, sharedSize); err == nil {
				part = &sharedPart{newSharedLedger(mem, c.ranks), *a.sharing}
			}
		}
	}
	known.Store(part)
	return part
}

// tellShared is tell without a query, and reports whether it could do without. A dynamic window's
// memory may be detached before the log is entered, and a posted record must not be overtaken.
func (p *port) tellShared(records []record, reads []run) (told bool) {
	w := p.window
	if p.inOrder || w.memory.Dynamic() {
		return false
	}
	c, part := w.checker, w.sharedPart(p.rank)
	if part.ledger == nil {
		return false
	}
	var now stamp
	if len(reads) > 0 {
		now = c.timeline.current()
	}
	if !part.ledger.lock(c.waiter) {
		return false
	}
	learnt, told := part.tell(w.id, records, reads, now)
	if told {
		part.ledger.latest.visit(c.rank, records)
	}
	if part.ledger.unlock(); told && learnt != nil {
		c.acquire(learnt)
	}
	return told
}

func (p *sharedPart) tell(window uint64, records []record, reads []run, now stamp) (learnt clock, ok bool) {
	s := p.ledger
	if s.uncovered > 0 || s.mapped > 0 && len(reads) > 0 {
		return nil, false
	}
	runs := len(reads)
	for i := range records {
		r := &records[i]
		if runs += len(r.Runs); runs > maxSharedRuns {
			return nil, false
		}
		if summary := summaryOf(window, p.base, r); s.mayRace(&summary, r.issued) {
			return nil, false
		}
	}
	if len(reads) > 0 && !now.covers(s.forgotten) {
		learnt = slices.Clone(s.forgotten)
	}
	for _, r := range reads {
		if learnt, ok = s.read(run{p.base + r.Start, p.base + r.End}, now, learnt); !ok || runs > maxSharedRuns {
			return nil, false
		}
	}
	for i := range records {
		if r := &records[i]; !s.add(summaryOf(window, p.base, r), r.issued) {
			return nil, false
		}
	}
	return learnt, len(records) == 0 || s.append(window, records)
}

// maxSharedRuns bounds how long an origin holds the lock. Beside more runs than these, a round trip costs little.
const maxSharedRuns = 1024

// exchangeShared is unlocks.exchange on rank's part without a query, and reports whether it could do without.
func (w *Window) exchangeShared(rank int, q *query) (theirs clock, ok bool) {
	part := w.sharedPart(rank)
	if part.ledger == nil || part.unlocks == noUnlocks || !part.ledger.lock(w.checker.waiter) {
		return nil, false
	}
	defer part.ledger.unlock()
	return part.ledger.unlocksAt(part.unlocks).exchange(q.give, q.take, q.clock), true
}
