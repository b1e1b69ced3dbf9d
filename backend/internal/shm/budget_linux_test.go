package shm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/errs"
)

const mib = 1 << 20

// machine is a host's memfd, and a tree of cgroups in a folder.
type machine struct {
	*file
	version int
	sys     string
	ranks   int
	space   *shm.Space // of the latest rank
}

func eachVersion(t *testing.T, test func(t *testing.T, m *machine)) {
	for _, version := range []int{1, 2} {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) { test(t, &machine{file: newFile(t), version: version, sys: t.TempDir()}) })
	}
}

func (m *machine) write(dir, name, format string, args ...any) {
	require.NoError(m, os.MkdirAll(dir, 0o700))
	require.NoError(m, os.WriteFile(filepath.Join(dir, name), fmt.Appendf(nil, format, args...), 0o600))
}

// use is what a cgroup holds, in MiB.
type use struct{ anonymous, shared, cache int }

// cgroup makes or changes one. A limit of 0 is none.
func (m *machine) cgroup(name string, limit int, u use) {
	dir, text := filepath.Join(m.sys, "fs/cgroup", name), fmt.Sprint(limit*mib)
	files, prefix, none := [2]string{"memory.max", "memory.current"}, "", "max"
	if m.version == 1 {
		dir = filepath.Join(m.sys, "fs/cgroup/memory", name)
		files, prefix, none = [2]string{"memory.limit_in_bytes", "memory.usage_in_bytes"}, "total_", "9223372036854771712"
	}
	if limit == 0 {
		text = none
	}
	m.write(dir, files[0], "%s\n", text)
	m.write(dir, files[1], "%d\n", (u.anonymous+u.shared+u.cache)*mib)
	m.write(dir, "memory.stat", "%[1]sshmem %[2]d\n%[1]sinactive_file %[3]d\n%[1]sactive_file %[3]d\n", prefix, u.shared*mib, u.cache*mib/2)
}

// rank starts one more in a cgroup, on a host of 2 GiB, and returns its heap and a way to move it.
func (m *machine) rank(cgroup string) (*shm.Heap, func(cgroup string)) {
	root := m.TempDir()
	require.NoError(m, os.Symlink(m.sys, filepath.Join(root, "sys")))
	m.write(root+"/proc", "meminfo", "MemTotal:  2097152 kB\nMemAvailable:  1572864 kB\nSwapTotal:  0 kB\nSwapFree:  0 kB\n")
	move := func(cgroup string) {
		m.write(root+"/proc/self", "cgroup", map[int]string{1: "5:pids:/\n4:blkio,memory:%s\n0::/\n", 2: "0::%s\n"}[m.version], cgroup)
	}
	move(cgroup)
	m.space, _ = m.view()
	m.ranks++
	return shm.NewUnder(root, m.space, m.ranks-1), move
}

func (m *machine) heaps(cgroups ...string) (heaps []*shm.Heap) {
	for _, cgroup := range cgroups {
		h, _ := m.rank(cgroup)
		heaps = append(heaps, h)
	}
	return heaps
}

func refusedFor(t *testing.T, what string, h *shm.Heap, size int) {
	t.Helper()
	_, err := h.Alloc(size, false)
	require.ErrorIs(t, err, errs.NoMem)
	assert.ErrorContains(t, err, what)
}

// sparse is too large to get any pages unasked.
const sparse = 300 * mib

func TestUntouchedBlocksOfAllRanksCount(t *testing.T) {
	eachVersion(t, func(t *testing.T, m *machine) {
		m.cgroup("/job", 1400, use{anonymous: 600, cache: 700})
		m.cgroup("/job/task", 0, use{})
		h := m.heaps("/job/task", "/job", "/job/task")
		first := alloc(t, h[0], sparse)
		alloc(t, h[1], sparse)
		refusedFor(t, "cgroup /job has", h[2], sparse)
		assert.Less(t, m.resident(), mib, "ranks under the same limits touch nothing")
		require.True(t, h[0].Free(first, false))
		alloc(t, h[2], sparse) // and the refusal has booked nothing
	})
}

