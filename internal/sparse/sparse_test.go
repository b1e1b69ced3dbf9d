package sparse

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGoroutinesShareOneValueForEachRank(t *testing.T) {
	const ranks, stride = 500, 24 // so that many compete for a near slot
	var table Table[int]
	var found [4][ranks]*int
	var adders sync.WaitGroup
	fills := 0
	for g := range found {
		adders.Go(func() {
			for i := range ranks {
				found[g][i] = table.Add(i*stride, func(value *int) { *value, fills = i, fills+1 })
			}
		})
	}
	adders.Wait()
	assert.Equal(t, ranks, fills)
	require.Len(t, table.All(), ranks)
	for i, e := range table.All() {
		require.Equal(t, Entry[int]{i, i * stride}, *e)
		require.Same(t, &e.Value, table.Find(e.Rank))
		for g := range found {
			require.Same(t, &e.Value, found[g][i])
		}
		require.Nil(t, table.Find(e.Rank+1))
		require.Nil(t, table.Find(-e.Rank-1))
	}
}

func TestConsecutiveRanksAreNear(t *testing.T) {
	var table Table[int]
	for rank := 1000; rank < 1000+nearSlots; rank++ {
		assert.Nil(t, table.Near(rank))
		assert.Same(t, table.Add(rank, func(*int) {}), table.Near(rank))
	}
}
