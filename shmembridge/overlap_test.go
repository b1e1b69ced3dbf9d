package shmembridge_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
)

func TestCollectivesThatOverlap(t *testing.T) {
	run(t, 3, []func(*rank){eightBarriers, callsOnTeamWorld, callsOnASplitTeam, callsOnAList, twoOpens, aBarrierForEachTeam})
}

// overlap has every PE but the last make a collective call from eight goroutines at once. The last PE stays away,
// so one goroutine waits in the call and seven must be refused. Then meanwhile runs, and the last PE makes its call.
func (r *rank) overlap(call func() error, meanwhile func()) {
	const goroutines = 8
	outside := mpi.Must(r.world.Dup())
	if r.me == r.n-1 {
		r.ok(outside.Barrier())
		r.ok(call())
		return
	}
	results := make(chan error, goroutines)
	for range goroutines {
		go func() { results <- call() }()
	}
	for range goroutines - 1 {
		r.overlapped(<-results)
	}
	meanwhile()
	r.ok(outside.Barrier())
	r.ok(<-results)
}

func (r *rank) overlapped(errs ...error) {
	for i, err := range errs {
		assert.ErrorIs(r, err, mpi.ErrOther, "call %d", i)
		assert.ErrorContains(r, err, "another goroutine of this", "call %d", i)
	}
}

// teamCalls makes every collective call on t, and Close, which frees t.
func teamCalls(r *rank, t shmem.Team) []error {
	dest, source := make([]int, r.n), []int{1, 2, 3}
	defer func() { assert.Equal(r, make([]int, r.n), dest) }()
	_, _, split2D := r.TeamSplit2D(t, 2)
	return []error{
		r.Barrier(t), r.BarrierVec(t), r.Sync(t), r.SyncVec(t), split2D, errorOf(r.TeamSplitStrided(t, 0, 1, 1)),
		shmem.Broadcast(r.PE, t, dest, source, r.me), shmem.Collect(r.PE, t, dest, source[:1]),
		shmem.Alltoall(r.PE, t, dest, source), shmem.Reduce(r.PE, t, dest, source, mpi.Sum), r.Close(),
	}
}

// Each PE counts its barriers, so one that ends early or twice shows.
func eightBarriers(r *rank) {
	arrivals := &malloc[int](r, 1)[0]
	for round := range 5 {
		r.ok(shmem.AtomicInc(r.PE, arrivals, 0))
		r.overlap(r.BarrierAll, func() {})
		assert.Equal(r, (round+1)*r.n, mpi.Must(shmem.AtomicFetch(r.PE, arrivals, 0)))
		r.barrier()
	}
}

func callsOnTeamWorld(r *rank) {
	p, sym := r.PE, malloc[int](r, 1)
	for _, call := range []func() error{
		r.SyncAll,
		func() error { return errorOf(shmem.Malloc[int](p, 1<<14)) },
		func() error { return shmem.Reduce(p, shmem.TeamWorld, []int{0}, []int{1}, mpi.Sum) },
		func() error { return errorOf(r.TeamSplitStrided(shmem.TeamWorld, 0, 1, r.n)) },
	} {
		r.overlap(call, func() {
			r.overlapped(teamCalls(r, shmem.TeamWorld)...)
			r.overlapped(r.BarrierAll(), r.BarrierAllVec(), r.SyncAll(), r.SyncVecAll(), shmem.Free(p, sym),
				errorOf(shmem.Malloc[int](p, 1)), errorOf(shmem.Align[int](p, 128, 1)), errorOf(shmem.Realloc(p, sym, 2)))
			r.ok(shmem.AtomicInc(p, &sym[0], r.n-1))
		})
	}
	r.barrier()
	assert.Equal(r, 4*(r.n-1), mpi.Must(shmem.G(p, &sym[0], r.n-1)))
	r.ok(shmem.Free(p, sym))
}

func callsOnASplitTeam(r *rank) {
	team := mpi.Must(r.TeamSplitStrided(shmem.TeamWorld, 0, 1, r.n))
	r.overlap(func() error { return r.Barrier(team) }, func() {
		r.overlapped(append(teamCalls(r, team), r.TeamDestroy(team))...)
	})
	assert.Equal(r, []int{0, 1, 2}, pesOf(r, team))
	r.ok(r.TeamDestroy(team))
}

func callsOnAList(r *rank) {
	r.overlap(func() error { return r.SyncPEs(0, 1, 2) }, func() {
		r.overlapped(r.SyncPEs(2, 1, 0))
		r.ok(r.SyncPEs(0, 1))
	})
	r.ok(r.SyncPEs(0, 1, 2))
}

func twoOpens(r *rank) {
	comm := mpi.Must(r.world.Dup())
	r.overlap(func() error {
		p, err := shmem.Open(comm)
		if err != nil {
			return err
		}
		return p.Close()
	}, func() {})
}

func aBarrierForEachTeam(r *rank) {
	teams := []shmem.Team{shmem.TeamWorld, mpi.Must(r.TeamSplitStrided(shmem.TeamWorld, 0, 1, r.n))}
	together(len(teams), func(g int) {
		for range 20 {
			r.ok(r.Barrier(teams[g]))
		}
	})
}

// OpenSHMEM 1.5 makes shmem_free(NULL) do nothing, so a ported program may call it on one PE alone.
func TestCheckerReportsALoneFreeOfNil(t *testing.T) {
	run(t, 3, []func(*rank){func(r *rank) {
		for lone := range r.n {
			var err error
			if r.me == lone {
				err = shmem.Free[int](r.PE, nil)
			} else {
				err = r.BarrierAll()
			}
			r.refused(mpi.ErrOther, err)
			assert.Regexp(r, `shmembridge\.Free by rank \d at \S*overlap_test.go`, err)
			assert.Regexp(r, `shmembridge\.BarrierAll by rank \d at \S*overlap_test.go`, err)
			r.ok(errors.Join(shmem.Free[int](r.PE, nil), r.BarrierAll()))
		}
	}}, ranktest.Env("ORIEL_CHECK=1"))
}
