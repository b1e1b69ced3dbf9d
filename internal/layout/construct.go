package layout

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
)

// Contiguous is count items of t.
func (t *Type) Contiguous(count int) (*Type, error) {
	if err := cmp.Or(t.Err(), checkCount("count", count)); err != nil {
		return nil, err
	}
	var c checked
	return t.repeat(&c, count, t.extent).seal(&c, t.derivedName("Contiguous(%d)", count))
}

// Vector is count blocks of blockLen items, whose starts are stride items apart.
func (t *Type) Vector(count, blockLen, stride int) (*Type, error) {
	_, extent := t.Extent()
	return t.vector("Vector", count, blockLen, stride, extent)
}

// Hvector is Vector with a stride in bytes.
func (t *Type) Hvector(count, blockLen, byteStride int) (*Type, error) {
	return t.vector("Hvector", count, blockLen, byteStride, 1)
}

func (t *Type) vector(constructor string, count, blockLen, stride, unit int) (*Type, error) {
	if err := cmp.Or(t.Err(), checkCount("count", count), checkCount("block length", blockLen)); err != nil {
		return nil, err
	}
	var c checked
	m := t.repeat(&c, blockLen, t.extent).repeat(&c, count, c.mul(stride, unit))
	return m.seal(&c, t.derivedName("%s(%d, %d, %d)", constructor, count, blockLen, stride))
}

// Indexed is blocks of blockLens[i] items that start at item displs[i].
func (t *Type) Indexed(blockLens, displs []int) (*Type, error) {
	if err := cmp.Or(t.Err(), checkBlocks(blockLens, displs)); err != nil {
		return nil, err
	}
	return t.indexed("Indexed", func(i int) int { return blockLens[i] }, displs, t.extent)
}

// Hindexed is Indexed with displacements in bytes.
func (t *Type) Hindexed(blockLens, byteDispls []int) (*Type, error) {
	if err := cmp.Or(t.Err(), checkBlocks(blockLens, byteDispls)); err != nil {
		return nil, err
	}
	return t.indexed("Hindexed", func(i int) int { return blockLens[i] }, byteDispls, 1)
}

// IndexedBlock is Indexed with blocks of one length.
func (t *Type) IndexedBlock(blockLen int, displs []int) (*Type, error) {
	if err := cmp.Or(t.Err(), checkCount("block length", blockLen), checkBlockCount(len(displs))); err != nil {
		return nil, err
	}
	return t.indexed("IndexedBlock", func(int) int { return blockLen }, displs, t.extent)
}

// HindexedBlock is IndexedBlock with displacements in bytes.
func (t *Type) HindexedBlock(blockLen int, byteDispls []int) (*Type, error) {
	if err := cmp.Or(t.Err(), checkCount("block length", blockLen), checkBlockCount(len(byteDispls))); err != nil {
		return nil, err
	}
	return t.indexed("HindexedBlock", func(int) int { return blockLen }, byteDispls, 1)
}

func (t *Type) indexed(constructor string, blockLen func(int) int, displs []int, unit int) (*Type, error) {
	j := newJoiner(len(displs), t.kind)
	for i, displ := range displs {
		j.add(t, blockLen(i), j.mul(displ, unit))
	}
	return j.finish().seal(&j.checked, t.derivedName("%s(%d blocks)", constructor, len(displs)))
}

// Struct is blocks of blockLens[i] items of types[i] that start at byte
// byteDispls[i]. Its extent is padded to the alignment of its elements.
func Struct(blockLens, byteDispls []int, types []*Type) (*Type, error) {
	if err := checkBlocks(blockLens, byteDispls); err != nil {
		return nil, err
	}
	if len(types) != len(blockLens) {
		return nil, errs.New(errs.Arg, "there are %d block lengths and %d datatypes; each block needs one of each",
			len(blockLens), len(types))
	}
	j := newJoiner(len(types), kernel.Mixed)
	for i, t := range types {
		if err := t.Err(); err != nil {
			return nil, errs.New(errs.Type, "block %d: %s", i, errs.Detail(err))
		}
		j.add(t, blockLens[i], byteDispls[i])
	}
	return j.finish().pad(&j.checked).seal(&j.checked, fmt.Sprintf("Struct(%d blocks)", len(types)))
}

