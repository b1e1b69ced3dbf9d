package kernel

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
)

// The reference shares no code with the kernels: it decodes elements from
// bytes, computes in big.Int or float64, and rounds by searching a table.

func forEachOpAndKind(t *testing.T, last Op, test func(*testing.T, Op, Kind)) {
	t.Helper()
	for op := Sum; op <= last; op++ {
		for k := range NumKinds {
			if Supports(op, k) {
				t.Run(op.String()+"/"+k.String(), func(t *testing.T) { test(t, op, k) })
			}
		}
	}
}

func bitsOf(b []byte) uint64 {
	var padded [8]byte
	copy(padded[:], b)
	return binary.LittleEndian.Uint64(padded[:])
}

func bytesOf(bits uint64, size int) []byte {
	return binary.LittleEndian.AppendUint64(nil, bits)[:size]
}

func wordOf(b []byte) Word { return Word{Lo: bitsOf(b), Hi: bitsOf(b[min(8, len(b)):])} }

func isFloat(k Kind) bool { return k >= Float16 && k <= Float64 }

// partOf is the kind of a complex number's parts or a pair's value, or else k.
func partOf(k Kind) Kind {
	switch {
	case k == Complex64:
		return Float32
	case k == Complex128:
		return Float64
	case k >= PairInt8:
		return k - PairInt8 + Int8
	}
	return k
}

func decodeInt(k Kind, b []byte) *big.Int {
	x := new(big.Int).SetUint64(bitsOf(b[:k.Size()]))
	if width := 8 * k.Size(); k >= Int8 && k <= Int64 && x.Bit(width-1) == 1 {
		x.Sub(x, new(big.Int).Lsh(big.NewInt(1), uint(width)))
	}
	return x
}

// magnitudes lists the positive values of a 16-bit float by their bits. It ends
// with the power of two that infinity stands in place of.
func magnitudes(fractionBits, bias int) (values []float64) {
	for bits := 0; bits <= (2*bias+1)<<fractionBits; bits++ {
		exponent, fraction := bits>>fractionBits, bits%(1<<fractionBits)
		if exponent > 0 {
			fraction += 1 << fractionBits
		}
		values = append(values, math.Ldexp(float64(fraction), max(exponent, 1)-bias-fractionBits))
	}
	return values
}

var shortFloats = sync.OnceValue(func() map[Kind][]float64 {
	return map[Kind][]float64{Float16: magnitudes(10, 15), BFloat16: magnitudes(7, 127)}
})

func decodeFloat(k Kind, b []byte) float64 {
	bits := bitsOf(b[:k.Size()])
	if k == Float64 {
		return math.Float64frombits(bits)
	}
	if k == Float32 {
		return float64(math.Float32frombits(uint32(bits)))
	}
	values, sign := shortFloats()[k], 1-2*int(bits>>15)
	switch i := int(bits & 0x7fff); {
	case i < len(values)-1:
		return math.Copysign(values[i], float64(sign))
	case i == len(values)-1:
		return math.Inf(sign)
	}
	return math.NaN()
}

func encodeFloat(k Kind, x float64) []byte {
	switch {
	case k == Float64:
		return bytesOf(math.Float64bits(x), 8)
	case k == Float32:
		return bytesOf(uint64(math.Float32bits(float32(x))), 4)
	case math.IsNaN(x):
		return bytesOf(0x7fff, 2)
	}
	values, size := shortFloats()[k], math.Abs(x)
	i, _ := slices.BinarySearch(values[:len(values)-1], size)
	if i > 0 {
		if middle := (values[i-1] + values[i]) / 2; size < middle || size == middle && i%2 == 1 {
			i--
		}
	}
	if math.Signbit(x) {
		i |= 0x8000
	}
	return bytesOf(uint64(i), 2)
}

