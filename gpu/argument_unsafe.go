package gpu

import (
	"reflect"
	"unsafe"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
)

// deviceSlice is a Slice of any type.
type deviceSlice interface{ untyped() span }

func (s span) untyped() span { return s }

// bind checks a launch's arguments against the kernel's parameters, and returns a pointer to each value as the kernel takes it.
func bind(p *PE, parameters []parameter, args []any) ([]unsafe.Pointer, error) {
	if len(args) != len(parameters) {
		return nil, errs.New(errs.Arg, "it takes %d arguments, and was given %d", len(parameters), len(args))
	}
	values := make([]unsafe.Pointer, len(args))
	for i, arg := range args {
		value, err := parameters[i].convert(p, arg)
		if err != nil {
			return nil, errs.New(errs.ClassOf(err), "argument %d: %s", i+1, errs.Detail(err))
		}
		copied := reflect.New(value.Type())
		copied.Elem().Set(value)
		values[i] = copied.UnsafePointer()
	}
	return values, nil
}

func (to parameter) convert(p *PE, arg any) (reflect.Value, error) {
	value := reflect.ValueOf(arg)
	switch value.Kind() {
	case reflect.Slice, reflect.Pointer, reflect.UnsafePointer, reflect.String:
		return value, errs.New(errs.Buffer, "a %T is host memory, which a kernel can't use; give a gpu.Slice, from Malloc", arg)
	}
	s, onDevice := arg.(deviceSlice)
	switch {
	case to.pointer && onDevice:
		address, err := to.address(p, s.untyped())
		return reflect.ValueOf(address), err
	case to.pointer && arg == nil:
		return reflect.ValueOf(uintptr(0)), nil
	case to.pointer:
		return value, errs.New(errs.Buffer, "the kernel takes a pointer to device memory, and was given a %T; give a gpu.Slice, from Malloc", arg)
	case onDevice || arg == nil:
		return value, errs.New(errs.Buffer, "the kernel takes a value, not a pointer to device memory")
	}
	return to.value(value)
}

// address is that of s, if its elements are what the kernel expects. A pointer to bytes, void or a struct takes any, and the sign of integers may differ.
func (to parameter) address(p *PE, s span) (uintptr, error) {
	if s.object == nil {
		return 0, nil
	}
	given := s.element.Kind()
	alike := given == to.kind || given.IsInteger() && to.kind.IsInteger() && given.Size() == to.kind.Size()
	if !alike && to.kind.Size() > 1 && given > kernel.Mixed && given <= kernel.Float64 {
		return 0, errs.New(errs.Type, "the kernel takes a pointer to %v, and was given a slice of %v", to.kind, given)
	}
	return s.address(), s.check(p)
}

// numbers is the Go type for each kind that a Go number converts to.
var numbers = map[kernel.Kind]reflect.Type{
	kernel.Int8: reflect.TypeFor[int8](), kernel.Uint8: reflect.TypeFor[uint8](),
	kernel.Int16: reflect.TypeFor[int16](), kernel.Uint16: reflect.TypeFor[uint16](),
	kernel.Int32: reflect.TypeFor[int32](), kernel.Uint32: reflect.TypeFor[uint32](),
	kernel.Int64: reflect.TypeFor[int64](), kernel.Uint64: reflect.TypeFor[uint64](),
	kernel.Float32: reflect.TypeFor[float32](), kernel.Float64: reflect.TypeFor[float64](),
}

// value converts a number as Go converts a constant. Anything else must already have the parameter's size.
func (to parameter) value(v reflect.Value) (reflect.Value, error) {
	number, integer := numbers[to.kind], v.CanInt() || v.CanUint()
	if number != nil && (integer || v.CanFloat() && !to.kind.IsInteger()) {
		converted := v.Convert(number)
		if to.kind.IsInteger() && (negative(converted) != negative(v) || !converted.Convert(v.Type()).Equal(v)) {
			return v, errs.New(errs.Arg, "%v does not fit the kernel's %v", v, to.kind)
		}
		return converted, nil
	}
	t := layout.OfGoType(v.Type())
	switch size := int(v.Type().Size()); {
	case t.Err() != nil:
		return v, t.Err()
	case to.kind != kernel.Mixed && t.Kind() != to.kind:
		return v, errs.New(errs.Type, "the kernel takes a %v, and was given a %v", to.kind, v.Type())
	case size != int(to.size):
		return v, errs.New(errs.Type, "the kernel takes %d bytes, and was given a %v, which has %d", to.size, v.Type(), size)
	}
	return v, nil
}

func negative(integer reflect.Value) bool { return integer.CanInt() && integer.Int() < 0 }