// Order says which index of an array varies fastest in memory.
type Order int

// The orders.
const (
	OrderC       Order = iota // the last
	OrderFortran              // the first
)

// Subarray is the box of subSizes items at starts in an array of sizes items.
// Its extent is the whole array's.
func (t *Type) Subarray(sizes, subSizes, starts []int, order Order) (*Type, error) {
	if err := cmp.Or(t.Err(), checkSubarray(sizes, subSizes, starts, order)); err != nil {
		return nil, err
	}
	var c checked
	m, stride := t.typemap, t.extent
	for d := range sizes {
		if order == OrderC {
			d = len(sizes) - 1 - d
		}
		m = m.repeat(&c, subSizes[d], stride).shift(&c, c.mul(starts[d], stride))
		stride = c.mul(stride, sizes[d])
	}
	return m.resize(&c, 0, stride).seal(&c, t.derivedName("Subarray(%v, %v, %v)", sizes, subSizes, starts))
}

// Resized is t's data with other bounds.
func (t *Type) Resized(lb, extent int) (*Type, error) {
	if err := t.Err(); err != nil {
		return nil, err
	}
	var c checked
	return t.resize(&c, lb, extent).seal(&c, t.derivedName("Resized(%d, %d)", lb, extent))
}

// derivedName is t's name and one more call. A long name loses its middle, so
// that names don't grow with nesting.
func (t *Type) derivedName(format string, args ...any) string {
	const head, tail = 40, 80
	name := t.name + "." + fmt.Sprintf(format, args...)
	if len(name) <= head+tail {
		return name
	}
	return strings.ToValidUTF8(name[:head]+"..."+name[len(name)-tail:], "")
}

func checkCount(what string, n int) error {
	if n < 0 {
		return errs.New(errs.Count, "the %s is %d; it must be 0 or more", what, n)
	}
	return nil
}

func checkBlockCount(n int) error {
	if n > MaxBlocks {
		return errs.New(errs.Count, "there are %d blocks; at most %d are allowed", n, MaxBlocks)
	}
	return nil
}

func checkBlocks(blockLens, displs []int) error {
	if len(blockLens) != len(displs) {
		return errs.New(errs.Arg, "there are %d block lengths and %d displacements; each block needs one of each",
			len(blockLens), len(displs))
	}
	if err := checkBlockCount(len(displs)); err != nil {
		return err
	}
	for i, n := range blockLens {
		if n < 0 {
			return checkCount(fmt.Sprintf("length of block %d", i), n)
		}
	}
	return nil
}

func checkSubarray(sizes, subSizes, starts []int, order Order) error {
	switch {
	case order != OrderC && order != OrderFortran:
		return errs.New(errs.Arg, "the order is %d; it must be OrderC or OrderFortran", order)
	case len(sizes) != len(subSizes) || len(sizes) != len(starts):
		return errs.New(errs.Arg, "there are %d sizes, %d subsizes and %d starts; each dimension needs one of each",
			len(sizes), len(subSizes), len(starts))
	case len(sizes) < 1 || len(sizes) > MaxDepth:
		return errs.New(errs.Arg, "the array has %d dimensions; it must have 1 to %d", len(sizes), MaxDepth)
	}
	for d, size := range sizes {
		if size < 1 {
			return errs.New(errs.Arg, "dimension %d has size %d; it must be 1 or more", d, size)
		}
		if subSizes[d] < 0 || starts[d] < 0 || subSizes[d] > size-starts[d] {
			return errs.New(errs.Arg, "dimension %d has subsize %d and start %d; they must lie within its size of %d",
				d, subSizes[d], starts[d], size)
		}
	}
	return nil
}
