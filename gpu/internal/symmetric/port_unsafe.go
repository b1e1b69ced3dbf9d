package symmetric

import (
	"unsafe"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
)

// Port is a backend.Port on a PE's device memory. Its buffers may be host memory, or objects of the
// same heap. Every operation is complete at the origin on return, so no ticket is needed. It is
// complete at the target too, unless it fetches nothing and the target is not mapped.
type Port struct {
	heap *Heap
	pe   int
	place
}

// Put implements backend.Port.
func (p *Port) Put(at backend.Span, src layout.Data) (backend.Ticket, error) {
	return 0, p.issue(&operation{at: at, op: kernel.Replace, src: src})
}

// Get implements backend.Port.
func (p *Port) Get(at backend.Span, dst layout.Data) (backend.Ticket, error) {
	return 0, p.issue(&operation{at: at, op: kernel.NoOp, result: dst})
}

// Accumulate implements backend.Port.
func (p *Port) Accumulate(at backend.Span, op kernel.Op, src, result layout.Data) (backend.Ticket, error) {
	return 0, p.issue(&operation{at: at, op: op, kind: at.Type.Kind(), src: src, result: result})
}

// Update implements backend.Port.
func (p *Port) Update(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64, result unsafe.Pointer) (backend.Ticket, error) {
	old, err := p.update(offset, k.Size(), header{op: op, kind: k, compare: compare, fetch: result != nil}, operand)
	if err == nil && result != nil {
		kernel.Store(result, k.Size(), old)
	}
	return 0, err
}

// Fetch implements backend.Port.
func (p *Port) Fetch(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64) (kernel.Word, error) {
	return p.update(offset, k.Size(), header{op: op, kind: k, compare: compare, fetch: true}, operand)
}

// Peek reads the port's first element with a plain copy, which unlike Fetch needs no turn on a GPU that processes share.
func (p *Port) Peek(size int) (kernel.Word, error) {
	return p.update(0, size, header{op: kernel.NoOp, fetch: true}, kernel.Word{})
}

// update is an operation on one element of that size.
func (p *Port) update(offset, size int, h header, operand kernel.Word) (old kernel.Word, err error) {
	s, err := p.heap.takeStage()
	if err != nil {
		return old, err
	}
	defer p.heap.giveStage(s)
	h.segment, h.runs, h.size = p.segment, 1, uint32(size)
	s.header = h
	s.runList()[0] = Run{Offset: p.offset + offset, Length: s.size}
	data := unsafe.Pointer(&s.data()[0])
	kernel.Store(data, size, operand)
	if err = p.submit(s, 0, 0); err == nil && h.fetch {
		old = kernel.Load(data, size)
	}
	return old, err
}

// Complete implements backend.Port.
func (p *Port) Complete(backend.Ticket) error { return p.Flush() }

// Request implements backend.Port.
func (p *Port) Request(backend.Ticket) request.Request { return request.Completed(request.Status{}) }

// Push implements backend.Port.
func (p *Port) Push() { _ = p.heap.flush(p.pe, false) } // Flush meets the same error

// FlushLocal implements backend.Port.
func (p *Port) FlushLocal() error { return nil }

// Flush implements backend.Port.
func (p *Port) Flush() error { return p.heap.flush(p.pe, true) }
