package fifo_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/oriel-rma/oriel/internal/fifo"
)

func TestQueueKeepsOrderAndNumbers(t *testing.T) {
	bursts := rapid.SliceOfN(rapid.IntRange(-9, 12), 20, 40) // pops or pushes
	for seed := range 50 {
		var q fifo.Queue[uint64]
		var head, tail uint64
		for _, burst := range bursts.Example(seed) {
			for ; burst > 0; burst, tail = burst-1, tail+1 {
				require.Equal(t, tail, q.Next())
				item := q.Push()
				require.Zero(t, *item, "seed %d", seed)
				*item = tail + 100
			}
			for ; burst < 0 && head < tail; burst, head = burst+1, head+1 {
				require.Equal(t, head+100, *q.Front(), "seed %d", seed)
				q.Pop()
			}
			require.EqualValues(t, tail-head, q.Len())
			require.Equal(t, head == tail, q.Front() == nil)
			require.Nil(t, q.At(head-1))
			require.Nil(t, q.At(tail))
			for n := head; n < tail; n++ {
				require.Equal(t, n+100, *q.At(n), "seed %d", seed)
			}
		}
	}
}

func TestQueueAllocatesOnlyToGrow(t *testing.T) {
	var q fifo.Queue[int]
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		for range 100 {
			q.Push()
		}
		for range 100 {
			q.Pop()
		}
	}))
}