func TestTheHostIsALimitToo(t *testing.T) {
	eachVersion(t, func(t *testing.T, m *machine) {
		h := m.heaps("/", "/")
		alloc(t, h[0], 3*sparse)
		refusedFor(t, "this host", h[1], 3*sparse)
	})
}

func TestTouchedBlocksCountOnce(t *testing.T) {
	eachVersion(t, func(t *testing.T, m *machine) {
		m.cgroup("/job", 32, use{})
		h := m.heaps("/job", "/job")
		fill(alloc(t, h[0], 12*mib), 1)
		m.cgroup("/job", 32, use{shared: 12})
		refusedFor(t, "cgroup /job has", h[1], 20*mib)
		alloc(t, h[1], 16*mib)
	})
}

func TestFilesOfOthersAreNotTakenForTouchedBlocks(t *testing.T) {
	eachVersion(t, func(t *testing.T, m *machine) {
		m.cgroup("/job", 1000, use{shared: 500})
		h := m.heaps("/job")[0]
		alloc(t, h, sparse)
		refusedFor(t, "cgroup /job has", h, sparse)
	})
}

func TestEachCgroupCountsItsOwnRanks(t *testing.T) {
	eachVersion(t, func(t *testing.T, m *machine) {
		m.cgroup("/pod", 80, use{})
		for _, name := range []string{"/pod/a", "/pod/b", "/pod/c"} {
			m.cgroup(name, 40, use{})
		}
		h := m.heaps("/pod/a", "/pod/b", "/pod/c")
		alloc(t, h[0], 5000)
		assert.GreaterOrEqual(t, m.resident(), 5000, "its owner pays for a block before a peer can")
		alloc(t, h[0], 30*mib)
		m.cgroup("/pod/a", 40, use{shared: 30})
		alloc(t, h[1], 30*mib)
		m.cgroup("/pod/b", 40, use{shared: 30})
		m.cgroup("/pod", 80, use{shared: 60})
		refusedFor(t, "cgroup /pod/a has", h[0], 10*mib)
		refusedFor(t, "cgroup /pod has", h[2], 30*mib)
	})
}

func TestSmallBlocksOfManyRanksCount(t *testing.T) {
	eachVersion(t, func(t *testing.T, m *machine) {
		const ranks, limit, size = 8, 8, 60 << 10
		m.cgroup("/", limit, use{}) // as a container sees its own
		var heaps []*shm.Heap
		for range ranks {
			heaps = append(heaps, m.heaps("/")...)
		}
		granted := 0
		for i := range 2 * limit * mib / size {
			if _, err := heaps[i%ranks].Alloc(size, false); err == nil {
				granted += size
			}
		}
		assert.InDelta(t, 7*mib, granted, mib)
	})
}

func TestChunksOutsideTheHeapCount(t *testing.T) {
	m := &machine{file: newFile(t), version: 2, sys: t.TempDir()}
	m.cgroup("/", 500, use{})
	h := m.heaps("/")[0]
	_, _, err := m.space.Grow(sparse, 0)
	require.NoError(t, err)
	refusedFor(t, "cgroup / has", h, sparse)
	_, _, err = m.space.Grow(sparse, 0)
	require.ErrorIs(t, err, errs.NoMem)
}

func TestBlocksFollowARankToAnotherCgroup(t *testing.T) {
	eachVersion(t, func(t *testing.T, m *machine) {
		m.cgroup("/small", 500, use{})
		h, move := m.rank("/")
		alloc(t, h, sparse)
		move("/small")
		refusedFor(t, "cgroup /small has", h, sparse)
		move("/")
		alloc(t, h, sparse)
	})
}

func TestTouchedGoMemoryCountsOnce(t *testing.T) {
	m := &machine{file: newFile(t), version: 2, sys: t.TempDir()}
	root := t.TempDir()
	require.NoError(t, os.Symlink(m.sys, root+"/sys"))
	m.write(root+"/proc/self", "cgroup", "0::/\n")
	m.cgroup("/", 32, use{})
	h := shm.NewUnder(root, privateSpace(), 0)
	fill(alloc(t, h, 12*mib), 1)
	m.cgroup("/", 32, use{anonymous: 12, shared: 1})
	refusedFor(t, "cgroup / has", h, 20*mib)
	alloc(t, h, 14*mib)
}
