package direct

import (
	"sync/atomic"
	"unsafe"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Port is an engine.Port on one piece of memory. Every operation is complete at the call.
type Port struct {
	base   atomic.Pointer[byte]
	guards Guards
	actor  *Actor
	owner  *wait.Door
	self   bool
	mapper func() ([]byte, error)
}

// NewPort returns a port on the memory that mapper returns at its first use.
// Owner is the door of the rank that may wait on that memory.
func NewPort(a *Actor, owner *wait.Door, guards Guards, mapper func() ([]byte, error)) *Port {
	return &Port{guards: guards, actor: a, owner: owner, self: owner == a.Waiter.Door, mapper: mapper}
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
	if !race.Enabled && isWord(at, src) {
		*(*[8]byte)(ptr) = *(*[8]byte)(src.Ptr)
	} else {
		p.put(layout.Data{Ptr: ptr, Shape: at.Shape}, src)
	}
	return 0, nil
}

func (p *Port) put(dst, src layout.Data) {
	if race.Enabled && p.order().Strict() {
		p.order().Enter()
		defer p.order().Leave()
	}
	move(dst, src, src.Bytes())
}

// isWord reports whether a transfer is of the commonest kind: eight contiguous bytes.
func isWord(at engine.Span, local layout.Data) bool {
	return at.Shape == local.Shape && at.Type.Dense() && at.Bytes() == 8
}

func move(dst, src layout.Data, n int) {
	switch {
	case !dst.Type.Dense() || !src.Type.Dense():
		layout.Copy(dst, src, n)
	case n == 8:
		*(*[8]byte)(dst.Ptr) = *(*[8]byte)(src.Ptr)
	default:
		copy(bytesAt(dst.Ptr, n), bytesAt(src.Ptr, n))
	}
}

// bytesAt may span attachments, which the collector takes for separate objects.
//
//go:nocheckptr
func bytesAt(p unsafe.Pointer, n int) []byte { return unsafe.Slice((*byte)(p), n) }

// Get implements engine.Port.
func (p *Port) Get(at engine.Span, dst layout.Data) (_ engine.Ticket, err error) {
	ptr := p.at(at.Offset)
	if ptr == nil {
		if ptr, err = p.mapped(at.Offset); err != nil {
			return 0, err
		}
	}
	if !race.Enabled && isWord(at, dst) {
		*(*[8]byte)(dst.Ptr) = *(*[8]byte)(ptr)
	} else {
		p.get(layout.Data{Ptr: ptr, Shape: at.Shape}, dst)
	}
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

func (p *Port) accumulate(gs Guards, target layout.Data, op kernel.Op, src, result layout.Data) error {
	p.order().Enter()
	err := p.actor.Accumulate(gs, target, op, src, result)
	p.order().Leave()
	if err == nil && op == kernel.NoOp {
		return p.actor.Waiter.Tick()
	}
	return err
}

// Update implements engine.Port.
func (p *Port) Update(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64, result, _ unsafe.Pointer) (engine.Ticket, error) {
	if old, ok := p.tryWord(p.guards, p.at(offset), op, k, operand.Lo, compare); ok {
		if result != nil {
			*(*uint64)(result) = old
		}
		return 0, nil
	}
	old, err := p.Fetch(offset, op, k, operand, compare)
	if result != nil && err == nil {
		kernel.Store(result, k.Size(), old)
	}
	return 0, err
}

// tryWord is fetch for the commonest atomics, those on 64-bit integers, when
// nothing is in their way. It changes nothing unless it reports true. Ptr may be nil.
func (p *Port) tryWord(gs Guards, ptr unsafe.Pointer, op kernel.Op, k kernel.Kind, operand, compare uint64) (old uint64, ok bool) {
	if race.Enabled || k != kernel.Int64 && k != kernel.Uint64 || ptr == nil || uintptr(ptr)%8 != 0 || len(gs) != 1 {
		return 0, false
	}
	word, adds := (*atomic.Uint64)(ptr), op == kernel.Sum && operand != 0
	if !adds {
		if old, ok = gs[0].tryRead(word); !ok || op != kernel.NoOp && op != kernel.CompareSwap {
			return 0, false
		}
		if op == kernel.NoOp || old != compare {
			return old, p.actor.Waiter.Tick() == nil
		}
	}
	busy := gs[0].tryEnter(p.actor.Slot)
	if busy == nil {
		return 0, false
	}
	if adds {
		old, ok = word.Add(operand)-operand, true
	} else {
		ok = word.CompareAndSwap(compare, operand)
	}
	cpu.StoreRelease(busy, 0)
	p.owner.Written()
	return old, ok
}

// Fetch implements engine.Port.
func (p *Port) Fetch(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64) (old kernel.Word, err error) {
	ptr := p.at(offset)
	if ptr == nil {
		if ptr, err = p.mapped(offset); err != nil {
			return old, err
		}
	}
	if old, ok := p.tryWord(p.guards, ptr, op, k, operand.Lo, compare); ok {
		return kernel.Word{Lo: old}, nil
	}
	return p.fetch(p.guards, ptr, op, k, operand, compare)
}

func (p *Port) fetch(gs Guards, ptr unsafe.Pointer, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64) (kernel.Word, error) {
	p.order().Enter()
	old, err := p.actor.Update(gs, ptr, op, k, operand, compare)
	p.order().Leave()
	switch {
	case err != nil:
	case op == kernel.Sum && operand.Lo != 0, op == kernel.CompareSwap && old.Lo == compare:
		p.owner.Written()
	default: // it may have changed nothing, and be a poll
		if op != kernel.NoOp {
			p.owner.Written()
		}
		err = p.actor.Waiter.Tick()
	}
	return old, err
}

func (p *Port) order() *race.Order { return p.actor.Waiter.Order }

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
	p.owner.Written()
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
	return value, p.actor.Waiter.Tick()
}

// Complete implements engine.Port.
func (p *Port) Complete(engine.Ticket) error { return p.Flush() }

// Request implements engine.Port.
func (p *Port) Request(engine.Ticket) request.Request { return request.Completed(request.Status{}) }

// Push implements engine.Port.
func (p *Port) Push() {}

// FlushLocal implements engine.Port.
func (p *Port) FlushLocal() error {
	p.order().Touch()
	if p.self {
		return p.actor.Waiter.Tick()
	}
	return nil
}

// Flush implements engine.Port.
func (p *Port) Flush() error {
	p.order().Touch()
	cpu.Fence()
	p.owner.Written()
	if p.self || p.actor.Waiter.Shares() {
		return p.actor.Waiter.Tick()
	}
	return nil
}
