// Package direct is the Direct engine: loads, stores and CPU atomics on memory that this process has mapped.
package direct

import (
	"sync/atomic"
	"unsafe"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Port is an engine.Port whose operations are complete at the call; only its fast path batches any. Only in a dynamic
// region can some of the memory be out of reach, and operations on that go to a fallback port.
type Port struct {
	mapped Mapped
	// find locates memory that mapped does not hold. Guards are nil where the fallback has to reach it.
	find func(at engine.Span) (unsafe.Pointer, memory.Guards, error)

	fallback     engine.Port
	usedFallback atomic.Bool
	// straddles reports whether a span for the fallback may lie partly in mapped memory.
	straddles func(at engine.Span) bool
}

func newPort(b *Batch, owner *wait.Door) *Port {
	p := new(Port)
	p.mapped.batch, p.mapped.owner = b, owner
	p.mapped.Forget()
	if waiter := b.Atomics.Waiter; owner == waiter.Door || waiter.Crowded || waiter.FewPs {
		p.mapped.flushNeedsPort.Store(1)
	}
	return p
}

// NewPort returns a port on the memory that mapper returns at its first use.
// Owner is the door of the rank that may wait on that memory.
func NewPort(b *Batch, owner *wait.Door, guards memory.Guards, mapper func() ([]byte, error)) *Port {
	p := newPort(b, owner)
	p.find = func(at engine.Span) (unsafe.Pointer, memory.Guards, error) {
		mem, err := mapper()
		if err != nil {
			return nil, nil, err
		}
		whole := &memory.Attachment{End: len(mem), Mem: mem, Guards: guards}
		whole.ValidWhile(new(atomic.Uint32), 0)
		p.mapped.Remember(whole)
		return whole.Pointer(at.Offset), guards, nil
	}
	return p
}

// locate is the memory of a span and its guards, or nil guards and no error if the fallback has to reach it.
func (p *Port) locate(at engine.Span) (layout.Data, memory.Guards, error) {
	if a := p.mapped.Holding(at.Offset, reach(at)); a != nil {
		return layout.Data{Ptr: a.Pointer(at.Offset), Shape: at.Shape}, a.Guards, nil
	}
	ptr, guards, err := p.find(at)
	return layout.Data{Ptr: ptr, Shape: at.Shape}, guards, err
}

// locateInOrder is locate for an atomic, which must follow those in the batch.
func (p *Port) locateInOrder(at engine.Span) (layout.Data, memory.Guards, error) {
	if err := p.mapped.batch.Flush(); err != nil {
		return layout.Data{}, nil, err
	}
	return p.locate(at)
}

// reach is the distance from the first byte of a checked span to the end of its last.
func reach(at engine.Span) int {
	if at.Type.Dense() {
		return at.Bytes()
	}
	return memory.End(at) - at.Offset
}

// fellBack notes an operation that has gone to the fallback. It completes one that later loads and stores could overtake.
func (p *Port) fellBack(at engine.Span, t engine.Ticket, err error) (engine.Ticket, error) {
	if !p.usedFallback.Load() {
		p.mapped.flushNeedsPort.Store(1)
		p.usedFallback.Store(true)
	}
	if err == nil && p.straddles(at) {
		return 0, p.fallback.Flush()
	}
	return t, err
}

func (p *Port) annotator() *race.Annotator { return p.mapped.batch.Atomics.Waiter.Annotator }

// Put implements engine.Port.
func (p *Port) Put(at engine.Span, src layout.Data) (t engine.Ticket, err error) {
	dst, guards, err := p.locate(at)
	if guards != nil {
		p.copy(dst, src, src.Bytes())
	} else if err == nil {
		t, err = p.fallback.Put(at, src)
		return p.fellBack(at, t, err)
	}
	return 0, err
}

// Get implements engine.Port.
func (p *Port) Get(at engine.Span, dst layout.Data) (t engine.Ticket, err error) {
	src, guards, err := p.locate(at)
	if guards != nil {
		p.copy(dst, src, src.Bytes())
		cpu.Acquire() // the get is complete, so no later store may pass it
	} else if err == nil {
		t, err = p.fallback.Get(at, dst)
		return p.fellBack(at, t, err)
	}
	return 0, err
}

func (p *Port) copy(dst, src layout.Data, n int) {
	if race.Enabled && p.annotator().Strict() {
		p.annotator().Enter()
		defer p.annotator().Leave()
	}
	if dst.Type.Dense() && src.Type.Dense() {
		kernel.Move(dst.Ptr, src.Ptr, n)
	} else {
		layout.Copy(dst, src, n)
	}
}

// Accumulate implements engine.Port.
func (p *Port) Accumulate(at engine.Span, op kernel.Op, src, result layout.Data) (t engine.Ticket, err error) {
	target, guards, err := p.locateInOrder(at)
	if err != nil {
		return 0, err
	}
	if guards == nil {
		t, err = p.fallback.Accumulate(at, op, src, result)
		return p.fellBack(at, t, err)
	}
	err = p.accumulate(guards, target, op, src, result)
	if err == nil && op == kernel.NoOp {
		err = p.mapped.Polled()
	}
	return 0, err
}

func (p *Port) accumulate(gs memory.Guards, target layout.Data, op kernel.Op, src, result layout.Data) error {
	if race.Enabled {
		p.annotator().Enter()
		defer p.annotator().Leave() // also if the memory is read-only
	}
	return p.mapped.batch.Atomics.Accumulate(gs, target, op, src, result)
}

// Update implements engine.Port.
func (p *Port) Update(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64, result unsafe.Pointer) (t engine.Ticket, err error) {
	at := engine.Element(offset, k)
	target, guards, err := p.locateInOrder(at)
	if err != nil {
		return 0, err
	}
	if guards == nil {
		t, err = p.fallback.Update(offset, op, k, operand, compare, result)
		return p.fellBack(at, t, err)
	}
	old, err := p.update(guards, target.Ptr, op, k, operand, compare, result != nil)
	if result != nil && err == nil {
		kernel.Store(result, k.Size(), old)
	}
	return 0, err
}

// Fetch implements engine.Port.
func (p *Port) Fetch(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64) (kernel.Word, error) {
	target, guards, err := p.locateInOrder(engine.Element(offset, k))
	if err != nil {
		return kernel.Word{}, err
	}
	if guards == nil {
		return p.fallback.Fetch(offset, op, k, operand, compare)
	}
	return p.update(guards, target.Ptr, op, k, operand, compare, true)
}

func (p *Port) update(gs memory.Guards, element unsafe.Pointer, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64, fetches bool) (kernel.Word, error) {
	p.annotator().Enter()
	old, err := p.mapped.batch.Atomics.Update(gs, element, op, k, operand, compare)
	p.annotator().Leave()
	if err == nil && op != kernel.NoOp {
		p.mapped.owner.WakeWatchers()
	}
	if err == nil && fetches && (MayBePoll(op, operand.Lo, compare, old.Lo) || p.mapped.Failed()) {
		err = p.mapped.Polled()
	}
	return old, err
}

// Complete implements engine.Port.
func (p *Port) Complete(engine.Ticket) error { return p.Flush() }

// Request implements engine.Port.
func (p *Port) Request(t engine.Ticket) request.Request {
	if t == Batched {
		return request.New((*batchedGet)(p.mapped.batch), 0)
	}
	return p.fallback.Request(t)
}

// Push implements engine.Port.
func (p *Port) Push() {
	if p.usedFallback.Load() {
		p.fallback.Push()
	}
}

// FlushLocal implements engine.Port.
func (p *Port) FlushLocal() error {
	if err := p.mapped.batch.Flush(); err != nil {
		return err
	}
	p.annotator().Sync()
	if p.usedFallback.Load() {
		return p.fallback.FlushLocal()
	}
	return p.mapped.Polled()
}

// Flush implements engine.Port.
func (p *Port) Flush() (err error) {
	if err := p.mapped.batch.Flush(); err != nil {
		return err
	}
	if p.usedFallback.Load() {
		err = p.fallback.Flush()
	}
	if failure := p.mapped.batch.Atomics.Waiter.Completed(p.mapped.owner); failure != nil {
		return failure
	}
	if err != nil {
		return err
	}
	return p.mapped.Polled()
}
