package mpi

import (
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
)

// Datatype is immutable and comparable; it needs no commit and no free.
// Counts and strides are in items of the old type, and in bytes in the H forms.
//
// A constructor returns ErrCount for a negative count or block length and for a
// type too large to represent, ErrArg for other bad arguments, and ErrType for
// the zero Datatype.
type Datatype layout.Datatype

// The predefined datatypes. Byte == Uint8, Int == Int64 and Uint == Uint64.
var (
	Byte       = predefinedType[byte]()
	Bool       = predefinedType[bool]()
	Int8       = predefinedType[int8]()
	Int16      = predefinedType[int16]()
	Int32      = predefinedType[int32]()
	Int64      = predefinedType[int64]()
	Int        = predefinedType[int]()
	Uint8      = predefinedType[uint8]()
	Uint16     = predefinedType[uint16]()
	Uint32     = predefinedType[uint32]()
	Uint64     = predefinedType[uint64]()
	Uint       = predefinedType[uint]()
	Float16    = predefinedType[Half]()
	BFloat16   = predefinedType[BFloat]()
	Float32    = predefinedType[float32]()
	Float64    = predefinedType[float64]()
	Complex64  = predefinedType[complex64]()
	Complex128 = predefinedType[complex128]()
)

// Order says which index of an array varies fastest in memory.
type Order int

// The last index varies fastest in OrderC, as in Go, and the first in OrderFortran.
const (
	OrderC Order = iota
	OrderFortran
)

// TypeOf is the datatype that [Buf] gives a T. Its extent is T's size in Go;
// padding and fields named _ are not data. A T that holds pointers gives ErrType.
func TypeOf[T any]() (Datatype, error) {
	t := layout.Of[T]()
	return newDatatype("mpi.TypeOf", t, t.Err())
}

// Struct is blocks of blockLens[i] items of types[i] that start at byte
// byteDispls[i]. Its extent is padded to the alignment of its elements, unless
// a part has bounds from Resized or Subarray.
func Struct(blockLens, byteDispls []int, types []Datatype) (Datatype, error) {
	parts := make([]*layout.Type, len(types))
	for i, t := range types {
		parts[i] = t.unwrap()
	}
	made, err := layout.Struct(blockLens, byteDispls, parts)
	return newDatatype("mpi.Struct", made, err)
}

// Contiguous is count items of t.
func (t Datatype) Contiguous(count int) (Datatype, error) {
	made, err := t.unwrap().Contiguous(count)
	return newDatatype("mpi.Contiguous", made, err)
}

// Vector is count blocks of blockLen items, whose starts are stride items apart.
func (t Datatype) Vector(count, blockLen, stride int) (Datatype, error) {
	made, err := t.unwrap().Vector(count, blockLen, stride)
	return newDatatype("mpi.Vector", made, err)
}

// Hvector is [Datatype.Vector] with a stride in bytes.
func (t Datatype) Hvector(count, blockLen, byteStride int) (Datatype, error) {
	made, err := t.unwrap().Hvector(count, blockLen, byteStride)
	return newDatatype("mpi.Hvector", made, err)
}

// Indexed is blocks of blockLens[i] items that start at item displs[i].
func (t Datatype) Indexed(blockLens, displs []int) (Datatype, error) {
	made, err := t.unwrap().Indexed(blockLens, displs)
	return newDatatype("mpi.Indexed", made, err)
}

// Hindexed is [Datatype.Indexed] with displacements in bytes.
func (t Datatype) Hindexed(blockLens, byteDispls []int) (Datatype, error) {
	made, err := t.unwrap().Hindexed(blockLens, byteDispls)
	return newDatatype("mpi.Hindexed", made, err)
}

// IndexedBlock is [Datatype.Indexed] with blocks of one length.
func (t Datatype) IndexedBlock(blockLen int, displs []int) (Datatype, error) {
	made, err := t.unwrap().IndexedBlock(blockLen, displs)
	return newDatatype("mpi.IndexedBlock", made, err)
}

// HindexedBlock is [Datatype.IndexedBlock] with displacements in bytes.
func (t Datatype) HindexedBlock(blockLen int, byteDispls []int) (Datatype, error) {
	made, err := t.unwrap().HindexedBlock(blockLen, byteDispls)
	return newDatatype("mpi.HindexedBlock", made, err)
}

// Subarray is the box of subSizes items at starts in an array of sizes items.
// Its extent is the whole array's.
func (t Datatype) Subarray(sizes, subSizes, starts []int, order Order) (Datatype, error) {
	made, err := t.unwrap().Subarray(sizes, subSizes, starts, layout.Order(order))
	return newDatatype("mpi.Subarray", made, err)
}

// Resized is t's data with another lower bound and extent, both in bytes.
func (t Datatype) Resized(lb, extent int) (Datatype, error) {
	made, err := t.unwrap().Resized(lb, extent)
	return newDatatype("mpi.Resized", made, err)
}

// Size is the bytes of data in one item, gaps left out.
func (t Datatype) Size() int { return t.unwrap().Size() }

// Extent is an item's lower bound and the distance from one item to the next, in bytes.
func (t Datatype) Extent() (lb, extent int) { return t.unwrap().Extent() }

// TrueExtent is an item's lowest byte of data and the distance to the end of its highest,
// whatever bounds Resized, Subarray or padding gave it. A type without data gives 0, 0.
func (t Datatype) TrueExtent() (lb, extent int) {
	lo, hi, _ := layout.Shape{Type: t.unwrap(), Count: 1}.Bounds() // only the zero Datatype fails
	return lo, hi - lo
}

// String says briefly how t was made, as in "float64.Vector(3, 1, 4)".
func (t Datatype) String() string { return t.unwrap().String() }

func (t Datatype) unwrap() *layout.Type { return layout.Unwrap(layout.Datatype(t)) }

func predefinedType[T any]() Datatype { return Datatype(layout.Wrap(layout.Of[T]())) }

func newDatatype(call string, t *layout.Type, err error) (Datatype, error) {
	if err != nil {
		return Datatype{}, errs.In(call, errs.NoRank, nil, err)
	}
	return Datatype(layout.Wrap(t)), nil
}
