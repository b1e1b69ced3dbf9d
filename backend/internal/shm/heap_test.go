package shm_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/errs"
)

func privateSpace() *shm.Space {
	s := shm.NewPrivateSpace()
	s.SetUsage(new(shm.Usage))
	return s
}

func alloc(t *testing.T, h *shm.Heap, size int) []byte {
	t.Helper()
	mem, err := h.Alloc(size, false)
	require.NoError(t, err)
	require.Equal(t, [2]int{size, size}, [2]int{len(mem), cap(mem)})
	return mem
}

func fill(mem []byte, b byte)       { copy(mem, bytes.Repeat([]byte{b}, len(mem))) }
func holds(mem []byte, b byte) bool { return bytes.Count(mem, []byte{b}) == len(mem) }

// churn shows that a block starts as zeros, and that freeing its neighbours leaves it alone.
func churn(t *testing.T, space *shm.Space) {
	h, random := shm.New(space, 0, 0), rand.New(rand.NewPCG(1, 2))
	var blocks [][]byte
	addresses, reused := map[int]bool{}, 0
	for step := range 1500 {
		if len(blocks) > random.IntN(40) {
			i := random.IntN(len(blocks))
			require.True(t, blocks[i][0] != 0 && holds(blocks[i], blocks[i][0]), "step %d: a block in use has changed", step)
			require.True(t, h.Free(blocks[i], false))
			blocks = slices.Delete(blocks, i, i+1)
			continue
		}
		mem := alloc(t, h, 1+random.IntN(1<<(5+random.IntN(13))))
		require.Zero(t, shm.Address(mem)%shm.Alignment)
		require.True(t, holds(mem, 0), "step %d: a new block of %d bytes is not zero", step, len(mem))
		fill(mem, byte(1+step%255))
		if blocks = append(blocks, mem); addresses[shm.Address(mem)] {
			reused++
		}
		addresses[shm.Address(mem)] = true
	}
	assert.Greater(t, reused, 100)
}

func TestPrivateBlocksAreZeroAndApart(t *testing.T) { churn(t, privateSpace()) }

func TestFreeTakesOnlyItsOwnBlocks(t *testing.T) {
	h := shm.New(privateSpace(), 0, 0)
	mem := alloc(t, h, 1000)
	assert.False(t, h.Free(mem, true), "the library's block, by a user")
	assert.False(t, h.Free(mem[shm.Alignment:], false), "the middle of a block")
	assert.False(t, h.Free(make([]byte, 8), false), "ordinary memory")
	assert.True(t, h.Free(mem, false))
	assert.False(t, h.Free(mem, false), "twice")
	assert.True(t, h.Free(alloc(t, h, 0), false))
}

func TestLimitCoversAllHeapsOfASpace(t *testing.T) {
	const limit = 8 << 10
	space := privateSpace()
	first, second := shm.New(space, 0, limit), shm.New(space, 1, limit)
	mem := alloc(t, first, limit/2)
	_, err := second.Alloc(limit/2+1, false)
	require.ErrorIs(t, err, errs.NoMem)
	assert.ErrorContains(t, err, "ORIEL_HEAP_LIMIT")
	alloc(t, second, limit/2) // a failed call books nothing
	require.True(t, first.Free(mem, false))
	alloc(t, second, limit/2)
}

func TestAbsurdSizesAreRefused(t *testing.T) {
	h := shm.New(privateSpace(), 0, 0)
	for _, size := range []int{1 << 44, 1 << 60, math.MaxInt} {
		_, err := h.Alloc(size, false)
		require.ErrorIs(t, err, errs.NoMem, "%d bytes", size)
	}
	alloc(t, h, 1)
}

func TestLocateAndMapStayWithinAChunk(t *testing.T) {
	space := privateSpace()
	id, chunk, err := space.Grow(1, 5)
	require.NoError(t, err)
	assert.Equal(t, 5, id.Owner)
	last := space.Locate(chunk[len(chunk)-8:])
	require.Equal(t, shm.Location{Chunk: id, Offset: len(chunk) - 8}, last)
	assert.False(t, space.Locate(make([]byte, 8)).Valid())

	mem, err := space.Map(last, 8)
	require.NoError(t, err)
	assert.Same(t, &chunk[len(chunk)-1], &mem[7])
	for _, bad := range [][2]int{{last.Offset, 9}, {-1, 1}, {0, -1}, {math.MaxInt, 2}} {
		_, err := space.Map(shm.Location{Chunk: id, Offset: bad[0]}, bad[1])
		assert.Error(t, err, "%d bytes at %d", bad[1], bad[0])
	}
}
