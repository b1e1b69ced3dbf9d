package shmembridge

import (
	"cmp"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
)

// Malloc returns a symmetric object of n zeroed elements, aligned to at least 64.
// Like Align, Realloc and Free it is collective and includes a BarrierAll. Sizes
// that differ between PEs give ErrSize, and a call that fails on one PE fails on all.
func Malloc[T any](p *PE, n int) ([]T, error) { return reallocate[T](p, "Malloc", nil, granule, n) }

// Align is Malloc at an address that is a multiple of alignment, a power of two.
func Align[T any](p *PE, alignment, n int) ([]T, error) {
	return reallocate[T](p, "Align", nil, alignment, n)
}

// Realloc moves sym, which may be nil, to an object of n elements with the same
// alignment. New elements are zero. If it fails, sym stays as it was.
func Realloc[T any](p *PE, sym []T, n int) ([]T, error) {
	return reallocate(p, "Realloc", sym, granule, n)
}

// Free gives back the object that sym starts; nil is none. A slice kept after that has unspecified contents.
func Free[T any](p *PE, sym []T) error {
	_, err := reallocate(p, "Free", sym, granule, 0)
	return err
}

func reallocate[T any](p *PE, call string, sym []T, alignment, n int) ([]T, error) {
	size, localErr := layout.SizeOf[T](n)
	if alignment < 1 || alignment&(alignment-1) != 0 {
		localErr = errs.New(errs.Arg, "the alignment is %d; it must be a power of two", alignment)
	}
	mem, err := p.replace(call, layout.BytesOf(sym[:cap(sym)]), size, alignment, localErr)
	if err != nil {
		return nil, p.report(call, err)
	}
	return layout.Elements[T](mem, n), nil
}

// replace is every call on the heap: it makes an object of size bytes in place of old. Either may be empty.
func (p *PE) replace(call string, old []byte, size, alignment int, localErr error) ([]byte, error) {
	if err := p.check(); err != nil {
		return nil, err
	}
	localErr = cmp.Or(localErr, p.quiet())
	if err := p.world.Announce("shmembridge." + call); err != nil {
		return nil, err
	}
	from, err := p.heap.objectAt(old)
	mine := heapRequest{size: size, alignment: max(alignment, from.alignment, granule), offset: from.offset}
	if from.arena != nil {
		mine.arena = from.arena.id
	}
	if err := mine.agree(p.world, cmp.Or(localErr, err)); err != nil {
		return nil, err
	}
	to, err := p.allocate(size, mine.alignment)
	if err != nil {
		return nil, err
	}
	if copy(to.bytes(), from.bytes()) > 0 {
		err = p.world.Barrier() // or a quick PE's put could come before the copy
	}
	return to.bytes(), cmp.Or(err, p.deallocate(from))
}

type heapRequest struct{ size, alignment, arena, offset int }

// agree returns once every PE has made its request, with the same error on all if they differ.
func (r heapRequest) agree(world *backend.Team, localErr error) error {
	all, err := backend.Exchange(world, r, localErr)
	for pe, other := range all {
		switch first := all[0]; {
		case other.size != first.size:
			return errs.New(errs.Size, "PE 0 asks for %d bytes and PE %d for %d; all must ask for the same", first.size, pe, other.size)
		case other.arena != first.arena || other.offset != first.offset:
			return errs.New(errs.Buffer, "PEs 0 and %d give different objects; all must give the same", pe)
		case other.alignment != first.alignment:
			return errs.New(errs.Arg, "PE 0 asks for an alignment of %d and PE %d for %d; all must ask for the same",
				first.alignment, pe, other.alignment)
		}
	}
	return err
}
