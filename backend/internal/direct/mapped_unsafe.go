package direct

import (
	"sync/atomic"
	"unsafe"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Mapped is the fast path of a Port: the memory that the port reached last. A call through the
// engine.Port interface would cost as much as a small operation does. A method that
// declines has changed nothing, and the caller then asks the port.
type Mapped struct {
	memory.Mapping
	// flushNeedsPort is 1 if a flush may have a fallback to wait for, or if another rank needs this one to yield.
	flushNeedsPort atomic.Uint32
	batch          *Batch
	owner          *wait.Door // of the rank that may wait on this memory
}

// unmapped declines everything.
var unmapped = func() *Mapped {
	m := &Mapped{batch: new(Batch)}
	m.flushNeedsPort.Store(1)
	m.Forget()
	return m
}()

// MappedOf is the fast path of any port. Another engine has none, and neither has a
// build with the race detector, which the port must tell of each access.
func MappedOf(p engine.Port) *Mapped {
	if direct, ok := p.(*Port); ok && !race.Enabled {
		return &direct.mapped
	}
	return unmapped
}

// TryFlush reports whether it has done all that the port's Flush would.
func (m *Mapped) TryFlush() bool {
	cpu.Fence()
	return m.flushNeedsPort.Load()|m.batch.size.Load() == 0 && !m.owner.Watched()
}

// TryUpdate applies op to an element for which the CPU has an atomic instruction, unless
// its guard is taken or operations are in the batch. Holding has found the element in a, here and below.
//
//go:nocheckptr
func (m *Mapped) TryUpdate(a *memory.Attachment, offset int, op kernel.Op, k kernel.Kind, operand, compare uint64) (old uint64, ok bool) {
	size := k.Size()
	if !m.batch.Empty() {
		return 0, false
	}
	element, guard := a.Pointer(offset), a.Guards[0]
	if !kernel.CanAtomic(k, element) {
		return 0, false
	}
	if op >= kernel.NoOp && size == 8 { // a read, or a compare-and-swap that fails, writes nothing, not even to the guard
		if old, ok = guard.TryRead((*atomic.Uint64)(element)); ok && (op == kernel.NoOp || old != compare) {
			return old, true
		}
	}
	busy := guard.TryEnter(m.batch.Atomics.Stripe)
	if busy == nil {
		return 0, false
	}
	if op == kernel.Sum && (k == kernel.Int64 || k == kernel.Uint64) { // the usual counter is spared a call
		old = (*atomic.Uint64)(element).Add(operand) - operand
	} else {
		old = kernel.Atomic(op, k, element, kernel.Word{Lo: operand}, compare).Lo
	}
	cpu.StoreRelease(busy, 0)
	m.owner.WakeWatchers()
	return old, true
}

// Scattered reports whether an operation on mapped memory at that address should try the batch.
func (m *Mapped) Scattered(at unsafe.Pointer) bool { return m.batch.predictor().gains(at) }

// TryBatchGet has size bytes of mapped memory copied to dst by the next flush.
func (m *Mapped) TryBatchGet(dst, src unsafe.Pointer, size int) bool {
	if size >= maxBatchedGet {
		return false
	}
	cpu.WillReadLines(src, size)
	e := m.batch.claim(m.batch.predictor())
	if e == nil {
		return false
	}
	e.at, e.dst, e.size = src, dst, uint16(size)
	m.batch.commit()
	return true
}

// TryBatchUpdate has op applied to an element by the next flush, if that promises a gain.
//
//go:nocheckptr
func (m *Mapped) TryBatchUpdate(a *memory.Attachment, offset int, op kernel.Op, k kernel.Kind, operand uint64) bool {
	// While the batch is filling, an element near the last one joins it, or else it would have to be flushed.
	element, p := a.Pointer(offset), m.batch.predictor()
	if !p.gains(element) && (m.batch.Empty() || p.skips > 0) || !kernel.CanAtomic(k, element) {
		return false
	}
	cpu.WillWriteLines(element, 1)
	e := m.batch.claim(p)
	if e == nil {
		return false
	}
	e.at, e.guards, e.owner, e.operand, e.op, e.kind = element, &a.Guards, m.owner, operand, op, k
	m.batch.commit()
	return true
}

// MayBePoll reports whether a program may be looping on an atomic that has fetched old. One that
// has plainly changed its element is making progress of its own.
func MayBePoll(op kernel.Op, operand, compare, old uint64) bool {
	switch op {
	case kernel.Sum, kernel.Bxor:
		return operand == 0
	case kernel.CompareSwap:
		return old != compare
	case kernel.Replace:
		return old == operand
	case kernel.Bor:
		return old|operand == old
	case kernel.Band:
		return old&operand == old
	}
	return true
}

// Failed reports whether the job has, so that a call which is complete on return must end in Polled.
func (m *Mapped) Failed() bool { return m.owner.Failed() }

// Polled ends a call that a program may be looping on.
func (m *Mapped) Polled() error { return m.batch.Atomics.Waiter.Polled() }
