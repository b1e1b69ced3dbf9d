package memory

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/wait"
	"github.com/oriel-rma/oriel/internal/wait/waittest"
)

// The writer's word counts locks and unlocks, so it shows how often an accumulate has let go.
func TestLargeAccumulateGivesWay(t *testing.T) {
	const n = 5 * longPiece / 8
	a := &AtomicContext{Waiter: waittest.New(wait.Config{Job: new(waittest.Job)})}
	data := func(mem []int64, blockLen, stride int) layout.Data {
		vector, err := layout.Basic(kernel.Int64).Vector(n/blockLen, blockLen, stride)
		require.NoError(t, err)
		d, err := layout.SliceOf(mem).As(1, vector).Data()
		require.NoError(t, err)
		return d
	}
	for name, c := range map[string]struct{ blockLen, stride, originStride, waiting, wantLocks int }{
		"nobody waits":     {n, n, 1, 0, 1},
		"contiguous":       {n, n, 1, 1, 5},
		"tile":             {64, 100, 1, 1, 5},
		"column":           {1, 2, 1, 1, 20},
		"scattered origin": {n, n, 2, 0, 20},
	} {
		g, earlier := new(Guard), make([]int64, 2*n)
		g.waiting.Store(int32(c.waiting))
		target, src := data(slices.Repeat([]int64{5}, 2*n), c.blockLen, c.stride), data(slices.Repeat([]int64{2}, 2*n), 1, c.originStride)
		result := data(earlier, 1, c.originStride)
		require.NoError(t, a.Accumulate(Guards{g}, target, kernel.Sum, src, result))
		assert.EqualValues(t, 2*c.wantLocks, g.writer.Load(), name)
		for want, d := range map[int64]layout.Data{7: target, 5: result} {
			got := make([]int64, n)
			d.Pack(layout.BytesOf(got), 0)
			assert.Equal(t, []int64{want}, slices.Compact(got), name)
		}
	}
}
