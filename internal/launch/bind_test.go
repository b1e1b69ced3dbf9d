package launch

import (
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// twoSockets has 8 cores that alternate between two nodes. Core i has the CPUs i and i+8.
func twoSockets() fstest.MapFS {
	sys := fstest.MapFS{}
	for cpu := range 16 {
		sys[fmt.Sprintf("cpu%d/topology/thread_siblings_list", cpu)] = &fstest.MapFile{Data: fmt.Appendf(nil, "%d,%d\n", cpu%8, cpu%8+8)}
		sys[fmt.Sprintf("cpu%d/node%d", cpu, cpu%2)] = &fstest.MapFile{}
	}
	return sys
}

func TestRanksGetWholeCoresOfTheirOwn(t *testing.T) {
	all := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
	for _, c := range []struct {
		bind    Binding
		allowed []int
		want    [][]int
	}{
		{BindCore, all, [][]int{{0, 8}, {2, 10}, {4, 12}, {6, 14}, {1, 9}}},
		{BindCore, []int{3, 4, 12}, [][]int{{4, 12}, {3}}},
		{BindNUMA, all, [][]int{{0, 8, 2, 10, 4, 12, 6, 14}}},
		{BindNUMA, all, [][]int{{0, 8, 2, 10}, {4, 12, 6, 14}, {1, 9, 3, 11, 5, 13, 7, 15}}},
		{BindNUMA, []int{0, 1, 3, 5}, [][]int{{0}, {1}, {3}, {5}}},
	} {
		nodes, err := readNodes(twoSockets(), c.allowed)
		require.NoError(t, err)
		got, err := c.bind.divide(nodes, len(c.want))
		require.NoError(t, err)
		assert.Equal(t, c.want, got)
	}
}

func TestBindingIsRefused(t *testing.T) {
	nodes, err := readNodes(twoSockets(), []int{0, 8})
	require.NoError(t, err)
	for _, bind := range []Binding{BindCore, BindNUMA} {
		_, err = bind.divide(nodes, 2)
		require.ErrorContains(t, err, "a core for each of 2 ranks, and the launcher may use 1")
	}
	_, err = readNodes(fstest.MapFS{}, []int{0})
	assert.ErrorContains(t, err, "does not say which CPUs share a core")
}
