package check

import (
	"cmp"
	"maps"
	"slices"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// fault is what went wrong with one operation.
type fault struct {
	ticket engine.Ticket
	err    error
}

// maxFaults is how many unreported faults a port keeps. A flush reports only the first.
const maxFaults = 64

func (p *port) noteFault(o *operation, err error) {
	if err != nil && len(p.faults) < maxFaults {
		p.faults = append(p.faults, fault{o.ticket(), err})
	}
}

// takeFault returns, once, the first fault of an operation.
func (p *port) takeFault(t engine.Ticket) (err error) {
	p.faults = slices.DeleteFunc(p.faults, func(f fault) bool {
		if f.ticket == t {
			err = cmp.Or(err, f.err)
		}
		return f.ticket == t
	})
	return err
}

// takeFaults is takeFault for all operations.
func (p *port) takeFaults() (err error) {
	if len(p.faults) > 0 {
		err, p.faults = p.faults[0].err, nil
	}
	return err
}

func inOrder(ops operations) []*operation {
	return slices.SortedFunc(maps.Values(ops), func(a, b *operation) int { return cmp.Compare(a.ticket(), b.ticket()) })
}

// takeBack takes a last look at the buffers of operations, and returns their replays.
func (p *port) takeBack(ops []*operation) (replays []replay) {
	for _, o := range ops {
		if o.started {
			continue
		}
		if o.started = true; p.window.checker.release(o) {
			o.result.watched = false
		}
		for _, b := range o.buffers() {
			if p.noteFault(o, p.window.verify(b, p.rank)); o.owned != 0 && b.watched && !b.contested {
				replays = append(replays, b.replay(o.owned))
			}
		}
	}
	return replays
}

// start gives the buffers of operations back, and lets the gets go.
func (p *port) start(ops ...*operation) {
	gets := slices.DeleteFunc(slices.Clone(ops), func(o *operation) bool { return o.started || o.mode != read })
	p.window.checker.target.replayBuffers(p.takeBack(ops))
	failure := p.tellComplete(gets)
	for _, o := range gets {
		ticket, err := p.inner.Get(o.at, o.result.data)
		if p.noteFault(o, cmp.Or(err, failure)); ticket != 0 {
			o.inner = p.inner.Request(ticket)
		}
	}
}

// settle completes operations at the origin, unless they already are.
func (p *port) settle(ops ...*operation) {
	ops = slices.DeleteFunc(slices.Clone(ops), func(o *operation) bool { return p.owning[o.ticket()] == nil })
	p.start(ops...)
	var swaps []record
	var reads []run
	for _, o := range ops {
		err := o.inner.Wait()
		if p.noteFault(o, err); err == nil && len(o.fetched) > 0 {
			o.result.data.Unpack(o.fetched, 0)
			reads = append(reads, o.target.Runs...)
			if k := o.target.kind; o.swaps && swapped(k, wordOf(o.fetched, k), o.compare) {
				swaps = append(swaps, o.target)
			}
		}
		if o.fetches() { // its data has come, so it has happened at the target
			p.retire(o)
		}
		delete(p.owning, o.ticket())
		if o.mode != write {
			o.origin, o.result, o.fetched = buffer{}, buffer{}, nil
		}
	}
	if len(reads) > 0 {
		p.noteFault(ops[0], p.tell(swaps, slices.Compact(reads)))
	}
}

func (p *port) settleAll() {
	p.window.checker.returnSources()
	p.settle(inOrder(p.owning)...)
	p.owning, p.backlog, p.backlogCost = nil, nil, 0
}

// tellAll sends the target every record that a flush would, and lets no put or get go.
func (p *port) tellAll() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	ops := inOrder(p.unflushed)
	p.settle(slices.DeleteFunc(slices.Clone(ops), func(o *operation) bool { return !o.mode.atomic() })...)
	if err := p.tellComplete(ops); err != nil || p.posted.Load() == 0 {
		return err
	}
	return p.tell(nil, nil)
}

// retire is forget for an operation that may still conflict with another origin's.
func (p *port) retire(o *operation) {
	if p.forget(o) && p.window.active.Load() && p.finished[o.footprint] == nil {
		insert(&p.finished, o.footprint, &o.target.access)
	}
}

