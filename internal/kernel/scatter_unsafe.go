package kernel

import (
	"unsafe"

	"golang.org/x/exp/constraints"
)

// CanApplyAt reports whether [ApplyAt] takes op, which k supports. The rarer cases are not worth a loop each in every binary.
func CanApplyAt(op Op, k Kind) bool {
	return k.Size() >= 4 && k <= Float64 && (op <= Max || op >= Band && op <= Bxor)
}

// ApplyAt is [Apply] for elements that lie at the offsets from dst, and one after another at src. They
// are taken in order, so an element that is listed twice gets both operands. It requires [CanApplyAt].
func ApplyAt(op Op, k Kind, dst unsafe.Pointer, offsets []int, src unsafe.Pointer) {
	switch k {
	case Float64:
		scatterFloats[float64, uint64](op, dst, offsets, src)
	case Float32:
		scatterFloats[float32, uint32](op, dst, offsets, src)
	case Int64:
		scatterIntegers[int64](op, dst, offsets, src)
	case Uint64:
		scatterIntegers[uint64](op, dst, offsets, src)
	case Int32:
		scatterIntegers[int32](op, dst, offsets, src)
	case Uint32:
		scatterIntegers[uint32](op, dst, offsets, src)
	default:
		panic(unsupported)
	}
}

//go:nocheckptr
func scatterIntegers[T constraints.Integer](op Op, dst unsafe.Pointer, offsets []int, src unsafe.Pointer) {
	switch op {
	case Sum:
		eachAt(dst, offsets, src, func(x, y T) T { return x + y })
	case Prod:
		eachAt(dst, offsets, src, func(x, y T) T { return x * y })
	case Min:
		eachAt(dst, offsets, src, func(x, y T) T { return min(x, y) })
	case Max:
		eachAt(dst, offsets, src, func(x, y T) T { return max(x, y) })
	case Band:
		eachAt(dst, offsets, src, func(x, y T) T { return x & y })
	case Bor:
		eachAt(dst, offsets, src, func(x, y T) T { return x | y })
	case Bxor:
		eachAt(dst, offsets, src, func(x, y T) T { return x ^ y })
	default:
		panic(unsupported)
	}
}

//go:nocheckptr
func scatterFloats[F constraints.Float, U constraints.Unsigned](op Op, dst unsafe.Pointer, offsets []int, src unsafe.Pointer) {
	switch op {
	case Sum:
		eachAt(dst, offsets, src, func(x, y F) F { return x + y })
	case Prod:
		eachAt(dst, offsets, src, func(x, y F) F { return x * y })
	case Min:
		eachAt(dst, offsets, src, func(x, y U) U { return floatMin(x, y, view[F](&x), view[F](&y)) })
	case Max:
		eachAt(dst, offsets, src, func(x, y U) U { return floatMax(x, y, view[F](&x), view[F](&y)) })
	default:
		panic(unsupported)
	}
}

// eachAt is inlined together with f, as each is.
//
//go:nocheckptr
func eachAt[T any](dst unsafe.Pointer, offsets []int, src unsafe.Pointer, f func(x, y T) T) {
	for i, operand := range unsafe.Slice((*T)(src), len(offsets)) {
		p := (*T)(unsafe.Add(dst, offsets[i]))
		*p = f(*p, operand)
	}
}
