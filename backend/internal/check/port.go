package check

import (
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/request"
)

// port is an engine.Port that holds puts and gets back. Accumulates go ahead, since
// others may be polling for them, but their results are held back too.
//
// An operation is in owning until it is complete at the origin, and in unflushed
// and touched until it is complete at the target. The lock is held while
// operations are completed, so a flush never overtakes another goroutine's.
type port struct {
	window  *Window
	rank    int
	inner   engine.Port
	id      uint64 // unique in its rank
	inOrder bool   // operations reach the target after the notes that were sent before them
	// elements is the kind of the part's, or Mixed if that is not known.
	elements kernel.Kind

	mu          sync.Mutex
	owning      operations
	unflushed   operations
	puts        operations // those of unflushed that are held back
	touched     accessSet
	accumulated map[footprint]*operation // one of unflushed stands for all that repeat it
	finished    map[footprint]*access    // complete, but part of the active epoch
	backlog     []*operation             // recent accumulates
	backlogCost int

	faults   []fault // for the calls that complete their operations at the origin
	conflict error   // for the next flush

	race   atomic.Pointer[error]      // with another port's operation, for the next flush
	posted atomic.Int32               // records that have been sent since the last question
	post   atomic.Int32               // the state of the clock of the target's Post
	mapped atomic.Bool                // this rank's loads and stores reach the part
	shared atomic.Pointer[sharedPart] // nil until it has been looked for
	last   atomic.Pointer[fetch]      // nil while a goroutine has taken it
}

type operations = map[engine.Ticket]*operation

// insert makes the map when it is first needed: most ports are never used.
func insert[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// footprint is equal for operations that do the same to the same bytes.
type footprint struct {
	at   engine.Span
	size int
	mode mode
}

type operation struct {
	footprint
	target         record
	origin, result buffer
	fetched        []byte          // an accumulate's result, until it is complete
	inner          request.Request // what brings the result
	started        bool            // the program's buffers have been verified, and a get is under way
	told           bool            // the target has its record
	owned          uint64          // the tick from which it owns its buffers, if those are to be replayed
	swaps          bool            // it is a compare-and-swap
	compare        uint64
}

func (o *operation) ticket() engine.Ticket { return engine.Ticket(o.target.id) }
func (o *operation) buffers() [2]*buffer   { return [2]*buffer{&o.origin, &o.result} }
func (o *operation) fetches() bool         { return o.result.size > 0 }

func atomicMode(op kernel.Op) mode {
	if op == kernel.NoOp {
		return atomicRead
	}
	return atomicWrite
}

// Put implements engine.Port.
func (p *port) Put(at engine.Span, src layout.Data) (engine.Ticket, error) {
	return p.issue(p.describe(at, write, src, layout.Data{}), nil)
}

// Get implements engine.Port.
func (p *port) Get(at engine.Span, dst layout.Data) (engine.Ticket, error) {
	return p.issue(p.describe(at, read, layout.Data{}, dst), nil)
}

// Accumulate implements engine.Port.
func (p *port) Accumulate(at engine.Span, op kernel.Op, src, result layout.Data) (engine.Ticket, error) {
	return p.issue(p.describe(at, atomicMode(op), src, result), func(src, fetched layout.Data) (engine.Ticket, error) {
		p.checkArithmetic(op, at.Type.Kind())
		return p.inner.Accumulate(at, op, src, fetched)
	})
}

// accumulator hands an accumulate to the engine, with buffers of the checker's own.
type accumulator func(src, fetched layout.Data) (engine.Ticket, error)

func (p *port) issue(o *operation, apply accumulator) (engine.Ticket, error) {
	if err := p.window.memory.CheckRange(p.rank, o.at); err != nil {
		return 0, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.takePost(); err != nil {
		return 0, err
	}
	p.issueRecord(&o.target, o.at.Type.Kind())
	if o.target.active = p.window.active.Load() && p == &p.window.ports[p.rank]; apply != nil {
		if err := p.accumulate(o, apply); err != nil {
			return 0, err
		}
	}
	p.noteFault(o, p.window.checker.claim(o))
	p.poisonResult(o)
	if race.Enabled {
		o.owned = p.window.checker.timeline.release().Tick
	}
	p.noteConflict(&o.target.access)
	p.enter(o)
	return o.ticket(), nil
}

func (p *port) describe(at engine.Span, m mode, src, result layout.Data) *operation {
	c := p.window.checker
	by, id := c.here(p.window.team), c.serial.Add(1)
	o := &operation{footprint: footprint{at, src.Bytes(), m}}
	if src.Bytes() > 0 {
		o.origin.own(by, read, id, src, src.Bytes())
		o.origin.takeSnapshot()
	}
	if result.Bytes() > 0 {
		filling := write
		if m.atomic() {
			filling = atomicWrite
		}
		o.result.own(by, filling, id, result, at.Bytes())
	}
	if o.fetches() || o.size == 0 {
		o.size = at.Bytes()
	}
	o.target.access = access{By: by, Mode: m, Runs: runsOf(at.Offset, at.Shape, o.size), id: id}
	return o
}

// So that an endless epoch takes bounded memory, accumulates are completed at
// the origin once their buffers, and an overhead for each, come to this many bytes.
const maxBacklog, backlogOverhead = 8 << 20, 1 << 10

func (p *port) accumulate(o *operation, apply accumulator) error {
	if p.backlogCost > maxBacklog {
		p.settle(p.backlog...)
		p.backlog, p.backlogCost = nil, 0
	}
	ahead := o.target
	if o.told = true; o.swaps {
		ahead = mayWrite(ahead)
	}
	if err := p.tellAhead([]record{ahead}); err != nil {
		return err
	}
	k := o.at.Type.Kind()
	o.fetched = make([]byte, o.result.size)
	ticket, err := apply(elements(o.origin.snapshot, k), elements(o.fetched, k))
	if err != nil {
		return err
	}
	if ticket != 0 && o.fetches() {
		o.inner = p.inner.Request(ticket)
	}
	p.backlog = append(p.backlog, o)
	p.backlogCost += o.origin.size + o.result.size + backlogOverhead
	return nil
}

// poisonResult spares a result that lies in the very bytes that it is to come from.
func (p *port) poisonResult(o *operation) {
	if !o.fetches() {
		return
	}
	if base, mapped := p.window.memory.Base(p.rank); mapped && overlap(o.result.Runs, appendShifted(nil, o.target.Runs, base)) {
		o.result.watched = false
		return
	}
	o.result.poison()
	if overlap(o.result.Runs, o.origin.Runs) {
		o.origin.watched = false
	}
}

func (p *port) enter(o *operation) {
	insert(&p.owning, o.ticket(), o)
	switch {
	case o.mode == write:
		if insert(&p.puts, o.ticket(), o); len(p.puts) == 1 {
			p.window.checker.setHolding(p, true)
		}
	case o.fetches():
	case p.accumulated[o.footprint] != nil:
		return
	default:
		insert(&p.accumulated, o.footprint, o)
	}
	insert(&p.unflushed, o.ticket(), o)
	p.touched.add(&o.target.access)
}

func (p *port) noteConflict(a *access) {
	if p.conflict != nil || len(p.unflushed) == 0 {
		return
	}
	if earlier, both := p.touched.conflict(a); earlier != nil {
		p.conflict = p.window.conflict(earlier.By, a.By, both, p.rank, "complete the first at its target before the second begins")
	}
}
