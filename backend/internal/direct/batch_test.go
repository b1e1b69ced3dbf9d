package direct_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend/internal/direct"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/race"
)

func TestOnlyScatteredOperationsAreBatched(t *testing.T) {
	if race.Enabled {
		t.Skip("a build with the race detector has no fast path")
	}
	const operations, words = 20000, 1 << 16
	// batched adds to words that are step apart, and returns the share of them that the batch took.
	batched := func(step, perFlush int) float64 {
		port, count := newTarget(words).port(t, 0), 0
		require.NoError(t, addFast(port, 0)) // which maps the memory
		for i := 1; i <= operations; i++ {
			mapped, offset := direct.MappedOf(port), i*step%words*8
			if a := mapped.Holding(offset, 8); a != nil && mapped.TryBatchUpdate(a, offset, kernel.Sum, kernel.Int64, 1) {
				count++
			} else {
				require.NoError(t, addFast(port, offset))
			}
			if i%perFlush == 0 {
				require.NoError(t, flushFast(port))
			}
		}
		return float64(count) / operations
	}
	assert.Greater(t, batched(1001, 256), 0.99, "scattered")
	assert.Less(t, batched(1001, 1), 0.01, "each with its flush")
	assert.Less(t, batched(0, 256), 0.02, "on one word")
}
