package shmembridge

import (
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
)

// Malloc returns a symmetric object of n zeroed elements, aligned to at least 64.
// Like Align, Realloc and Free it is collective and includes a BarrierAll, which here completes every context. Sizes
// that differ between PEs give ErrSize, and a call that fails on one PE fails on all.
func Malloc[T any](p *PE, n int) ([]T, error) { return reallocate[T](p, "Malloc", nil, 1, n) }

// Align is Malloc at an address that is a multiple of alignment, a power of two.
func Align[T any](p *PE, alignment, n int) ([]T, error) {
	return reallocate[T](p, "Align", nil, alignment, n)
}

// Realloc moves sym, which may be nil, to an object of n elements with the same
// alignment. New elements are zero. If it fails, sym stays as it was.
func Realloc[T any](p *PE, sym []T, n int) ([]T, error) {
	return reallocate(p, "Realloc", sym, 1, n)
}

// Free gives back the object that sym starts. A slice kept after that has unspecified contents.
// Nil is no object, but unlike in OpenSHMEM 1.5 the call is collective even then.
func Free[T any](p *PE, sym []T) error {
	_, err := reallocate(p, "Free", sym, 1, 0)
	return err
}

func reallocate[T any](p *PE, call string, sym []T, alignment, n int) ([]T, error) {
	if err := p.checkOutsideBlock(); err != nil {
		return nil, p.report(call, err)
	}
	size, localErr := layout.SizeOf[T](n)
	if alignment < 1 || alignment&(alignment-1) != 0 {
		localErr = errs.New(errs.Arg, "the alignment is %d; it must be a power of two", alignment)
	}
	mem, err := p.symmetric.Realloc("shmembridge."+call, layout.BytesOf(sym[:cap(sym)]), size, alignment, localErr)
	if err != nil {
		return nil, p.report(call, err)
	}
	return layout.Elements[T](mem, n), nil
}
