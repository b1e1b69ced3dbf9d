package kernel

import (
	"math"

	"github.com/x448/float16"
)

// HalfFromFloat32 rounds f to the nearest float16, ties to even. NaN stays NaN.
func HalfFromFloat32(f float32) HalfBits { return HalfBits(float16.Fromfloat32(f)) }

// Float32 is the exact value of h.
func (h HalfBits) Float32() float32 { return float16.Float16(h).Float32() }

// BFloatFromFloat32 rounds f to the nearest bfloat16, ties to even. NaN stays NaN.
func BFloatFromFloat32(f float32) BFloatBits {
	const infinity, quiet = 0x7f80_0000, 0x40
	bits := math.Float32bits(f)
	if bits&math.MaxInt32 > infinity {
		return BFloatBits(bits>>16) | quiet
	}
	return BFloatBits((bits + 0x7fff + bits>>16&1) >> 16)
}

// Float32 is the exact value of b.
func (b BFloatBits) Float32() float32 { return math.Float32frombits(uint32(b) << 16) }
