package kernel

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// placed copies data to offset bytes past a cache line's start, between guards.
// It returns the copy, and a function that says whether the guards are intact.
func placed(data []byte, offset int) (copied []byte, intact func() bool) {
	const guard = 0xa5
	block := bytes.Repeat([]byte{guard}, len(data)+4*64)
	start := 64 + int(-uintptr(unsafe.Pointer(&block[0]))%64) + offset
	end := start + copy(block[start:], data)
	return block[start:end], func() bool {
		return bytes.Count(block[:start], []byte{guard})+bytes.Count(block[end:], []byte{guard}) == len(block)-len(data)
	}
}

func simdLevels() []level {
	return map[level][]level{neon: {neon}, avx2: {avx2}, avx512: {avx2, avx512}}[best]
}

func TestSupports(t *testing.T) {
	const integerOps = "Sum, Prod, Min, Max, Land, Lor, Lxor, Band, Bor, Bxor, Replace, NoOp"
	for want, kinds := range map[string][]Kind{
		"none":                               {Mixed, NumKinds, 255},
		"Land, Lor, Lxor, Replace, NoOp":     {Bool},
		integerOps:                           {Int8, Int16, Int32, Int64, Uint8, Uint16, Uint32, Uint64},
		"Sum, Prod, Min, Max, Replace, NoOp": {Float16, BFloat16, Float32, Float64},
		"Sum, Prod, Replace, NoOp":           {Complex64, Complex128},
		"MinLoc, MaxLoc, Replace, NoOp":      {PairInt8, PairUint64, PairFloat64},
	} {
		for _, k := range kinds {
			assert.Equal(t, want, OpsFor(k), k)
		}
	}
	for i := range 256 {
		k := Kind(i)
		assert.Equal(t, k.Size() > 0 && k.Size() <= 8, Supports(CompareSwap, k), k)
		for _, op := range []Op{0, NumOps, NumOps + Sum, 32 + Sum, 64 + Sum, 255} {
			assert.False(t, Supports(op, k))
		}
	}
}

func TestCombineMatchesReference(t *testing.T) {
	forEachOpAndKind(t, NoOp, func(t *testing.T, op Op, k Kind) {
		r, size := newRand(), k.Size()
		for _, count := range []int{0, 1, 3, 500} {
			a, _ := placed(randomElements(r, op, k, count), 3)
			b, _ := placed(randomElements(r, op, k, count), 5)
			got, intact := placed(make([]byte, len(a)), 1)
			Combine(op, k, got, a, b)
			require.True(t, intact())
			for i := 0; i < len(a); i += size {
				x, y := a[i:i+size], b[i:i+size]
				require.Equal(t, sameNaNs(k, reference(op, k, x, y)), sameNaNs(k, got[i:i+size]), "%x and %x", x, y)
			}

			intoA, intoB, twice := slices.Clone(a), slices.Clone(b), slices.Clone(a)
			Apply(op, k, intoA, b)
			require.Equal(t, sameNaNs(k, got), sameNaNs(k, intoA))
			Combine(op, k, intoB, a, intoB)
			require.Equal(t, sameNaNs(k, got), sameNaNs(k, intoB))
			Combine(op, k, got, a, a)
			Apply(op, k, twice, twice)
			require.Equal(t, sameNaNs(k, got), sameNaNs(k, twice))
		}
	})
}

func TestAssemblyMatchesGo(t *testing.T) {
	if best == none {
		t.Skip("this CPU runs no assembly")
	}
	forEachOpAndKind(t, MaxLoc, func(t *testing.T, op Op, k Kind) {
		if loops[op][k].narrow == nil {
			return
		}
		r, size := newRand(), k.Size()
		a, b := randomElements(r, op, k, 1<<14/size), randomElements(r, op, k, 1<<14/size)
		want := make([]byte, len(a))
		combineScalars(op, k, &want[0], &a[0], &b[0], len(a))

		check := func(l level, from, n, offset int) {
			for target := range 3 { // dst is a, b, or neither
				x, xIntact := placed(a[from:from+n], offset)
				y, yIntact := placed(b[from:from+n], r.IntN(64))
				z, zIntact := placed(make([]byte, n), offset)
				got, want := [][]byte{x, y, z}[target], want[from:from+n]
				combineAt(l, op, k, &got[0], &x[0], &y[0], n)
				same := bytes.Equal(want, got) || op <= Prod && bytes.Equal(sameNaNs(k, want), sameNaNs(k, got))
				if intact := xIntact() && yIntact() && zIntact(); !same || !intact {
					t.Fatalf("%v, %d bytes at offset %d, target %d, guards intact %v:\nwant %x\ngot  %x", l, n, offset, target, intact, want, got)
				}
			}
		}
		for _, l := range simdLevels() {
			check(l, 0, len(a), 0)
			for n := size; n <= 11*64; n += size {
				check(l, r.IntN(500)*size, n, r.IntN(64))
			}
			for offset := range 64 {
				for _, n := range []int{32, 64, 80, 320, 400} {
					check(l, r.IntN(500)*size, n, offset)
				}
			}
		}
	})
}

