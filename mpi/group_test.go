package mpi_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/group"
	"github.com/oriel-rma/oriel/mpi"
)

func TestGroupMethods(t *testing.T) {
	all := mpi.Group(group.New(2, []int{0, 1, 2, 3}))
	members := func(g mpi.Group) []int { return group.Members(group.Group(g)) }
	a, err := all.Incl(2, 0)
	require.NoError(t, err)
	b, err := all.Excl(1, 2)
	require.NoError(t, err)

	assert.Equal(t, [2]int{0, 2}, [2]int{a.Rank(), a.Size()})
	assert.Equal(t, []int{2, 0, 3}, members(a.Union(b)))
	assert.Equal(t, []int{0}, members(a.Intersection(b)))
	assert.Equal(t, []int{2}, members(a.Difference(b)))
	assert.True(t, a.Equal(mpi.Must(all.Incl(2, 0))))
	assert.False(t, a.Equal(mpi.Must(all.Incl(0, 2))))
	assert.True(t, a.Difference(a).Equal(mpi.Group{}))
	ranks, err := a.TranslateRanks([]int{0, 1}, all)
	require.NoError(t, err)
	assert.Equal(t, []int{2, 0}, ranks)

	_, err = all.Incl(4)
	require.ErrorIs(t, err, errs.Rank)
	assert.ErrorContains(t, err, "mpi.Incl: rank 4")
}
