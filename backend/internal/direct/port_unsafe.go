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

// Port is an engine.Port on one piece of memory. Every operation is complete at the call.
type Port struct {
	shortcut Shortcut
	base     atomic.Pointer[byte]
	guards   memory.Guards
	atomics  *memory.AtomicContext
	owner    *wait.Door
	self     bool
	mapper   func() ([]byte, error)
}

// NewPort returns a port on the memory that mapper returns at its first use.
// Owner is the door of the rank that may wait on that memory.
func NewPort(a *memory.AtomicContext, owner *wait.Door, guards memory.Guards, mapper func() ([]byte, error)) *Port {
	p := &Port{guards: guards, mapper: mapper}
	p.init(a, owner)
	return p
}

func (p *Port) init(a *memory.AtomicContext, owner *wait.Door) {
	p.atomics, p.owner, p.self = a, owner, owner == a.Waiter.Door
	p.shortcut.atomics, p.shortcut.owner = a, owner
	p.shortcut.Forget()
	p.shortcut.flushIsFence.Store(!p.self && !a.Waiter.Shares())
}

// at is the address of an offset, or nil if the memory is not yet mapped.
func (p *Port) at(offset int) unsafe.Pointer {
	if base := p.base.Load(); base != nil {
		return unsafe.Add(unsafe.Pointer(base), offset)
	}
	return nil
}

func (p *Port) mapped(offset int) (unsafe.Pointer, error) {
	mem, err := p.mapper()
	if err != nil {
		return nil, err
	}
	p.base.Store(&mem[0])
	a := &memory.Attachment{End: len(mem), Mem: mem, Guards: p.guards}
	a.ValidWhile(new(atomic.Uint32), 0)
	p.shortcut.Remember(a)
	return p.at(offset), nil
}

// Put implements engine.Port.
func (p *Port) Put(at engine.Span, src layout.Data) (_ engine.Ticket, err error) {
	ptr := p.at(at.Offset)
	if ptr == nil {
		if ptr, err = p.mapped(at.Offset); err != nil {
			return 0, err
		}
	}
	p.put(layout.Data{Ptr: ptr, Shape: at.Shape}, src)
	return 0, nil
}

func (p *Port) put(dst, src layout.Data) {
	if race.Enabled && p.order().Strict() {
		p.order().Enter()
		defer p.order().Leave()
	}
	move(dst, src, src.Bytes())
}

func move(dst, src layout.Data, n int) {
	if dst.Type.Dense() && src.Type.Dense() {
		kernel.Move(dst.Ptr, src.Ptr, n)
	} else {
		layout.Copy(dst, src, n)
	}
}

// Get implements engine.Port.
func (p *Port) Get(at engine.Span, dst layout.Data) (_ engine.Ticket, err error) {
	ptr := p.at(at.Offset)
	if ptr == nil {
		if ptr, err = p.mapped(at.Offset); err != nil {
			return 0, err
		}
	}
	p.get(layout.Data{Ptr: ptr, Shape: at.Shape}, dst)
	cpu.Acquire() // it is complete, so no later store may pass it
	return 0, nil
}

func (p *Port) get(src, dst layout.Data) {
	if race.Enabled && p.order().Strict() {
		p.order().Enter()
		defer p.order().Leave()
	}
	move(dst, src, src.Bytes())
}

// Accumulate implements engine.Port.
func (p *Port) Accumulate(at engine.Span, op kernel.Op, src, result layout.Data) (_ engine.Ticket, err error) {
	ptr := p.at(at.Offset)
	if ptr == nil {
		if ptr, err = p.mapped(at.Offset); err != nil {
			return 0, err
		}
	}
	return 0, p.accumulate(p.guards, layout.Data{Ptr: ptr, Shape: at.Shape}, op, src, result)
}

func (p *Port) accumulate(gs memory.Guards, target layout.Data, op kernel.Op, src, result layout.Data) error {
	p.order().Enter()
	err := p.atomics.Accumulate(gs, target, op, src, result)
	p.order().Leave()
	if err == nil && op == kernel.NoOp {
		return p.atomics.Waiter.Tick()
	}
	return err
}

// Update implements engine.Port.
func (p *Port) Update(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64, result, _ unsafe.Pointer) (engine.Ticket, error) {
	old, err := p.Fetch(offset, op, k, operand, compare)
	if result != nil && err == nil {
		kernel.Store(result, k.Size(), old)
	}
	return 0, err
}

// Fetch implements engine.Port.
func (p *Port) Fetch(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64) (old kernel.Word, err error) {
	ptr := p.at(offset)
	if ptr == nil {
		if ptr, err = p.mapped(offset); err != nil {
			return old, err
		}
	}
	return p.fetch(p.guards, ptr, op, k, operand, compare)
}

func (p *Port) fetch(gs memory.Guards, ptr unsafe.Pointer, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64) (kernel.Word, error) {
	p.order().Enter()
	old, err := p.atomics.Update(gs, ptr, op, k, operand, compare)
	p.order().Leave()
	switch {
	case err != nil:
	case op == kernel.Sum && operand.Lo != 0, op == kernel.CompareSwap && old.Lo == compare:
		p.owner.WakeWatchers()
	default: // it may have changed nothing, and be a poll
		if op != kernel.NoOp {
			p.owner.WakeWatchers()
		}
		err = p.atomics.Waiter.Tick()
	}
	return old, err
}

func (p *Port) order() *race.Annotator { return p.atomics.Waiter.Annotator }

// Store implements engine.Port.
func (p *Port) Store(offset, size int, value kernel.Word) (err error) {
	ptr := p.at(offset)
	if ptr == nil {
		if ptr, err = p.mapped(offset); err != nil {
			return err
		}
	}
	p.order().Enter()
	kernel.Store(ptr, size, value)
	p.order().Leave()
	cpu.Fence()
	p.owner.WakeWatchers()
	return nil
}

// Load implements engine.Port.
func (p *Port) Load(offset, size int) (value kernel.Word, err error) {
	ptr := p.at(offset)
	if ptr == nil {
		if ptr, err = p.mapped(offset); err != nil {
			return value, err
		}
	}
	p.order().Enter()
	value = kernel.Load(ptr, size)
	p.order().Leave()
	cpu.Acquire()
	return value, p.atomics.Waiter.Tick()
}

// Complete implements engine.Port.
func (p *Port) Complete(engine.Ticket) error { return p.Flush() }

// Request implements engine.Port.
func (p *Port) Request(engine.Ticket) request.Request { return request.Completed(request.Status{}) }

// Push implements engine.Port.
func (p *Port) Push() {}

// FlushLocal implements engine.Port.
func (p *Port) FlushLocal() error {
	p.order().Sync()
	if p.self {
		return p.atomics.Waiter.Tick()
	}
	return nil
}

// Flush implements engine.Port.
func (p *Port) Flush() error {
	p.order().Sync()
	cpu.Fence()
	p.owner.WakeWatchers()
	if p.self || p.atomics.Waiter.Shares() {
		return p.atomics.Waiter.Tick()
	}
	return nil
}
