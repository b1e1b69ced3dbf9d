package shmembridge_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
)

func TestTeams(t *testing.T) {
	run(t, 5, []func(*rank){
		splitStrided, split2D, barriers, syncPEs,
		overlappingCollectives, teamErrors, openOnASubset,
	})
}

// pesOf is a team's PEs in TeamWorld, on which the queries and a collective must agree.
func pesOf(r *rank, t shmem.Team) []int {
	pes := make([]int, r.TeamNPEs(t))
	r.ok(shmem.Collect(r.PE, t, pes, []int{r.me}))
	for i, pe := range pes {
		assert.Equal(r, pe, r.TeamPEMapping(t, i))
		assert.Equal(r, i, r.TeamTranslatePE(shmem.TeamWorld, pe, t))
	}
	assert.Equal(r, r.me, pes[r.TeamMyPE(t)])
	assert.Equal(r, pes, mpi.Must(mpi.AllgatherValue(r.TeamComm(t), r.me)))
	return pes
}

func splitStrided(r *rank) {
	assert.Equal(r, []int{r.me, r.n}, []int{r.MyPE(), r.NPEs()})
	assert.Contains(r, pesOf(r, shmem.TeamShared), r.me)
	even := mpi.Must(r.TeamSplitStrided(shmem.TeamWorld, 4, -2, 3))
	if r.me%2 == 0 {
		assert.Equal(r, []int{4, 2, 0}, pesOf(r, even))
		assert.Equal(r, -1, r.TeamTranslatePE(shmem.TeamWorld, 1, even))
		assert.Equal(r, -1, r.TeamPEMapping(even, 3))
		if inner := mpi.Must(r.TeamSplitStrided(even, 1, 1, 2)); r.me != 4 {
			assert.Equal(r, []int{2, 0}, pesOf(r, inner))
			got := []int{0}
			r.ok(shmem.Broadcast(r.PE, inner, got, []int{r.me}, 0))
			assert.Equal(r, 2, got[0])
		}
	} else {
		assert.Equal(r, shmem.TeamInvalid, even)
	}
	r.ok(r.TeamDestroy(even))
	assert.Equal(r, []int{-1, -1, -1}, []int{r.TeamMyPE(even), r.TeamNPEs(even), r.TeamPEMapping(even, 0)})
	assert.Nil(r, r.TeamComm(even))
	r.refused(mpi.ErrComm, r.Barrier(even))
}

func split2D(r *rank) {
	x, y, err := r.TeamSplit2D(shmem.TeamWorld, 2)
	r.ok(err)
	assert.Equal(r, [][]int{{0, 1}, {2, 3}, {4}}[r.me/2], pesOf(r, x))
	assert.Equal(r, [][]int{{0, 2, 4}, {1, 3}}[r.me%2], pesOf(r, y))
	x, y, err = r.TeamSplit2D(shmem.TeamWorld, 99)
	r.ok(err)
	assert.Equal(r, []int{5, 1}, []int{r.TeamNPEs(x), r.TeamNPEs(y)})
}

func barriers(r *rank) {
	team := mpi.Must(r.TeamSplitStrided(shmem.TeamWorld, 0, 1, r.n))
	on := func(f func(shmem.Team) error) func() error { return func() error { return f(team) } }
	sym := malloc[int](r, 8)
	for i, barrier := range []func() error{r.BarrierAll, r.BarrierAllVec, on(r.Barrier), on(r.BarrierVec)} {
		r.ok(shmem.PutNBI(r.PE, sym[i:], []int{1}, r.right))
		r.ok(barrier())
		assert.Equal(r, 1, sym[i])
	}
	for i, sync := range []func() error{r.SyncAll, r.SyncVecAll, on(r.Sync), on(r.SyncVec)} {
		sym[4+i] = 1
		r.ok(sync())
		assert.Equal(r, 1, mpi.Must(shmem.G(r.PE, &sym[4+i], r.right)))
	}
}