// reference is a op b for one element.
func reference(op Op, k Kind, a, b []byte) []byte {
	switch {
	case op == Replace:
		return b
	case op == NoOp:
		return a
	case k >= PairInt8:
		return referencePair(op, partOf(k), a, b)
	case k >= Complex64:
		return referenceComplex(op, partOf(k), a, b)
	case isFloat(k):
		x, y := decodeFloat(k, a), decodeFloat(k, b)
		return encodeFloat(k, map[Op]float64{Sum: x + y, Prod: x * y, Min: min(x, y), Max: max(x, y)}[op])
	}
	x, y := decodeInt(k, a), decodeInt(k, b)
	p, q := x.Sign() != 0, y.Sign() != 0
	if holds, ok := map[Op]bool{Land: p && q, Lor: p || q, Lxor: p != q}[op]; ok {
		return bytesOf(map[bool]uint64{true: 1}[holds], k.Size())
	}
	if op == Min || op == Max {
		if (x.Cmp(y) < 0) == (op == Min) {
			return a
		}
		return b
	}
	map[Op]func(x, y *big.Int) *big.Int{Sum: x.Add, Prod: x.Mul, Band: x.And, Bor: x.Or, Bxor: x.Xor}[op](x, y)
	return bytesOf(x.And(x, new(big.Int).SetUint64(math.MaxUint64)).Uint64(), k.Size())
}

func referenceComplex(op Op, part Kind, a, b []byte) []byte {
	p, q := decodeFloat(part, a), decodeFloat(part, a[part.Size():])
	r, s := decodeFloat(part, b), decodeFloat(part, b[part.Size():])
	if op == Sum {
		return slices.Concat(encodeFloat(part, p+r), encodeFloat(part, q+s))
	}
	return slices.Concat(encodeFloat(part, p*r-q*s), encodeFloat(part, p*s+q*r))
}

func referencePair(op Op, value Kind, a, b []byte) []byte {
	// rank is lower for the better value.
	rank := func(pair []byte) (nan bool, x *big.Float) {
		if !isFloat(value) {
			x = new(big.Float).SetInt(decodeInt(value, pair))
		} else if f := decodeFloat(value, pair); math.IsNaN(f) {
			return true, new(big.Float)
		} else {
			x = big.NewFloat(f)
		}
		if op == MaxLoc {
			x.Neg(x)
		}
		return false, x
	}
	index := func(pair []byte) int32 { return int32(bitsOf(pair[len(pair)/2:])) }
	aNaN, x := rank(a)
	bNaN, y := rank(b)
	if aNaN != bNaN {
		return map[bool][]byte{true: a, false: b}[aNaN]
	}
	if order := y.Cmp(x); order < 0 || order == 0 && index(b) < index(a) {
		return b
	}
	return a
}

// sameNaNs gives a copy of data in which all NaNs of a float or complex kind look alike.
func sameNaNs(k Kind, data []byte) []byte {
	data = bytes.Clone(data)
	if part := partOf(k); isFloat(part) && k < PairInt8 {
		for element := range slices.Chunk(data, part.Size()) {
			if math.IsNaN(decodeFloat(part, element)) {
				copy(element, encodeFloat(part, math.NaN()))
			}
		}
	}
	return data
}

// randomElements mixes arbitrary bits with edge cases, which recur and so tie.
func randomElements(r *rand.Rand, op Op, k Kind, count int) (data []byte) {
	part := partOf(k)
	size := part.Size()
	top := uint64(1) << (8*size - 1)
	integers := []uint64{0, 0, 1, 2, top - 1, top, top + 1, math.MaxUint64}
	floats := []float64{0, math.Copysign(0, -1), 1, -1, math.Inf(1), math.Inf(-1), math.NaN()}
	for len(data) < count*k.Size() {
		switch choice := r.IntN(4); {
		case k >= PairInt8 && len(data)%k.Size() != 0: // padding, or the index
			data = append(data, byte(r.Uint32()))
		case op == Prod && k >= Complex64: // exact, whether or not the compiler fuses
			data = append(data, encodeFloat(part, float64(r.IntN(201)-100))...)
		case choice == 0:
			data = append(data, bytesOf(r.Uint64(), size)...)
		case choice == 1 && isFloat(part):
			data = append(data, encodeFloat(part, floats[r.IntN(len(floats))])...)
		case choice == 2 && isFloat(part):
			data = append(data, encodeFloat(part, r.NormFloat64())...)
		default:
			data = append(data, bytesOf(integers[r.IntN(len(integers))], size)...)
		}
	}
	return data
}

func newRand() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }
