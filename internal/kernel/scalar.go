package kernel

import "golang.org/x/exp/constraints"

// This file defines every operation, in plain Go. The assembly is tested
// against it, and single elements go through it too.

// combineScalars sets dst = a op b over n bytes, for the ops from Sum to MaxLoc.
func combineScalars(op Op, k Kind, dst, a, b *byte, n int) {
	switch k {
	case Bool, Uint8:
		combineIntegers[uint8](op, dst, a, b, n)
	case Uint16:
		combineIntegers[uint16](op, dst, a, b, n)
	case Uint32:
		combineIntegers[uint32](op, dst, a, b, n)
	case Uint64:
		combineIntegers[uint64](op, dst, a, b, n)
	case Int8:
		combineIntegers[int8](op, dst, a, b, n)
	case Int16:
		combineIntegers[int16](op, dst, a, b, n)
	case Int32:
		combineIntegers[int32](op, dst, a, b, n)
	case Int64:
		combineIntegers[int64](op, dst, a, b, n)
	case Float16:
		combineHalves(op, dst, a, b, n, HalfBits.Float32, HalfFromFloat32)
	case BFloat16:
		combineHalves(op, dst, a, b, n, BFloatBits.Float32, BFloatFromFloat32)
	case Float32:
		combineFloats[float32, uint32](op, dst, a, b, n)
	case Float64:
		combineFloats[float64, uint64](op, dst, a, b, n)
	case Complex64:
		combineComplex[complex64](op, dst, a, b, n)
	case Complex128:
		combineComplex[complex128](op, dst, a, b, n)
	default:
		combinePairs(op, k, dst, a, b, n)
	}
}

const unsupported = "kernel: the operation is not defined on this kind"

func combineIntegers[T constraints.Integer](op Op, dst, a, b *byte, n int) {
	out, x, y := operands[T](dst, a, b, n)
	switch op {
	case Sum:
		each(out, x, y, func(x, y T) T { return x + y })
	case Prod:
		each(out, x, y, func(x, y T) T { return x * y })
	case Min:
		each(out, x, y, func(x, y T) T { return min(x, y) })
	case Max:
		each(out, x, y, func(x, y T) T { return max(x, y) })
	case Land:
		each(out, x, y, func(x, y T) T { return truth(x) & truth(y) })
	case Lor:
		each(out, x, y, func(x, y T) T { return truth(x | y) })
	case Lxor:
		each(out, x, y, func(x, y T) T { return truth(x) ^ truth(y) })
	case Band:
		each(out, x, y, func(x, y T) T { return x & y })
	case Bor:
		each(out, x, y, func(x, y T) T { return x | y })
	case Bxor:
		each(out, x, y, func(x, y T) T { return x ^ y })
	default:
		panic(unsupported)
	}
}

// combineFloats works on floats F, whose bits are a U.
func combineFloats[F constraints.Float, U constraints.Unsigned](op Op, dst, a, b *byte, n int) {
	switch op {
	case Sum:
		out, x, y := operands[F](dst, a, b, n)
		each(out, x, y, func(x, y F) F { return x + y })
	case Prod:
		out, x, y := operands[F](dst, a, b, n)
		each(out, x, y, func(x, y F) F { return x * y })
	case Min:
		out, x, y := operands[U](dst, a, b, n)
		each(out, x, y, func(x, y U) U { return floatMin(x, y, view[F](&x), view[F](&y)) })
	case Max:
		out, x, y := operands[U](dst, a, b, n)
		each(out, x, y, func(x, y U) U { return floatMax(x, y, view[F](&x), view[F](&y)) })
	default:
		panic(unsupported)
	}
}

// combineHalves computes in float32, which is wide enough that rounding a sum
// or a product twice gives what rounding it once would.
func combineHalves[T ~uint16](op Op, dst, a, b *byte, n int, widen func(T) float32, round func(float32) T) {
	out, x, y := operands[T](dst, a, b, n)
	switch op {
	case Sum:
		each(out, x, y, func(x, y T) T { return round(widen(x) + widen(y)) })
	case Prod:
		each(out, x, y, func(x, y T) T { return round(widen(x) * widen(y)) })
	case Min:
		each(out, x, y, func(x, y T) T { return floatMin(x, y, widen(x), widen(y)) })
	case Max:
		each(out, x, y, func(x, y T) T { return floatMax(x, y, widen(x), widen(y)) })
	default:
		panic(unsupported)
	}
}

func combineComplex[T constraints.Complex](op Op, dst, a, b *byte, n int) {
	out, x, y := operands[T](dst, a, b, n)
	switch op {
	case Sum:
		each(out, x, y, func(x, y T) T { return x + y })
	case Prod:
		each(out, x, y, func(x, y T) T { return x * y })
	default:
		panic(unsupported)
	}
}

// each is inlined together with f, so a loop makes no calls.
func each[T any](out, x, y []T, f func(x, y T) T) {
	for i := range out {
		out[i] = f(x[i], y[i])
	}
}

func truth[T constraints.Integer](x T) T {
	if x != 0 {
		return 1
	}
	return 0
}

// floatMin returns the bits of the lesser of x and y. When neither is less, the
// union of their bits is right: it keeps a NaN a NaN, and makes -0 of two zeros.
func floatMin[U constraints.Unsigned, F constraints.Float](xBits, yBits U, x, y F) U {
	switch {
	case x < y:
		return xBits
	case y < x:
		return yBits
	}
	return xBits | yBits
}

// floatMax mirrors floatMin: the union is negative only if both are.
func floatMax[U constraints.Unsigned, F constraints.Float](xBits, yBits U, x, y F) U {
	switch {
	case x > y:
		return xBits
	case y > x:
		return yBits
	}
	magnitude := ^U(0) >> 1
	return (xBits|yBits)&magnitude | xBits&yBits
}
