package kernel

import (
	"math"
	"testing"
)

func TestShortFloatConversions(t *testing.T) {
	t.Run("float16", func(t *testing.T) { testConversions(t, Float16, HalfBits.Float32, HalfFromFloat32) })
	t.Run("bfloat16", func(t *testing.T) { testConversions(t, BFloat16, BFloatBits.Float32, BFloatFromFloat32) })
}

func testConversions[T ~uint16](t *testing.T, k Kind, widen func(T) float32, round func(float32) T) {
	t.Helper()
	same := func(x, y float64) bool {
		return math.Float64bits(x) == math.Float64bits(y) || math.IsNaN(x) && math.IsNaN(y)
	}
	for bits := range uint32(1 << 16) {
		if got, want := float64(widen(T(bits))), decodeFloat(k, bytesOf(uint64(bits), 2)); !same(got, want) {
			t.Fatalf("%#x widens to %v, want %v", bits, got, want)
		}
		// These low halves fall on and beside the ties of both formats.
		for _, low := range []uint32{0, 1, 0xfff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001, 0xf000, 0xffff} {
			f := math.Float32frombits(bits<<16 | low)
			if got, want := float64(widen(round(f))), decodeFloat(k, encodeFloat(k, float64(f))); !same(got, want) {
				t.Fatalf("%v rounds to %v, want %v", f, got, want)
			}
		}
	}
}
