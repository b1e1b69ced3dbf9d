package shmembridge_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
)

func TestHeap(t *testing.T) {
	run(t, 3, []func(*rank){
		randomHeapCalls, reuse, alignment,
		realloc, heapErrors,
	})
}

func address[T any](s []T) int { return mpi.Address(mpi.Buf(s)) }

func randomHeapCalls(r *rank) {
	random := rand.New(rand.NewPCG(1, 2))
	var live [][]byte
	for step := range 60 {
		mpi.Must(mpi.AllocMem[byte](r.world, 1000*r.me))
		if len(live) > 0 && random.IntN(3) == 0 {
			i := random.IntN(len(live))
			r.ok(shmem.Free(r.PE, live[i]))
			r.refused(mpi.ErrBuffer, shmem.P(r.PE, &live[i][len(live[i])-1], 1, r.right))
			live = slices.Delete(live, i, i+1)
			continue
		}
		sym := malloc[byte](r, 1+random.IntN(1<<random.IntN(18)))
		require.Equal(r, make([]byte, len(sym)), sym)
		r.barrier()
		r.ok(shmem.Put(r.PE, sym, slices.Repeat([]byte{byte(step + 1)}, len(sym)), r.right))
		live = append(live, sym)
	}
	r.barrier()
	for _, sym := range live {
		require.NotZero(r, sym[0])
		require.Equal(r, slices.Repeat(sym[:1], len(sym)), sym, "objects must not overlap")
		require.Equal(r, sym[0], mpi.Must(shmem.G(r.PE, &sym[len(sym)-1], r.left)))
		r.refused(mpi.ErrRMARange, shmem.Get(r.PE, make([]byte, len(sym)+1), sym, r.left))
	}
}

func reuse(r *rank) {
	first := malloc[int64](r, 100)
	first[99] = 1
	r.ok(shmem.Free(r.PE, first))
	second := malloc[int64](r, 100)
	assert.Equal(r, address(first), address(second))
	assert.Zero(r, second[99])

	empty := malloc[int64](r, 0)
	assert.Empty(r, empty)
	r.ok(shmem.Free(r.PE, empty))
	r.ok(shmem.Free[int64](r.PE, nil))
}

func alignment(r *rank) {
	mpi.Must(mpi.AllocMem[byte](r.world, 70_000*r.me))
	for _, alignment := range []int{1, 64, 512, 4096, 1 << 16, 1 << 20} {
		sym := mpi.Must(shmem.Align[int32](r.PE, alignment, 3))
		r.ok(shmem.P(r.PE, &sym[2], int32(r.me), r.right))
		sym = mpi.Must(shmem.Realloc(r.PE, sym, 5))
		assert.Zero(r, address(sym)%max(alignment, 64))
		assert.Equal(r, []int32{0, 0, int32(r.left), 0, 0}, sym)
	}
}

func realloc(r *rank) {
	sym := mpi.Must(shmem.Realloc[int](r.PE, nil, 2))
	r.ok(shmem.PutNBI(r.PE, sym, []int{7, 8}, r.right))
	sym = mpi.Must(shmem.Realloc(r.PE, sym, 20_000))
	r.ok(shmem.P(r.PE, &sym[0], 9, r.right))
	r.refused(mpi.ErrNoMem, errorOf(shmem.Realloc(r.PE, sym, 1<<50)))
	sym = mpi.Must(shmem.Realloc(r.PE, sym, 3))
	assert.Equal(r, []int{9, 8, 0}, sym)
	assert.Empty(r, mpi.Must(shmem.Realloc(r.PE, sym, 0)))
	r.refused(mpi.ErrBuffer, shmem.Free(r.PE, sym))
}

func heapErrors(r *rank) {
	p, objects := r.PE, [][]int{malloc[int](r, 16), malloc[int](r, 16)}
	r.refused(mpi.ErrSize, errorOf(shmem.Malloc[int](p, 1+r.me/2)))
	r.refused(mpi.ErrSize, errorOf(shmem.Malloc[int](p, r.me)))
	r.refused(mpi.ErrSize, errorOf(shmem.Malloc[int](p, 1-r.me)))
	r.refused(mpi.ErrSize, errorOf(shmem.Realloc(p, objects[0], 5+r.me)))
	r.refused(mpi.ErrNoMem, errorOf(shmem.Malloc[byte](p, 1<<62)))
	r.refused(mpi.ErrNoMem, errorOf(shmem.Align[byte](p, 1<<50, 1)))
	r.refused(mpi.ErrType, errorOf(shmem.Malloc[*int](p, 1)))
	r.refused(mpi.ErrArg, errorOf(shmem.Align[int](p, 1+r.me, 1)))
	r.refused(mpi.ErrArg, errorOf(shmem.Align[int](p, 64<<r.me, 1)))
	r.refused(mpi.ErrBuffer, shmem.Free(p, objects[r.me%2]))
	r.refused(mpi.ErrBuffer, shmem.Free(p, objects[0][8:]))
	r.refused(mpi.ErrBuffer, shmem.Free(p, make([]int, 1)))
	r.ok(shmem.Free(p, objects[0]))
}

func auto(m ranktest.Mode) bool { return m.Engine == backend.Auto && m.Hosts == 1 }

func TestLargeHeap(t *testing.T) {
	run(t, 2, []func(*rank){manyObjects, memoryGoesBack},
		ranktest.Only(auto), ranktest.Env("ORIEL_HEAP_LIMIT=25165824"))
}

func manyObjects(r *rank) {
	objects := make([][]int, scaled(10_000))
	for i := range objects {
		objects[i] = malloc[int](r, 1+i%20)
		r.ok(shmem.P(r.PE, &objects[i][i%20], i, r.right))
	}
	r.barrier()
	for i, sym := range objects {
		require.Equal(r, i, sym[i%20])
		r.ok(shmem.Free(r.PE, sym))
	}
}

// The limit leaves each PE 12 MiB: no room for two of these objects, or for doubling the heap beside one.
func memoryGoesBack(r *rank) {
	for _, size := range []int{7 << 20, 8 << 20} {
		large := malloc[byte](r, size)
		r.refused(mpi.ErrNoMem, errorOf(shmem.Malloc[byte](r.PE, size)))
		small := malloc[byte](r, 100_000)
		r.ok(shmem.Free(r.PE, large))
		r.ok(shmem.Free(r.PE, small))
		r.refused(mpi.ErrBuffer, shmem.P(r.PE, &large[size-1], large[size-1], r.right)) // and reading it does not fault
	}
}
