package check

import (
	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/internal/caller"
	"github.com/oriel-rma/oriel/internal/kernel"
)

// fetchKey is equal for atomics by value that have the same record but for its clock.
type fetchKey struct {
	site   *caller.Site
	offset int
	op     kernel.Op
	kind   kernel.Kind
}

// fetch is an operation by value, which is complete on return, and its record.
type fetch struct {
	fetchKey
	records [1]record
	runs    [1]run
	changes uint64        // of the rank's timeline, at the issue
	latest  *latestRecord // the target's, or nil if the record can't stand for a repeat
}

// hasSwapped reports whether f is a compare-and-swap whose record has become that of a write.
func (f *fetch) hasSwapped() bool {
	return f.op == kernel.CompareSwap && f.records[0].Mode == atomicWrite
}

// takeFetch returns the port's last fetch, for one goroutine to use and put back. No other
// goroutine may repeat it meanwhile, since its rank may have yet to acquire what it has read.
func (p *port) takeFetch() *fetch {
	if f := p.last.Swap(nil); f != nil {
		return f
	}
	return new(fetch)
}

// begin checks a new operation against the port's own, and gives f its record.
func (p *port) begin(to *sharedPart, f *fetch, key fetchKey, m mode) error {
	bytes := run{key.offset, key.offset + key.kind.Size()}
	if to.dynamic { // a target that gets a query checks this itself
		if err := p.window.memory.CheckRange(p.rank, engine.Element(key.offset, key.kind)); err != nil {
			return err
		}
	} else if to.ledger != nil {
		to.prefetch(bytes)
	}
	r := &f.records[0]
	if f.site != key.site {
		r.By.Site, r.By.Rank, r.Runs = *key.site, p.window.team.Rank(), f.runs[:]
	}
	f.fetchKey, f.runs[0], f.latest, r.Mode = key, bytes, nil, m
	p.mu.Lock()
	p.noteConflict(&r.access)
	f.changes = p.issueRecord(r, key.kind)
	p.mu.Unlock()
	return nil
}

// Fetch implements engine.Port.
func (p *port) Fetch(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64) (old kernel.Word, err error) {
	key, f, to := fetchKey{caller.Cached(), offset, op, k}, p.takeFetch(), p.window.sharedPart(p.rank)
	if !p.repeats(f, key) {
		p.checkArithmetic(op, k)
		if err := p.begin(to, f, key, atomicMode(op)); err != nil {
			return old, err
		}
		if err := p.announce(to, f); err != nil {
			return old, err
		}
	}
	if old, err = p.inner.Fetch(offset, op, k, operand, compare); err != nil {
		return old, err
	}
	switch {
	case op == kernel.CompareSwap && swapped(k, old, compare):
		f.records[0].Mode, f.latest = atomicWrite, nil // its tick may be known by now, so it can't stand for a repeat
		err = p.tellAndRead(to, f)
	case f.isLatest():
	case op == kernel.NoOp && p.rank != p.window.team.Rank(): // the owner polls as a wait does, whatever writes the element
		f.latest = to.latest
		err = p.tellAndRead(to, f)
	default:
		err = p.tell(nil, f.runs[:])
	}
	if err == nil {
		p.last.Store(f)
	}
	return old, err
}

// announce sends the record of an atomic that may write. If the target's latest record can be watched, it
// reads too: the atomic then has nothing more to acquire unless another record has come before its end.
func (p *port) announce(to *sharedPart, f *fetch) error {
	switch f.op {
	case kernel.NoOp:
		return nil
	case kernel.CompareSwap:
		f.records[0] = mayWrite(f.records[0])
	}
	if f.latest = to.latest; f.latest == nil {
		return p.tellAhead(f.records[:])
	}
	return p.tellAndRead(to, f)
}

// tellAndRead is tell for the record of f, and a read of its element.
func (p *port) tellAndRead(to *sharedPart, f *fetch) error {
	if to.ledger == nil {
		return p.tell(f.records[:], f.runs[:])
	}
	var by reader
	if f.hasSwapped() {
		p.window.checker.timeline.currentInto(&by.now)
	} else {
		by.now.set(&f.records[0].issued)
	}
	if err := p.tellElement(to, f, &by); err != nil || !by.ask {
		return err
	}
	return p.tell(nil, f.runs[:])
}

// tellElement enters the record of f in a ledger that is in reach.
func (p *port) tellElement(to *sharedPart, f *fetch, by *reader) error {
	c, l, r := p.window.checker, to.ledger, &f.records[0]
	if err := l.lock(c.waiter); err != nil {
		return err
	}
	l.latest.visit(c.rank, f.records[:])
	rival := l.enterElement(&to.part, r, by, f.hasSwapped())
	if l.unlock(); by != nil && by.learnt != nil {
		c.acquire(by.learnt)
	}
	if rival != nil {
		p.keepRace(p.window.race(rival, r, p.rank))
	}
	return nil
}

// Plain is a Fetch that stands for a put, under Replace, or for a get, and so may conflict with atomics.
func (p *port) Plain(offset int, op kernel.Op, k kernel.Kind, value kernel.Word) (kernel.Word, error) {
	m, f, to := read, p.takeFetch(), p.window.sharedPart(p.rank)
	if op == kernel.Replace {
		m = write
	}
	err := p.begin(to, f, fetchKey{caller.Cached(), offset, op, k}, m)
	if err == nil && to.ledger != nil {
		err = p.tellElement(to, f, nil)
	} else if err == nil {
		err = p.tellAhead(f.records[:])
	}
	if err != nil {
		return kernel.Word{}, err
	}
	p.last.Store(f)
	return p.inner.Fetch(offset, op, k, value, 0)
}
