package kernel

// Kind is a basic element type. Its values travel between ranks.
type Kind uint8

// The kinds. Mixed is that of a datatype whose elements differ.
const (
	Mixed Kind = iota
	Bool
	Int8
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float16
	BFloat16
	Float32
	Float64
	Complex64
	Complex128

	// A pair is a value and an int32 index, laid out as Go does, padding included.
	PairInt8
	PairInt16
	PairInt32
	PairInt64
	PairUint8
	PairUint16
	PairUint32
	PairUint64
	PairFloat16
	PairBFloat16
	PairFloat32
	PairFloat64

	NumKinds
)

// HalfBits marks a field as a Float16.
type HalfBits uint16

// BFloatBits marks a field as a BFloat16.
type BFloatBits uint16

// The array has room for any byte, so that indexing needs no bounds check.
var kindSizes = [256]uint8{
	Bool: 1, Int8: 1, Int16: 2, Int32: 4, Int64: 8, Uint8: 1, Uint16: 2, Uint32: 4, Uint64: 8,
	Float16: 2, BFloat16: 2, Float32: 4, Float64: 8, Complex64: 8, Complex128: 16,
	PairInt8: 8, PairInt16: 8, PairInt32: 8, PairInt64: 16,
	PairUint8: 8, PairUint16: 8, PairUint32: 8, PairUint64: 16,
	PairFloat16: 8, PairBFloat16: 8, PairFloat32: 8, PairFloat64: 16,
}

var kindNames = [NumKinds]string{
	"mixed types", "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
	"float16", "bfloat16", "float32", "float64", "complex64", "complex128",
	"Pair[int8]", "Pair[int16]", "Pair[int32]", "Pair[int64]",
	"Pair[uint8]", "Pair[uint16]", "Pair[uint32]", "Pair[uint64]",
	"Pair[float16]", "Pair[bfloat16]", "Pair[float32]", "Pair[float64]",
}

// Size is the bytes of one element, a power of two; 0 for Mixed or an invalid kind.
func (k Kind) Size() int { return int(kindSizes[k]) }

// KindOfSize is a kind of 1, 2, 4, 8 or 16 bytes, for moving a value of any type as one element.
func KindOfSize(size int) Kind {
	return [...]Kind{1: Uint8, 2: Uint16, 4: Uint32, 8: Uint64, 16: Complex128}[size]
}

// IsInteger reports whether k is one of the eight sized integers.
func (k Kind) IsInteger() bool { return k >= Int8 && k <= Uint64 }

// Pair is the kind of a pair whose value is a k, or Mixed if there is none.
func (k Kind) Pair() Kind {
	if k < Int8 || k > Float64 {
		return Mixed
	}
	return k - Int8 + PairInt8
}

func (k Kind) String() string {
	if k >= NumKinds {
		return "an invalid type"
	}
	return kindNames[k]
}
