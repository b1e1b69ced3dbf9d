package layout

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
)

func described(k kernel.Kind, values ...int) []byte {
	w := writer{out: []byte{byte(k)}}
	w.ints(values...)
	return w.out
}

func malformedDescriptions() map[string][]byte {
	deep := []int{0, 1, 0, -2, 2, 1}
	for n := 1; n <= MaxDepth; n++ {
		deep = append(deep, 2, 0, -n, 0, 1)
	}
	return map[string][]byte{
		"empty":              nil,
		"basic but Mixed":    described(kernel.Mixed),
		"unknown kind":       described(kernel.NumKinds, 0, 4, 0, 0, 4),
		"cut short":          described(kernel.Int32, 0, 4, 0, 0),
		"trailing bytes":     described(kernel.Int32, 0, 4, 0, 0, 4, 0),
		"part of an element": described(kernel.Int32, 0, 4, 0, -2, 8, 2, 0, -1),
		"a cycle":            described(kernel.Int32, 0, 4, 0, -2, 8, -1, 0, -1),
		"an empty node":      described(kernel.Int32, 0, 4, 0, -2, 8, 0, 0, -1),
		"absurd list":        described(kernel.Int32, 0, 4, 0, 1<<40, 0, 4),
		"absurd count":       described(kernel.Int32, 0, 4, 0, math.MinInt, 0, 4, 0, -1),
		"span overflows":     described(kernel.Int32, 0, 4, 0, -3, 1<<62, 4, 0, -1),
		"end overflows":      described(kernel.Int32, 0, 4, math.MaxInt, 0, 4),
		"too deep":           described(kernel.Int8, append(deep, 0, -MaxDepth-1)...),
	}
}

func TestParse(t *testing.T) {
	assert.Same(t, doubleType, must(Parse(doubleType.Description())))
	requireSame(t, geometry{8, 0, 4}, geometryOf(must(Parse(described(kernel.Int32, 0, 4, 0, -2, 8, 4, 0, -1)))))
	for name, b := range malformedDescriptions() {
		assert.ErrorIs(t, errOf(Parse(b)), errs.Type, name)
	}
}

// Whatever Parse accepts must stay within its own bounds, in whole elements.
func FuzzParse(f *testing.F) {
	vector := must(doubleType.Vector(3, 2, -4))
	for _, seed := range []*Type{doubleType, vector, Of[[3]padded](), must(vector.Indexed([]int{1, 2}, []int{9, -1}))} {
		f.Add(seed.Description())
	}
	for _, b := range malformedDescriptions() {
		f.Add(b[:min(len(b), 64)])
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		parsed, err := Parse(b)
		if err != nil {
			require.ErrorIs(t, err, errs.Type)
			return
		}
		requireSame(t, geometryOf(parsed), geometryOf(must(Parse(parsed.Description()))))
		for count := 1; count <= 3; count++ {
			shape := Shape{parsed, count}
			lo, hi, err := shape.Bounds()
			if err != nil {
				require.Greater(t, count, 1)
				return
			}
			n, element := min(shape.Bytes(), 256), max(parsed.Kind().Size(), 1)
			for _, skip := range []int{0, shape.Bytes() - n} {
				total := 0
				shape.Runs(skip, n, func(off, length int) bool {
					if off < 0 || length <= 0 || off > hi-lo-length || length%element != 0 {
						t.Fatalf("a run of %d bytes at %d, in %d bytes of %v", length, off, hi-lo, parsed.Kind())
					}
					total += length
					return true
				})
				require.Equal(t, n, total)
			}
		}
	})
}
