package extent_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/extent"
)

// churn takes and frees at random, checks each answer against a map of the space, and returns the addresses taken.
func churn(t *testing.T, seed uint64) (starts []int) {
	const space = 2048
	random := rand.New(rand.NewPCG(seed, 0))
	var set extent.Set
	var held []extent.Range
	taken := make([]bool, space)
	free := func(i int) {
		r := held[i]
		held = slices.Delete(held, i, i+1)
		clear(taken[r.Start:r.End])
		hole := r
		for hole.Start > 0 && !taken[hole.Start-1] {
			hole.Start--
		}
		for hole.End < space && !taken[hole.End] {
			hole.End++
		}
		require.Equal(t, hole, set.Add(r), "seed %d", seed)
		require.Equal(t, hole, set.EndingAt(hole.End), "seed %d", seed)
		require.Zero(t, set.EndingAt(r.Start), "seed %d", seed)
	}
	set.Add(extent.Range{End: space})
	for range 400 {
		size, align := 1+random.IntN(100), 1<<random.IntN(7)
		if len(held) > 0 && random.IntN(5) < 2 {
			free(random.IntN(len(held)))
		} else if start, ok := set.Take(size, align); ok {
			require.Zero(t, start%align, "seed %d", seed)
			require.False(t, slices.Contains(taken[start:start+size], true), "seed %d: %d is handed out twice", seed, start)
			copy(taken[start:], slices.Repeat([]bool{true}, size))
			held, starts = append(held, extent.Range{Start: start, End: start + size}), append(starts, start)
		}
	}
	for len(held) > 0 {
		free(0)
	}
	_, whole := set.Take(space, 1)
	require.True(t, whole, "seed %d: all is free, but not in one piece", seed)
	return starts
}

func TestSetAgreesWithAMapAndWithItself(t *testing.T) {
	for seed := range uint64(10) {
		first := churn(t, seed)
		assert.Greater(t, len(first), 100)
		assert.Equal(t, first, churn(t, seed))
	}
}

func TestTakeFitsExactlyOrRefuses(t *testing.T) {
	var set extent.Set
	_, ok := set.Take(1, 1)
	assert.False(t, ok, "from the empty set")
	set.Add(extent.Range{Start: 3, End: 24})
	_, ok = set.Take(17, 8)
	assert.False(t, ok, "alignment leaves 16")
	start, ok := set.Take(16, 8)
	assert.True(t, ok)
	assert.Equal(t, 8, start)
	start, ok = set.Take(5, 1)
	assert.True(t, ok, "what alignment skipped stays free")
	assert.Equal(t, 3, start)
}
