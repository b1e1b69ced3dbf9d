package layout

import (
	"math"
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
)

// The limits of a Type. Its size, bounds and extent must also fit an int.
const (
	// MaxBlocks is the most blocks that one constructor takes one by one.
	MaxBlocks = 1 << 22
	// MaxDepth is how deep strides and lists may nest, once flattened.
	MaxDepth = 1000
	// MaxDescription is the most bytes in a type's Description.
	MaxDescription = 32 << 20
)

// Type is an immutable datatype. Every method takes a nil *Type, which is
// empty and whose Err is ErrType.
type Type struct {
	typemap
	extent int
	// oneRunUpTo is the largest count of items whose packed form is their memory.
	oneRunUpTo int
	dense      bool
	basic      bool
	name       string
	err        error
	device     *device // nil unless the type is from DeviceType

	description atomic.Pointer[[]byte]
}

func newType(name string, m typemap) *Type {
	t := &Type{typemap: m, extent: m.ub - m.lb, name: name}
	switch {
	case m.node != nil:
	case m.size == 0:
		t.oneRunUpTo = math.MaxInt
	case m.size != t.extent:
		t.oneRunUpTo = 1
	default:
		t.oneRunUpTo = math.MaxInt
		t.dense = m.lo == 0
	}
	return t
}

// poisoned is a type that gives err wherever it is used.
func poisoned(name string, err error) *Type { return &Type{name: name, err: err} }

// noType stands for a nil *Type.
var noType = poisoned("no datatype", errs.New(errs.Type,
	"the datatype is the zero Datatype; use a predefined one, TypeOf or a constructor's result"))

// The array has room for any byte, so that indexing needs no bounds check.
var basics = func() (table [256]*Type) {
	for i := range table {
		table[i] = noType
	}
	for k := kernel.Bool; k < kernel.NumKinds; k++ {
		size, align := k.Size(), k.Size()
		if k >= kernel.Complex64 { // Complex numbers and pairs have two halves.
			align /= 2
		}
		table[k] = newType(k.String(), typemap{piece: piece{size: size}, ub: size, kind: k, align: align})
		table[k].basic = true
	}
	return table
}()

// Basic is the predefined type of one element of kind k; poisoned if k is Mixed or invalid.
func Basic(k kernel.Kind) *Type { return basics[k] }

// Size is the data bytes in one item.
func (t *Type) Size() int {
	if t == nil {
		return 0
	}
	return t.size
}

// Extent is an item's lower bound, and the distance from one item to the next.
func (t *Type) Extent() (lb, extent int) {
	if t == nil {
		return 0, 0
	}
	return t.lb, t.extent
}

// Kind is the kind of all of t's elements, or Mixed.
func (t *Type) Kind() kernel.Kind {
	if t == nil {
		return kernel.Mixed
	}
	return t.kind
}

// IsBasic reports whether t is a predefined type of one element.
func (t *Type) IsBasic() bool { return t != nil && t.basic }

// Dense reports whether any count of items is one run that starts at offset 0.
// A type of size 0 is not dense.
func (t *Type) Dense() bool { return t != nil && t.dense }

// Err is why t can't be used, or nil.
func (t *Type) Err() error {
	if t == nil {
		return noType.err
	}
	return t.err
}

// String says briefly how t was made, as in "float64.Vector(3, 1, 4)".
func (t *Type) String() string {
	if t == nil {
		return noType.name
	}
	return t.name
}

// Datatype is a *Type with no methods, for package mpi to define its own over.
type Datatype struct{ t *Type }

// Wrap hides t.
func Wrap(t *Type) Datatype { return Datatype{t} }

// Unwrap is the type in d; nil for the zero Datatype.
func Unwrap(d Datatype) *Type { return d.t }
