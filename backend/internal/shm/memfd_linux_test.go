package shm_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/oriel-rma/oriel/backend/internal/shm"
)

// file is a host's memfd.
type file struct {
	*testing.T
	fd    int
	usage shm.Usage
}

func newFile(t *testing.T) *file {
	fd, err := shm.NewFile()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Close(fd)) })
	return &file{T: t, fd: fd}
}

// view is the file as one more process sees it.
func (f *file) view() (space *shm.Space, leave func()) {
	fd, err := unix.Dup(f.fd)
	require.NoError(f, err)
	space = shm.NewSharedSpace(fd)
	space.SetUsage(&f.usage)
	leave = sync.OnceFunc(space.Close)
	f.Cleanup(leave)
	return space, leave
}

func (f *file) resident() int {
	var stat unix.Stat_t
	require.NoError(f, unix.Fstat(f.fd, &stat))
	return int(stat.Blocks) * 512
}

func TestSharedBlocksAreZeroAndApart(t *testing.T) {
	space, _ := newFile(t).view()
	churn(t, space)
}

func TestFreeGivesPagesBack(t *testing.T) {
	const total = 1 << 20
	for _, size := range []int{total, 1024} { // small blocks free a page between them
		f := newFile(t)
		space, _ := f.view()
		h := shm.New(space, 0, 0)
		var blocks [][]byte
		for range total / size {
			mem := alloc(t, h, size)
			fill(mem, 1)
			blocks = append(blocks, mem)
		}
		require.GreaterOrEqual(t, f.resident(), total)
		for _, mem := range blocks {
			require.True(t, h.Free(mem, false))
		}
		assert.Less(t, f.resident(), total/16, "after blocks of %d bytes", size)
	}
}

func TestPeersShareABlockUntilTheyLeave(t *testing.T) {
	f := newFile(t)
	owner, _ := f.view()
	peer, leave := f.view()
	alloc(t, shm.New(peer, 1, 0), 1)
	mem := alloc(t, shm.New(owner, 0, 0), 5000)
	mapped, err := peer.Map(owner.Locate(mem), len(mem))
	require.NoError(t, err)
	assert.Equal(t, owner.Locate(mem), peer.Locate(mapped))
	fill(mapped, 7)
	assert.True(t, holds(mem, 7))

	leave()
	fill(mapped, 9) // a slice that outlives the job must not fault
	assert.True(t, holds(mem, 7))
}
