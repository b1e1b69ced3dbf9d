package check_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
)

// fenceAgainstBarrier has some ranks in the window's Fence while the rest are in a barrier.
func fenceAgainstBarrier(fencing ...int) ranktest.Body {
	return mistake{"Fence and Barrier", func(p *program) {
		if p.wrong && slices.Contains(fencing, p.rank) {
			p.reporter(p.Fence())
		} else {
			p.reporter(p.world.Barrier())
		}
	}, mpi.ErrOther, everyone, `win.Fence by rank \d @ waits for mpi.Barrier by rank \d @|mpi.Barrier by rank \d @ waits for win.Fence by rank \d @`}.check
}

// longerThanSuspicion is more than a rank waits before it looks for a cycle.
const longerThanSuspicion = 2300 * time.Millisecond

func goroutinesInACycle(t *ranktest.T, world *mpi.Comm) {
	p := start(t, world, false)
	var other sync.WaitGroup
	other.Go(func() {
		if p.rank == 0 {
			time.Sleep(longerThanSuspicion)
		}
		assert.NoError(t, p.Fence())
	})
	if p.rank != 0 {
		time.Sleep(longerThanSuspicion)
	}
	p.ok(world.Barrier())
	other.Wait()
}

func aLateRank(t *ranktest.T, world *mpi.Comm) {
	p := start(t, world, false)
	if p.rank == 1 {
		time.Sleep(longerThanSuspicion)
	}
	p.ok(p.Fence())
	p.ok(world.Barrier())
}

func aRankThatHasLeft(t *ranktest.T, world *mpi.Comm) {
	if world.Rank() != 1 {
		assert.ErrorContains(t, world.Barrier(), "rank 1 of the job has called Finalize")
	}
}

// These jobs sleep for seconds, so they run side by side, however few cores there are.
func TestCyclesOfCollectives(t *testing.T) {
	goroutines := func(m ranktest.Mode) bool { return m == ranktest.Mode{Hosts: 1} }
	network := func(m ranktest.Mode) bool { return m == ranktest.Mode{Engine: backend.TCP, Processes: true, Hosts: 1} }
	var jobs sync.WaitGroup
	for name, job := range map[string]struct {
		body ranktest.Body
		mode func(ranktest.Mode) bool
	}{
		"the_first_rank_fences": {fenceAgainstBarrier(0), goroutines},
		"the_last_rank_fences":  {fenceAgainstBarrier(2), network},
		"two_ranks_fence":       {fenceAgainstBarrier(1, 2), goroutines},
		"goroutines_may":        {goroutinesInACycle, goroutines},
		"a_late_rank_is_none":   {aLateRank, goroutines},
		"a_rank_has_left":       {aRankThatHasLeft, goroutines},
	} {
		jobs.Go(func() {
			t.Run(name, func(t *testing.T) { ranktest.Run(t, ranks, job.body, deadline, ranktest.Only(job.mode)) })
		})
	}
	jobs.Wait()
}
