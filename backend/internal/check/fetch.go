package check

import (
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

// takeFetch returns the port's last fetch, for one goroutine to use and put back. No other
// goroutine may repeat it meanwhile, since its rank may have yet to acquire what it has read.
func (p *port) takeFetch() *fetch {
	if f := p.last.Swap(nil); f != nil {
		return f
	}
	return new(fetch)
}

// begin checks a new operation against the port's own, and gives f its record.
func (p *port) begin(f *fetch, key fetchKey, m mode) {
	f.fetchKey, f.runs[0], f.latest = key, run{key.offset, key.offset + key.kind.Size()}, nil
	r := &f.records[0]
	r.By, r.Mode, r.Runs = call{*key.site, p.window.team.Rank()}, m, f.runs[:]
	r.kind, r.port, r.releases = key.kind, p.id, m.writes()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.noteConflict(&r.access)
	r.issued, f.changes = p.window.checker.timeline.releaseCounted()
	r.done = r.issued.Tick
}

// Fetch implements engine.Port.
func (p *port) Fetch(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64) (old kernel.Word, err error) {
	key, f := fetchKey{caller.Cached(), offset, op, k}, p.takeFetch()
	if !p.repeats(f, key) {
		p.checkArithmetic(op, k)
		p.begin(f, key, atomicMode(op))
		if err := p.announce(f); err != nil {
			return old, err
		}
	}
	if old, err = p.inner.Fetch(offset, op, k, operand, compare); err != nil {
		return old, err
	}
	switch {
	case op == kernel.CompareSwap && swapped(k, old, compare):
		f.records[0].Mode, f.latest = atomicWrite, nil // its tick may be known by now, so it can't stand for a repeat
		err = p.tell(f.records[:], f.runs[:])
	case f.isLatest():
	case op == kernel.NoOp && p.rank != p.window.team.Rank(): // the owner polls as a wait does, whatever writes the element
		f.latest = p.targetsLatest()
		err = p.tell(f.records[:], f.runs[:])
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
func (p *port) announce(f *fetch) error {
	switch f.op {
	case kernel.NoOp:
		return nil
	case kernel.CompareSwap:
		f.records[0] = mayWrite(f.records[0])
	}
	if f.latest = p.targetsLatest(); f.latest == nil {
		return p.tellAhead(f.records[:])
	}
	return p.tell(f.records[:], f.runs[:])
}

// Plain is a Fetch that stands for a put, under Replace, or for a get, and so may conflict with atomics.
func (p *port) Plain(offset int, op kernel.Op, k kernel.Kind, value kernel.Word) (kernel.Word, error) {
	m, f := read, p.takeFetch()
	if op == kernel.Replace {
		m = write
	}
	p.begin(f, fetchKey{caller.Cached(), offset, op, k}, m)
	if err := p.tellAhead(f.records[:]); err != nil {
		return kernel.Word{}, err
	}
	p.last.Store(f)
	return p.inner.Fetch(offset, op, k, value, 0)
}
