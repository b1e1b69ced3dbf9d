package check

import (
	"unsafe"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
)

// addressOf is stable, because memory that a port is given has escaped to the heap.
func addressOf(data layout.Data) int { return int(uintptr(data.Ptr)) }

// elements is packed bytes as an engine's accumulate takes them.
func elements(packed []byte, k kernel.Kind) layout.Data {
	if len(packed) == 0 {
		return layout.Data{}
	}
	return layout.Data{Ptr: unsafe.Pointer(&packed[0]), Shape: layout.Shape{Type: layout.Basic(k), Count: len(packed) / k.Size()}}
}

// elementAt is the element at p, or empty if p is nil.
func elementAt(p unsafe.Pointer, k kernel.Kind) layout.Data {
	if p == nil {
		return layout.Data{}
	}
	return layout.Data{Ptr: p, Shape: layout.Shape{Type: layout.Basic(k), Count: 1}}
}

// prefetch asks at once for the cache lines that an atomic on scattered bytes would wait for one after the other.
//
//go:nocheckptr
func (p *sharedPart) prefetch(bytes run) {
	if p.mappedAt != 0 {
		cpu.WillWriteLines(unsafe.Add(nil, p.mappedAt+bytes.Start), 1)
	}
	cpu.WillReadLines(unsafe.Pointer(p.ledger.bucketOf(run{p.base + bytes.Start, p.base + bytes.End})), 1)
}

// Update implements engine.Port.
func (p *port) Update(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64, result unsafe.Pointer) (engine.Ticket, error) {
	return p.update(offset, op, k, operand, compare, nil, result)
}

// Atomic is Update for an operand in the program's memory, which is then watched too.
func (p *port) Atomic(offset int, op kernel.Op, k kernel.Kind, origin unsafe.Pointer, compare uint64, result unsafe.Pointer) (engine.Ticket, error) {
	var operand kernel.Word
	if origin != nil {
		operand = kernel.Load(origin, k.Size())
	}
	return p.update(offset, op, k, operand, compare, origin, result)
}

func (p *port) update(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64, origin, result unsafe.Pointer) (engine.Ticket, error) {
	o := p.describe(engine.Element(offset, k), atomicMode(op), elementAt(origin, k), elementAt(result, k))
	o.swaps, o.compare = op == kernel.CompareSwap && o.fetches(), compare
	return p.issue(o, func(_, fetched layout.Data) (engine.Ticket, error) {
		p.checkArithmetic(op, k)
		return p.inner.Update(offset, op, k, operand, compare, fetched.Ptr)
	})
}
