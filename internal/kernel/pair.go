package kernel

import "golang.org/x/exp/constraints"

type number interface {
	constraints.Integer | constraints.Float
}

type pair[V any] struct {
	value V
	index int32
}

func combinePairs(op Op, k Kind, dst, a, b *byte, n int) {
	if op != MinLoc && op != MaxLoc {
		panic(unsupported)
	}
	switch k {
	case PairInt8:
		locate[uint64](op, dst, a, b, n, itself[int8])
	case PairInt16:
		locate[uint64](op, dst, a, b, n, itself[int16])
	case PairInt32:
		locate[uint64](op, dst, a, b, n, itself[int32])
	case PairInt64:
		locate[Word](op, dst, a, b, n, itself[int64])
	case PairUint8:
		locate[uint64](op, dst, a, b, n, itself[uint8])
	case PairUint16:
		locate[uint64](op, dst, a, b, n, itself[uint16])
	case PairUint32:
		locate[uint64](op, dst, a, b, n, itself[uint32])
	case PairUint64:
		locate[Word](op, dst, a, b, n, itself[uint64])
	case PairFloat16:
		locate[uint64](op, dst, a, b, n, HalfBits.Float32)
	case PairBFloat16:
		locate[uint64](op, dst, a, b, n, BFloatBits.Float32)
	case PairFloat32:
		locate[uint64](op, dst, a, b, n, itself[float32])
	case PairFloat64:
		locate[Word](op, dst, a, b, n, itself[float64])
	default:
		panic(unsupported)
	}
}

func itself[T any](x T) T { return x }

// locate keeps the winner of each two pairs. It moves a pair as a Raw of the
// same size, so that the padding of the result is the winner's too.
func locate[Raw, V any, N number](op Op, dst, a, b *byte, n int, numeric func(V) N) {
	out, x, y := operands[Raw](dst, a, b, n)
	for i := range out {
		p, q := view[pair[V]](&x[i]), view[pair[V]](&y[i])
		u, v := numeric(p.value), numeric(q.value)
		var second bool
		switch {
		case u < v:
			second = op == MaxLoc
		case v < u:
			second = op == MinLoc
		case isNaN(u) != isNaN(v):
			second = isNaN(v)
		default:
			second = q.index < p.index
		}
		if second {
			out[i] = y[i]
		} else {
			out[i] = x[i]
		}
	}
}

func isNaN[N number](x N) bool { return x != x } // Only a NaN differs from itself.
