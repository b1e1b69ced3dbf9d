package backend

import (
	"unsafe"

	"github.com/oriel-rma/oriel/backend/internal/direct"
	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/profile"
)

// Port is the interface of an engine: the operations on one rank's part of a region.
type Port = engine.Port

// Span is memory in a part.
type Span = engine.Span

// Ticket names an operation that is not yet complete at its origin; 0 is one that is.
type Ticket = engine.Ticket

// Target is one rank's part of a region, as an origin reaches it. It is the only place that
// chooses between mapped memory and a port: each method below uses loads, stores or a CPU atomic
// if it can, and otherwise calls the port. Derived types and bulk accumulates always go to the port.
//
// The caller has checked the arguments, as for a Port. Copies of a Target are the same Target.
type Target struct {
	// A profile empties mapped, so that the smallest operations find it on their slow path and need no test for it.
	// Those that have a batch to fill do test, and use reached, which is the same memory with a profile or without.
	mapped, reached *direct.Mapped
	Port
	observer targetObserver  // the Port again, if that is an observer's
	profiled *profiledTarget // the Port again, if that is the profiler's
}

func newTarget(p Port) Target {
	observer, _ := p.(targetObserver)
	mapped := direct.MappedOf(p)
	return Target{mapped: mapped, reached: mapped, Port: p, observer: observer}
}

// PutBytes puts contiguous bytes, at least one. If they are not mapped, or not yet, it calls Put of the embedded Port.
func (t *Target) PutBytes(offset int, src unsafe.Pointer, size int) (Ticket, error) {
	if dst := t.mapped.At(offset, size); dst != nil {
		kernel.Move(dst, src, size)
		return 0, nil
	}
	if t.profiled != nil {
		if at, counted := t.profiled.meter.Count(profile.Put, size); !counted {
			return t.profiled.putBytes(at, offset, src, size)
		}
		return t.profiled.PutBytes(offset, src, size)
	}
	data := layout.BytesAt(src, size)
	return t.Put(Span{Offset: offset, Shape: data.Shape}, data)
}

// GetBytes is PutBytes in the other direction. A get of scattered mapped bytes may be batched.
func (t *Target) GetBytes(offset int, dst unsafe.Pointer, size int) (Ticket, error) {
	m := t.reached
	src := m.At(offset, size)
	if p := t.profiled; p != nil {
		if at, counted := p.meter.Count(profile.Get, size); !counted {
			return p.getBytes(at, offset, dst, size)
		}
		t = &p.Target
	}
	if src != nil {
		if m.Scattered(src) && m.TryBatchGet(dst, src, size) {
			return direct.Batched, nil
		}
		kernel.Move(dst, src, size)
		cpu.Acquire() // the get is complete, so no later store may pass it
		return 0, nil
	}
	data := layout.BytesAt(dst, size)
	return t.Get(Span{Offset: offset, Shape: data.Shape}, data)
}

// Atomic applies op to one element, with an operand in the program's memory, which is nil
// under NoOp. Unless result is nil, the earlier value is there once the operation is complete.
func (t *Target) Atomic(offset int, op kernel.Op, k kernel.Kind, origin unsafe.Pointer, compare uint64, result unsafe.Pointer) (Ticket, error) {
	size, m := k.Size(), t.reached
	a := m.Holding(offset, size) // before the count, so that the CPU waits for the loads of both at once
	if p := t.profiled; p != nil {
		if at, counted := p.meter.Count(kindOfAtomic(op, result != nil), size); !counted {
			return p.atomic(at, offset, op, k, origin, compare, result)
		}
		t = &p.Target // a further call would be a tenth of the operation's time
	}
	if a == nil {
		return t.atomicByPort(offset, op, k, origin, compare, result)
	}
	operand := operandAt(origin, size).Lo
	if result == nil && m.TryBatchUpdate(a, offset, op, k, operand) {
		return 0, nil
	}
	old, ok := m.TryUpdate(a, offset, op, k, operand, compare)
	switch {
	case !ok:
		return t.atomicByPort(offset, op, k, origin, compare, result)
	case result == nil:
		return 0, nil
	}
	kernel.Store(result, size, kernel.Word{Lo: old})
	if direct.MayBePoll(op, operand, compare, old) {
		return 0, m.Polled()
	}
	return 0, nil
}

func operandAt(origin unsafe.Pointer, size int) kernel.Word {
	if origin == nil {
		return kernel.Word{}
	}
	return kernel.Load(origin, size)
}

