package ranktest

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/cluster"
	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/mpi/comm"
	"github.com/oriel-rma/oriel/internal/mpi/job"
	"github.com/oriel-rma/oriel/mpi"
)

// Blocks places ranks on hosts, perHost of them on each in turn.
func Blocks(hosts, perHost int) []int {
	placement := make([]int, hosts*perHost)
	for rank := range placement {
		placement[rank] = rank / perHost
	}
	return placement
}

// OnHosts runs body as goroutines on imaginary hosts, rank i on the one named placement[i].
// It reaches topologies that two real hosts can't.
func OnHosts(t *testing.T, placement []int, body Body) {
	t.Helper()
	select {
	case err := <-Simulate(t, cluster.New(placement, false), len(placement), body):
		require.NoError(t, err)
	case <-time.After(collect(nil).deadline):
		stacks := make([]byte, 1<<20)
		require.FailNow(t, "the job hangs", "%s", stacks[:runtime.Stack(stacks, true)])
	}
}

// Simulate starts a job of n goroutines on c, and returns the channel that will have its outcome. No rank spins.
func Simulate(t *testing.T, c *cluster.Cluster, n int, body Body) <-chan error {
	cfg, outcome, run := config.Default(), make(chan error, 1), body.as(t, Mode{Hosts: 1})
	cfg.Cluster, cfg.Sleep = c, true
	go func() {
		outcome <- job.Run(n, cfg, func(r *job.Rank) error {
			world := (*mpi.Comm)(comm.World(r))
			if err := run(world); err != nil {
				return err
			}
			return mpi.Finalize(world)
		})
	}()
	return outcome
}
