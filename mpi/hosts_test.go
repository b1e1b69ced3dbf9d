package mpi_test

import (
	"fmt"
	"testing"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
)

// Which algorithm a call takes depends on how the ranks lie on hosts.
func TestCollectivesOnManyHosts(t *testing.T) {
	for _, placement := range [][]int{
		{0, 0, 0, 1, 2, 2, 3, 3, 3, 4}, // uneven blocks, on hosts whose number is no power of two
		{0, 1, 2, 0, 1, 2, 0},          // round-robin
		{0, 1, 1, 2, 0, 2},             // in no order
		{0, 1, 2, 3, 4, 5},
		{0, 0, 0, 0, 0, 0, 0, 0, 0},
	} {
		t.Run(fmt.Sprint(placement), func(t *testing.T) {
			ranktest.OnHosts(t, placement, func(t *ranktest.T, c *mpi.Comm) {
				n := c.Size()
				for _, root := range []int{0, 2, n - 1} {
					trial{t, c, 3, root, plain, strided, root == 2}.all()
				}
				trial{t, c, 0, 1, plain, plain, false}.all()
				trial{t, c, 40, 1, strided, plain, false}.movements(true, false)
				trial{t, c, 600, 1, plain, plain, false}.all()
				exchangesWithNeighbours(t, c)
				keepsRankOrder(t, c, 2)
				spreadsValues(t, c)
				overlapsNonblockingCalls(t, c)
				inTurn(findsCountsThatDisagree, survivesABadRoot, failsNonblockingCallsTogether)(t, c)
			})
		})
	}
}

func TestOneBadRankOnManyHosts(t *testing.T) {
	ranktest.OnHosts(t, []int{0, 0, 1, 2, 2, 2}, survivesOneBadRank)
}