func (t *Target) atomicByPort(offset int, op kernel.Op, k kernel.Kind, origin unsafe.Pointer, compare uint64, result unsafe.Pointer) (Ticket, error) {
	if t.observer != nil {
		return t.observer.Atomic(offset, op, k, origin, compare, result)
	}
	return t.Update(offset, op, k, operandAt(origin, k.Size()), compare, result)
}

// Apply is an atomic by value that fetches nothing. A flush completes it.
func (t *Target) Apply(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word) error {
	if a := t.mapped.Holding(offset, k.Size()); a != nil {
		if t.mapped.TryBatchUpdate(a, offset, op, k, operand.Lo) {
			return nil
		}
	} else if t.profiled != nil {
		return t.profiled.apply(offset, op, k, operand)
	}
	return t.Signal(offset, op, k, operand)
}

// Signal is Apply for an element that somebody waits on, so on mapped memory it is never batched.
func (t *Target) Signal(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word) error {
	if a := t.mapped.Holding(offset, k.Size()); a != nil {
		if _, ok := t.mapped.TryUpdate(a, offset, op, k, operand.Lo, 0); ok {
			return nil
		}
	}
	_, err := t.Update(offset, op, k, operand, 0, nil)
	return err
}

// Fetch is an atomic by value that is complete on return, with the earlier value.
func (t *Target) Fetch(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64) (kernel.Word, error) {
	if a := t.mapped.Holding(offset, k.Size()); a != nil {
		switch old, ok := t.mapped.TryUpdate(a, offset, op, k, operand.Lo, compare); {
		case !ok:
		case direct.MayBePoll(op, operand.Lo, compare, old), t.mapped.Failed():
			return kernel.Word{Lo: old}, t.mapped.Polled()
		default:
			return kernel.Word{Lo: old}, nil
		}
	}
	return t.Port.Fetch(offset, op, k, operand, compare)
}

// FetchInto is a Fetch that a flush completes, after which the earlier value is at result.
func (t *Target) FetchInto(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64, result unsafe.Pointer) error {
	if a := t.mapped.Holding(offset, k.Size()); a != nil {
		if old, ok := t.mapped.TryUpdate(a, offset, op, k, operand.Lo, compare); ok {
			kernel.Store(result, k.Size(), kernel.Word{Lo: old})
			return nil
		}
	}
	_, err := t.Update(offset, op, k, operand, compare, result)
	return err
}

// Store puts 1, 2, 4, 8 or 16 bytes by value, and is complete on return. Like Load it need not be atomic.
func (t *Target) Store(offset, size int, value kernel.Word) error {
	if dst := t.mapped.At(offset, size); dst != nil {
		kernel.Store(dst, size, value)
		return t.Flush()
	}
	_, err := t.byValue(offset, size, kernel.Replace, value)
	return err
}

// Load gets 1, 2, 4, 8 or 16 bytes by value.
func (t *Target) Load(offset, size int) (kernel.Word, error) {
	if src := t.mapped.At(offset, size); src != nil {
		value := kernel.Load(src, size)
		cpu.Acquire()
		return value, t.mapped.Polled()
	}
	return t.byValue(offset, size, kernel.NoOp, kernel.Word{})
}

// byValue makes an atomic of a store or a load, which is the only kind of operation that a port takes by value.
func (t *Target) byValue(offset, size int, op kernel.Op, value kernel.Word) (kernel.Word, error) {
	if t.profiled != nil {
		return t.profiled.byValue(offset, size, op, value)
	}
	if t.observer != nil {
		return t.observer.Plain(offset, op, kernel.KindOfSize(size), value)
	}
	return t.Port.Fetch(offset, op, kernel.KindOfSize(size), value, 0)
}

// Flush completes all earlier operations at both ends, and ends with a full CPU fence.
func (t *Target) Flush() error { return t.flush(Port.Flush) }

// flush takes its slow path as a parameter, for which the compiler charges so little that Flush is inlined.
func (t *Target) flush(slow func(Port) error) error {
	if t.mapped.TryFlush() {
		return nil
	}
	return slow(t.Port)
}

// Complete is Flush, except that it need not complete more than one operation, whose ticket may be 0.
func (t *Target) Complete(ticket Ticket) error {
	if t.mapped.TryFlush() {
		return nil
	}
	return t.Port.Complete(ticket)
}

// OutsideEpoch is given the error of an operation that no epoch allows, and returns it with whatever an observer can add.
func (t *Target) OutsideEpoch(err error) error {
	if t.observer != nil {
		return t.observer.OutsideEpoch(err)
	}
	return err
}
