package layout

import (
	"reflect"
	"strings"
	"sync"

	"github.com/oriel-rma/oriel/internal/caller"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
)

// Of is the datatype of a T, whose extent is T's size in Go. Padding and blank
// fields are not data. If T holds pointers the type is poisoned: see [Type.Err].
func Of[T any]() *Type { return lookUp((*T)(nil), recall).to }

// scalars is indexed by reflect.Kind.
var scalars = [32]*Type{
	reflect.Bool: Basic(kernel.Bool),
	reflect.Int:  Basic(kernel.Int64), reflect.Uint: Basic(kernel.Uint64), reflect.Uintptr: Basic(kernel.Uint64),
	reflect.Int8: Basic(kernel.Int8), reflect.Uint8: Basic(kernel.Uint8),
	reflect.Int16: Basic(kernel.Int16), reflect.Uint16: Basic(kernel.Uint16),
	reflect.Int32: Basic(kernel.Int32), reflect.Uint32: Basic(kernel.Uint32),
	reflect.Int64: Basic(kernel.Int64), reflect.Uint64: Basic(kernel.Uint64),
	reflect.Float32: Basic(kernel.Float32), reflect.Float64: Basic(kernel.Float64),
	reflect.Complex64: Basic(kernel.Complex64), reflect.Complex128: Basic(kernel.Complex128),
}

// translations holds every Go type met.
var translations sync.Map // reflect.Type to *translation

func translationOf(goType reflect.Type) *translation {
	entry, ok := translations.Load(goType)
	if !ok {
		t, room := translate(goType), int(goType.Size())
		if !t.dense {
			room = -room
		}
		entry, _ = translations.LoadOrStore(goType, &translation{keyOf(goType), t, room})
	}
	known, _ := entry.(*translation)
	return known
}

// OfGoType is Of for a type that is known only at run time.
func OfGoType(goType reflect.Type) *Type { return translationOf(goType).to }

func translate(goType reflect.Type) *Type {
	switch kind := goType.Kind(); {
	case goType == reflect.TypeFor[kernel.HalfBits]():
		return Basic(kernel.Float16)
	case goType == reflect.TypeFor[kernel.BFloatBits]():
		return Basic(kernel.BFloat16)
	case scalars[kind] != nil:
		return scalars[kind]
	case holdsPointers(goType):
		return poisoned(goType.String(), errs.New(errs.Type,
			"the element type %v holds Go pointers; use numbers, bools, and arrays and structs of them", goType))
	case goType.Size() == 0:
		return newType(goType.String(), typemap{})
	case kind == reflect.Array:
		var c checked
		element := OfGoType(goType.Elem())
		if element.err != nil {
			return element
		}
		return sealGoType(&c, element.repeat(&c, goType.Len(), element.extent), goType)
	default:
		return translateStruct(goType)
	}
}

func translateStruct(goType reflect.Type) *Type {
	if pair := pairKind(goType); pair != kernel.Mixed {
		return Basic(pair)
	}
	j := newJoiner(goType.NumField(), kernel.Mixed)
	for field := range goType.Fields() {
		if field.Name == "_" {
			continue
		}
		t := OfGoType(field.Type)
		if t.err != nil || t.basic && field.Type.Size() == goType.Size() {
			return t
		}
		j.add(t, 1, int(field.Offset)) // An offset in a Go type fits an int.
	}
	return sealGoType(&j.checked, j.finish().pad(&j.checked), goType)
}

// sealGoType marks m's bounds only where Go's differ from those that MPI would give.
func sealGoType(c *checked, m typemap, goType reflect.Type) *Type {
	if size := int(goType.Size()); m.lb != 0 || m.ub != size { // So does its size.
		m = m.resize(c, 0, size)
	}
	t, err := m.seal(c, goType.String())
	if err != nil {
		return poisoned(goType.String(), err)
	}
	return t
}

// pairKind is Mixed unless goType is an mpi.Pair of a number that has an order.
// It goes by the name, because mpi imports this package.
func pairKind(goType reflect.Type) kernel.Kind {
	if goType.PkgPath() != caller.Module+"mpi" || !strings.HasPrefix(goType.Name(), "Pair[") {
		return kernel.Mixed
	}
	if value := OfGoType(goType.Field(0).Type); value.basic {
		return value.kind.Pair()
	}
	return kernel.Mixed
}

func holdsPointers(goType reflect.Type) bool {
	switch kind := goType.Kind(); kind {
	case reflect.Array:
		return goType.Len() > 0 && holdsPointers(goType.Elem())
	case reflect.Struct:
		for field := range goType.Fields() {
			if holdsPointers(field.Type) {
				return true
			}
		}
		return false
	default:
		return scalars[kind] == nil
	}
}