func TestApplyCoversEveryPiece(t *testing.T) {
	for _, n := range []int{pieceBytes, pieceBytes + 4, pieceBytes + 40, 2*pieceBytes + 100} {
		dst, intact := placed(bytes.Repeat([]byte{1}, n), 4)
		Apply(Sum, Int32, dst, bytes.Repeat([]byte{2}, n+64))
		assert.Equal(t, n, bytes.Count(dst, []byte{3}))
		assert.True(t, intact())
	}
}

func TestApplyAtMatchesApply(t *testing.T) {
	forEachOpAndKind(t, NoOp, func(t *testing.T, op Op, k Kind) {
		if !CanApplyAt(op, k) {
			assert.False(t, op == Sum && k == Float64, "the commonest case has a loop")
			return
		}
		const elements, operands = 100, 300 // so elements repeat
		r, size := newRand(), k.Size()
		got, intact := placed(randomElements(r, op, k, elements), 1)
		src, _ := placed(randomElements(r, op, k, operands), 3)
		want, offsets := slices.Clone(got), make([]int, operands)
		for i := range offsets {
			offsets[i] = r.IntN(elements) * size
			Apply(op, k, want[offsets[i]:][:size], src[i*size:][:size])
		}
		ApplyAt(op, k, unsafe.Pointer(&got[0]), offsets, unsafe.Pointer(&src[0]))
		require.True(t, intact())
		require.Equal(t, sameNaNs(k, want), sameNaNs(k, got))
	})
}

func TestNoOpIgnoresSource(t *testing.T) {
	dst := []byte{1, 2}
	Apply(NoOp, Int8, dst, nil)
	assert.Equal(t, []byte{1, 2}, dst)
}

func TestMisusePanics(t *testing.T) {
	for _, n := range []int{8, 128} {
		whole := make([]byte, n)
		short := whole[:n-1]
		assert.Panics(t, func() { Apply(Sum, Int8, whole, short) })
		assert.Panics(t, func() { Apply(Replace, Int8, whole, short) })
		assert.Panics(t, func() { Combine(Sum, Int8, whole, short, whole) })
		assert.PanicsWithValue(t, unsupported, func() { Apply(Band, Float64, whole, whole) })
		assert.PanicsWithValue(t, unsupported, func() { Apply(Sum, Mixed, whole, whole) })
	}
}

func TestNothingAllocates(t *testing.T) {
	forEachOpAndKind(t, CompareSwap, func(t *testing.T, op Op, k Kind) {
		assert.Zero(t, testing.AllocsPerRun(3, func() {
			var dst, src [128]byte
			var element Word
			p := unsafe.Pointer(&element)
			if op != CompareSwap {
				Apply(op, k, dst[:], src[:])
			}
			Store(p, k.Size(), Load(p, k.Size()))
			Update(op, k, p, Word{}, 0)
			if CanAtomic(k, p) {
				Atomic(op, k, p, Word{}, 0)
			}
		}))
	})
}

func BenchmarkApply(b *testing.B) {
	for _, c := range []struct {
		op Op
		k  Kind
	}{{Sum, Float64}, {Max, Float64}, {Sum, Int32}, {Min, Uint64}, {Sum, Float16}, {Sum, BFloat16}, {MaxLoc, PairFloat64}} {
		for _, n := range []int{c.k.Size(), 64, 4 << 10, 64 << 10} {
			b.Run(fmt.Sprintf("%v/%v/%d", c.op, c.k, n), func(b *testing.B) {
				dst, src := make([]byte, n), make([]byte, n)
				b.SetBytes(int64(n))
				for b.Loop() {
					Apply(c.op, c.k, dst, src)
				}
			})
		}
	}
}

func BenchmarkFloat64Sum64KiB(b *testing.B) {
	const n = 64 << 10
	for _, l := range append(simdLevels(), none) {
		for _, offset := range []int{0, 8} {
			b.Run(fmt.Sprintf("%v/offset%d", l, offset), func(b *testing.B) {
				dst, _ := placed(make([]byte, n), offset)
				src, _ := placed(make([]byte, n), 0)
				b.SetBytes(n)
				for b.Loop() {
					combineAt(l, Sum, Float64, &dst[0], &dst[0], &src[0], n)
				}
			})
		}
	}
}
