package shmembridge

import (
	"cmp"
	"math"
	"math/bits"
	"sync"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
)

// Blocks is a non-contiguous copy: Count runs of Len elements, whose starts are
// a stride of elements apart. With more than one run the strides must be
// positive, and the runs that are written must not overlap.
type Blocks struct{ Count, Len, DestStride, SourceStride int }

// IPut is Put for n elements that are a stride apart. Strides are in elements, and at least 1.
func IPut[T any](p *PE, dest, source []T, destStride, sourceStride, n, pe int) error {
	b := Blocks{n, 1, destStride, sourceStride}
	return p.fail("IPut", moveBlocks(p, dest, source, b, pe, put, b.checkStrides()))
}

// IGet is Get for n elements that are a stride apart. Strides are in elements, and at least 1.
func IGet[T any](p *PE, dest, source []T, destStride, sourceStride, n, pe int) error {
	b := Blocks{n, 1, destStride, sourceStride}
	return p.fail("IGet", moveBlocks(p, source, dest, b, pe, get, b.checkStrides()))
}

// PutBlocksNBI is PutNBI for blocks.
func PutBlocksNBI[T any](p *PE, dest, source []T, b Blocks, pe int) error {
	return p.fail("PutBlocksNBI", moveBlocks(p, dest, source, b, pe, put|nbi, nil))
}

// GetBlocksNBI is GetNBI for blocks.
func GetBlocksNBI[T any](p *PE, dest, source []T, b Blocks, pe int) error {
	return p.fail("GetBlocksNBI", moveBlocks(p, source, dest, b, pe, get|nbi, nil))
}

func moveBlocks[T any](p *PE, sym, local []T, b Blocks, pe int, how mode, localErr error) error {
	var t transfer
	if err := cmp.Or(localErr, planBlocks(&t, p, sym, local, b, pe, how)); err != nil {
		return err
	}
	return t.run(how)
}

func planBlocks[T any](t *transfer, p *PE, sym, local []T, b Blocks, pe int, how mode) error {
	size := sizeOf[T]()
	if err := cmp.Or(p.checkPE(pe), layout.Of[T]().Err(), b.check()); err != nil || b.Count == 0 || b.Len == 0 || size == 0 {
		return err
	}
	symStride, localStride := b.DestStride, b.SourceStride
	if how&get != 0 {
		symStride, localStride = localStride, symStride
	}
	symBytes, localBytes := layout.BytesOf(sym), layout.BytesOf(local)
	err := t.plan(p, layout.Of[T](), symBytes, symBytes, b.span(symStride, size), pe)
	if err != nil {
		return err
	}
	if span := b.span(localStride, size); span > len(localBytes) {
		return shortLocal(span, len(localBytes))
	}
	t.local = localBytes
	if t.localShape, err = p.strides.shape(b.Count, run{b.Len * size, localStride * size}); err == nil {
		t.remoteShape, err = p.strides.shape(b.Count, run{b.Len * size, symStride * size})
	}
	return err
}

func (t *transfer) startStrided(how mode) (backend.Ticket, error) {
	remote, local := backend.Span{Offset: t.offset, Shape: t.remoteShape}, layout.Data{Ptr: pointerTo(t.local), Shape: t.localShape}
	if how&get != 0 {
		return t.to.Get(remote, local)
	}
	return t.to.Put(remote, local)
}

func (b Blocks) check() error {
	switch {
	case b.Count < 0 || b.Len < 0:
		return errs.New(errs.Count, "there are %d runs of %d elements; neither number may be negative", b.Count, b.Len)
	case b.Count > 1 && b.Len > 0:
		return b.checkStrides()
	}
	return nil
}

func (b Blocks) checkStrides() error {
	if b.DestStride < b.Len || b.SourceStride < 1 {
		return errs.New(errs.Arg, "the strides of dest and source are %d and %d; they must be at least %d and 1", b.DestStride, b.SourceStride, b.Len)
	}
	return nil
}

// span is the bytes from the first run's start to the last one's end, or MaxInt if they are more.
func (b Blocks) span(stride, size int) int {
	over, lastStart := bits.Mul(uint(b.Count-1), uint(stride))
	elements, carry := bits.Add(lastStart, uint(b.Len), 0)
	beyond, bytes := bits.Mul(elements, uint(size))
	if over|carry|beyond != 0 || bytes > math.MaxInt {
		return math.MaxInt
	}
	return int(bytes)
}

// strideCache keeps the datatypes of strided transfers, so that a loop makes each once.
type strideCache struct {
	mu    sync.Mutex
	types map[run]*layout.Type
}

type run struct{ length, stride int } // in bytes

const cachedRuns = 1024

// shape describes count runs.
func (c *strideCache) shape(count int, r run) (_ layout.Shape, err error) {
	if count == 1 || r.length == r.stride {
		return layout.Shape{Type: layout.Basic(kernel.Uint8), Count: count * r.length}, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.types[r]
	if t == nil {
		if t, err = layout.Basic(kernel.Uint8).Contiguous(r.length); err == nil {
			t, err = t.Resized(0, r.stride)
		}
		if c.types == nil || len(c.types) == cachedRuns {
			c.types = map[run]*layout.Type{}
		}
		c.types[r] = t // nil after an error
	}
	return layout.Shape{Type: t, Count: count}, err
}
