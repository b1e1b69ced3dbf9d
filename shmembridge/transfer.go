package shmembridge

import (
	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
)

// mode is put or get, with nbi if the call does not wait for it.
type mode uint8

const (
	put mode = 0
	get mode = 1
	nbi mode = 2
)

// transfer is a put or a get that has passed its checks. The zero transfer moves nothing.
type transfer struct {
	to     *backend.Target
	offset int
	local  []byte
	// A strided transfer has a shape at each end. A contiguous one has none, and moves all of local.
	remoteShape, localShape layout.Shape
}

// plan checks a transfer of the first nbytes of sym and local, whose elements are of the type given.
func (t *transfer) plan(p *PE, element *layout.Type, sym, local []byte, nbytes, pe int) error {
	switch {
	case element.Err() != nil:
		return element.Err()
	case nbytes < 0:
		return errs.New(errs.Size, "the size is %d bytes; it must not be negative", nbytes)
	case nbytes == 0:
		return p.checkPE(pe)
	}
	to, offset, err := p.heap().Resolve(addressOfSlice(sym), nbytes, pe)
	switch {
	case err != nil:
		return err
	case nbytes > len(sym):
		return errs.New(errs.RMARange, "the transfer spans %d bytes, but the symmetric slice has only %d", nbytes, len(sym))
	case nbytes > len(local):
		return shortLocal(nbytes, len(local))
	}
	t.to, t.offset, t.local = to, offset, local[:nbytes]
	return nil
}

func shortLocal(span, length int) error {
	return errs.New(errs.Buffer, "the transfer spans %d bytes, but the local slice has only %d", span, length)
}

func (t *transfer) start(how mode) (backend.Ticket, error) {
	switch {
	case t.to == nil:
		return 0, nil
	case t.remoteShape.Type != nil:
		return t.startStrided(how)
	case how&get != 0:
		return t.to.GetBytes(t.offset, pointerTo(t.local), len(t.local))
	}
	return t.to.PutBytes(t.offset, pointerTo(t.local), len(t.local))
}

func (t *transfer) finish(how mode, ticket backend.Ticket) error {
	if t.to == nil || how&nbi != 0 {
		return nil
	}
	return t.to.Complete(ticket)
}

func (t *transfer) run(how mode) error {
	ticket, err := t.start(how)
	if err != nil {
		return err
	}
	return t.finish(how, ticket)
}

func move[T any](p *PE, call string, sym, local []T, nbytes, pe int, how mode) error {
	var t transfer
	err := t.plan(p, layout.Of[T](), layout.BytesOf(sym), layout.BytesOf(local), nbytes, pe)
	if err == nil {
		err = t.run(how)
	}
	return p.fail(call, err)
}

// Put writes all of source to the start of pe's copy of dest, and is complete there on return.
func Put[T any](p *PE, dest, source []T, pe int) error {
	return move(p, "Put", dest, source, len(source)*sizeOf[T](), pe, put)
}

// Get fills dest from the start of pe's copy of source.
func Get[T any](p *PE, dest, source []T, pe int) error {
	return move(p, "Get", source, dest, len(dest)*sizeOf[T](), pe, get)
}

// PutNBI starts a Put. Source must not change until [PE.Quiet] has completed it.
func PutNBI[T any](p *PE, dest, source []T, pe int) error {
	return move(p, "PutNBI", dest, source, len(source)*sizeOf[T](), pe, put|nbi)
}

// GetNBI starts a Get. Dest holds the data once [PE.Quiet] has completed it.
func GetNBI[T any](p *PE, dest, source []T, pe int) error {
	return move(p, "GetNBI", source, dest, len(dest)*sizeOf[T](), pe, get|nbi)
}

// Putmem is Put for the first nbytes of source.
func Putmem[T any](p *PE, dest, source []T, nbytes, pe int) error {
	return move(p, "Putmem", dest, source, nbytes, pe, put)
}

// Getmem is Get for the first nbytes of dest.
func Getmem[T any](p *PE, dest, source []T, nbytes, pe int) error {
	return move(p, "Getmem", source, dest, nbytes, pe, get)
}

// PutmemNBI is PutNBI for the first nbytes of source.
func PutmemNBI[T any](p *PE, dest, source []T, nbytes, pe int) error {
	return move(p, "PutmemNBI", dest, source, nbytes, pe, put|nbi)
}

// GetmemNBI is GetNBI for the first nbytes of dest.
func GetmemNBI[T any](p *PE, dest, source []T, nbytes, pe int) error {
	return move(p, "GetmemNBI", source, dest, nbytes, pe, get|nbi)
}
