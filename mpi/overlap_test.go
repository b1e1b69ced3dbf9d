package mpi_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
)

// An op runs inside its Allreduce, so a call from there overlaps as one from another goroutine would.
func TestCollectivesThatOverlapAreRefused(t *testing.T) {
	ranktest.Run(t, 2, func(t *ranktest.T, c *mpi.Comm) {
		var overlapping []error
		add := mpi.NewOp(func(in, inout []int) {
			_, dupErr := c.Dup()
			_, ibarrierErr := c.Ibarrier()
			overlapping = []error{c.Barrier(), c.Bcast(mpi.Buffer{}, 0), dupErr, ibarrierErr}
			inout[0] += in[0]
		}, true)
		sum, err := mpi.AllreduceValue(c, 1, add)
		require.NoError(t, err)
		assert.Equal(t, 2, sum)
		require.NotEmpty(t, overlapping)
		for _, err := range overlapping {
			assert.ErrorContains(t, err, "is in a collective call on the same")
		}
		assert.NoError(t, c.Barrier())
	})
}