// forget drops an operation that is complete at the target, and reports whether it was unflushed.
func (p *port) forget(o *operation) bool {
	if p.unflushed[o.ticket()] == nil {
		return false
	}
	p.touched.remove(&o.target.access)
	delete(p.unflushed, o.ticket())
	if p.accumulated[o.footprint] == o {
		delete(p.accumulated, o.footprint)
	}
	return true
}

// deliver hands puts to the engine, and flushes it.
func (p *port) deliver(puts ...*operation) error {
	p.settle(puts...)
	err := p.tellAround(puts, func() (err error) {
		for _, o := range puts {
			_, failure := p.inner.Put(o.at, layout.BytesData(o.origin.snapshot))
			err, o.origin = cmp.Or(err, failure), buffer{}
			delete(p.puts, o.ticket())
		}
		return cmp.Or(err, p.inner.Flush())
	})
	if len(puts) > 0 && len(p.puts) == 0 {
		p.puts = nil
		p.window.checker.setHolding(p, false)
	}
	return err
}

// AwaitTransfers delivers the puts, for a signal to follow. What is wrong with them is left for the next flush to report.
func (p *port) AwaitTransfers() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	puts := inOrder(p.puts)
	for _, o := range puts {
		p.retire(o)
	}
	p.window.checker.keepSources(p.takeBack(puts))
	return p.deliver(puts...)
}

// Complete implements engine.Port. It completes no other operation.
func (p *port) Complete(t engine.Ticket) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.window.checker.returnSources()
	o := cmp.Or(p.owning[t], p.unflushed[t])
	if o != nil {
		p.forget(o)
		o.owned = 0 // the program has been in one call all the while
		p.settle(o)
	}
	if p.puts[t] != nil {
		err = p.deliver(o)
	} else {
		err = p.inner.Flush()
	}
	return cmp.Or(err, p.takeFault(t))
}

// Push implements engine.Port.
func (p *port) Push() { p.inner.Push() }

// FlushLocal implements engine.Port. It delivers no put.
func (p *port) FlushLocal() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settleAll()
	return cmp.Or(p.inner.FlushLocal(), p.takeFaults())
}

// Flush implements engine.Port. Gets go first, so that none sees a put that it has no right to.
func (p *port) Flush() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unflushed, p.touched, p.accumulated, p.finished = nil, accessSet{}, nil, nil
	p.settleAll()
	err := cmp.Or(p.deliver(inOrder(p.puts)...), p.conflict, p.takeFaults(), p.takeRace())
	p.conflict = nil
	return err
}

// idle reports whether p has nothing to complete or report.
func (p *port) idle() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.owning)+len(p.unflushed)+len(p.finished)+len(p.faults) == 0 && p.conflict == nil && p.race.Load() == nil && p.posted.Load() == 0
}

// accesses is all that this rank has done to the port's in the active epoch.
func (p *port) accesses() []*access {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := slices.Collect(maps.Values(p.finished))
	for _, o := range p.unflushed {
		all = append(all, &o.target.access)
	}
	slices.SortFunc(all, func(a, b *access) int { return cmp.Compare(a.id, b.id) })
	return all
}

// Request implements engine.Port.
func (p *port) Request(t engine.Ticket) request.Request { return request.New(p, uint64(t)) }

// advance takes an operation as near to completion at the origin as it can go
// without waiting. If that is not all the way, it returns what to wait for.
func (p *port) advance(ticket uint64) (pending request.Request, done bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.window.checker.returnSources()
	if o := p.owning[engine.Ticket(ticket)]; o != nil {
		if p.start(o); !o.inner.Ready() {
			return o.inner, false
		}
		p.settle(o)
	}
	return pending, true
}

// Ready implements request.Source.
func (p *port) Ready(ticket uint64) bool {
	_, done := p.advance(ticket)
	return done
}

// Await implements request.Source.
func (p *port) Await(ticket uint64) error {
	for {
		pending, done := p.advance(ticket)
		if err := pending.Await(); done || err != nil {
			return err
		}
	}
}

// Finish implements request.Source.
func (p *port) Finish(ticket uint64) (request.Status, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return request.Status{}, p.takeFault(engine.Ticket(ticket))
}

// Waiter implements request.Source.
func (p *port) Waiter() *wait.Waiter { return p.window.checker.waiter }