func syncPEs(r *rank) {
	arrivals := malloc[int](r, 20)
	for round := range arrivals {
		if pes := [][]int{{4, 0, 3}, {1, 3}, {2}, {3, 2, 1, 0}}[round%4]; slices.Contains(pes, r.me) {
			mpi.Must(shmem.AtomicFetchInc(r.PE, &arrivals[round], 2))
			r.ok(r.SyncPEs(pes...))
			assert.Equal(r, len(pes), mpi.Must(shmem.AtomicFetch(r.PE, &arrivals[round], 2)))
		}
	}
	r.refused(mpi.ErrRank, r.SyncPEs(r.right))
	r.refused(mpi.ErrRank, r.SyncPEs(r.me, r.me))
	r.refused(mpi.ErrRank, r.SyncPEs(r.me, r.n))
}

func overlappingCollectives(r *rank) {
	sym := malloc[int](r, r.n)
	sym[0] = r.me
	r.ok(shmem.Collect(r.PE, shmem.TeamWorld, sym, sym[:1]))
	r.ok(shmem.Alltoall(r.PE, shmem.TeamWorld, sym, sym))
	assert.Equal(r, slices.Repeat([]int{r.me}, r.n), sym)
	r.ok(shmem.Reduce(r.PE, shmem.TeamWorld, sym[1:], sym[:2], mpi.Sum))
	assert.Equal(r, []int{r.me, 10, 10, r.me, r.me}, sym)
}

func teamErrors(r *rank) {
	p, world, buffer := r.PE, shmem.TeamWorld, make([]int, 10)
	r.refused(mpi.ErrRank, errorOf(r.TeamSplitStrided(world, 1, 2, 3)))
	r.refused(mpi.ErrArg, errorOf(r.TeamSplitStrided(world, 0, 0, 2)))
	r.refused(mpi.ErrArg, errorOf(r.TeamSplitStrided(world, r.me, 1, 1)))
	r.refused(mpi.ErrComm, errorOf(r.TeamSplitStrided(shmem.TeamInvalid, 0, 1, 1)))
	_, _, err := r.TeamSplit2D(world, 0)
	r.refused(mpi.ErrArg, err)
	r.refused(mpi.ErrComm, r.TeamDestroy(world))
	r.refused(mpi.ErrComm, r.TeamDestroy(99))
	r.refused(mpi.ErrRoot, shmem.Broadcast(p, world, buffer, buffer, 5))
	r.refused(mpi.ErrRoot, shmem.Broadcast(p, world, buffer, buffer, r.me))
	r.refused(mpi.ErrTruncate, shmem.Broadcast(p, world, buffer[r.me:], buffer, 0))
	r.refused(mpi.ErrTruncate, shmem.Collect(p, world, buffer, buffer[:3]))
	r.refused(mpi.ErrCount, shmem.Alltoall(p, world, buffer, buffer[:3]))
	r.refused(mpi.ErrSize, shmem.Reduce(p, world, buffer, buffer[:r.me], mpi.Sum))
	r.refused(mpi.ErrOp, shmem.Reduce(p, world, buffer, buffer, mpi.MaxLoc))
	r.refused(mpi.ErrType, shmem.Collect(p, world, []string{}, nil))
}

func openOnASubset(r *rank) {
	comm := mpi.Must(r.world.Split(r.me%2, -r.me))
	p := mpi.Must(shmem.Open(comm))
	assert.Equal(r, comm.Rank(), p.MyPE())
	r.ok(comm.Free())
	sum := mpi.Must(shmem.Malloc[int](p, 1))
	r.ok(shmem.AtomicAdd(p, &sum[0], r.me, 0))
	r.ok(p.BarrierAll())
	assert.Equal(r, []int{6, 4}[r.me%2], mpi.Must(shmem.G(p, &sum[0], 0)))
	r.ok(p.BarrierAll())
	r.ok(shmem.AtomicInc(p, &sum[0], 0)) // Finalize copes with a PE left open
}
