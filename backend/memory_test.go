package backend_test

import (
	"errors"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
)

// holdings are things that a rank makes, and uses with its neighbours. Free also keeps the thing alive.
var holdings = []struct {
	name string
	make func(*caller) (free func() error, err error)
}{
	{"a window", func(c *caller) (func() error, error) {
		w := c.window()
		neighbours := mpi.Must(w.Group().Incl(c.left, c.right))
		return keeping(w.Group(), w.Free), errors.Join(
			w.Fence(), w.Put(c.word, c.right, 0), w.Fence(),
			w.Post(neighbours), w.Start(neighbours), w.Put(c.word, c.left, 0), w.Complete(), w.Wait(), c.Barrier(),
			w.Lock(c.right, epoch.Shared), w.Put(c.word, c.right, 0), w.Unlock(c.right),
			w.LockAll(), w.Put(c.word, c.left, 1), w.UnlockAll())
	}},
	{"a communicator", func(c *caller) (func() error, error) {
		half := mpi.Must(c.Split(c.me%2, -c.me))
		return keeping(half.Group(), half.Free), errors.Join(half.Barrier(), half.Allreduce(c.word, c.result, mpi.Sum), half.Bcast(c.word, 1))
	}},
	{"a PE", func(c *caller) (func() error, error) {
		p := mpi.Must(shmem.Open(c.Comm))
		word := mpi.Must(shmem.Malloc[int64](p, 1))
		return p.Close, errors.Join(shmem.P(p, &word[0], 1, c.right), p.BarrierAll())
	}},
}

func keeping(g mpi.Group, free func() error) func() error {
	return func() error {
		runtime.KeepAlive(g)
		return free()
	}
}

func TestMemoryFollowsThePeersTouched(t *testing.T) {
	const few, many = 16, 128
	small, large := bytesHeld(t, few), bytesHeld(t, many)
	for i, h := range holdings {
		t.Logf("%s costs a rank %d bytes among %d hosts, and %d among %d", h.name, small[i], few, large[i], many)
		assert.Positive(t, small[i], h.name)
		assert.Less(t, large[i]-small[i], 4*(many-few), "%s takes as much as an int32 for each rank", h.name)
	}
}

// bytesHeld is the Go memory that each of the holdings costs a rank. It counts what comes back
// when they are freed, which leaves out the streams and buffers that the job has gained meanwhile.
func bytesHeld(t *testing.T, hosts int) []int {
	each := 512 / hosts // so many in all that the rest of the heap is no more than noise
	held := make([]int, len(holdings))
	ranktest.OnHosts(t, ranktest.Blocks(hosts, 1), func(t *ranktest.T, world *mpi.Comm) {
		c := newCaller(world)
		inUse := func() int {
			var stats runtime.MemStats
			if ranktest.OK(t, c.Barrier()); c.me == 0 {
				runtime.GC()
				runtime.GC() // pools let go only at the second
				runtime.ReadMemStats(&stats)
			}
			ranktest.OK(t, c.Barrier())
			return int(stats.HeapAlloc)
		}
		for i, h := range holdings {
			frees := make([]func() error, each)
			for j := range frees {
				frees[j] = mpi.Must(h.make(c))
			}
			before := inUse()
			for j := range frees {
				ranktest.OK(t, frees[j]())
				frees[j] = nil
			}
			if after := inUse(); c.me == 0 {
				held[i] = (before - after) / each / hosts
			}
		}
	})
	return held
}
