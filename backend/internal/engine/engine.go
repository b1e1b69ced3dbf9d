// Package engine is the one interface between what users call and what moves
// data. An engine never hears of epochs, windows or teams.
package engine

import (
	"unsafe"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
)

// Span is memory in a peer's region: a shape whose lowest byte is at Offset. In a
// dynamic region the offset is the owner's address.
type Span struct {
	Offset int
	layout.Shape
}

// Element is the span of one element.
func Element(offset int, k kernel.Kind) Span {
	return Span{offset, layout.Shape{Type: layout.Basic(k), Count: 1}}
}

// Ticket names an operation that is not yet complete at its origin; 0 is one that is.
type Ticket uint64

// Port is how this rank reaches one peer's part of one region. Any number of
// goroutines may use it at once.
//
// The caller has checked the arguments, and that the span is not empty and lies
// in the region; only a dynamic region's range is left to the port, which reports
// it from the call or from the one that completes it. Accumulates, Updates and
// Fetches are atomic by element, and apply in the order issued. A buffer belongs
// to its operation until that is complete at the origin.
type Port interface {
	// Put writes all of src to the start of at.
	Put(at Span, src layout.Data) (Ticket, error)
	// Get reads all of at into the start of dst.
	Get(at Span, dst layout.Data) (Ticket, error)
	// Accumulate applies src to the start of at, after reading all of at into
	// result, if that is not empty.
	Accumulate(at Span, op kernel.Op, src, result layout.Data) (Ticket, error)
	// Update applies op to one element and stores its earlier value at result, if that is not nil.
	Update(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64, result unsafe.Pointer) (Ticket, error)
	// Fetch is an Update that is complete on return.
	Fetch(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64) (kernel.Word, error)

	// Complete is Flush, except that it need not complete more than the operation t, which may be 0.
	Complete(t Ticket) error
	// Request completes the operation t at the origin; t is not 0.
	Request(t Ticket) request.Request
	// Push starts a Flush, so that those of several ports can overlap.
	Push()
	// FlushLocal completes all earlier operations at the origin.
	FlushLocal() error
	// Flush completes them at both ends, and ends with a full CPU fence.
	Flush() error
}

// NotAttached is the error of an access to a dynamic region where it has no memory.
func NotAttached(rank, start, end int) error {
	return errs.New(errs.RMARange, "addresses %#x..%#x of rank %d are not all attached to the window", start, end, rank)
}
