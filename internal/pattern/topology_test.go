package pattern

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSurvey(t *testing.T) {
	for _, tc := range []struct {
		nodes              []int // numbered as they first appear
		consecutive, small bool
	}{
		{[]int{0}, true, true}, {[]int{0, 0, 1, 1, 2}, true, true}, {[]int{0, 1, 1, 1, 2}, true, true},
		{[]int{0, 1, 2, 0, 1, 2, 0}, false, true}, {[]int{0, 1, 1, 0, 2, 0}, false, false},
	} {
		for me, home := range tc.nodes {
			got := Survey(me, len(tc.nodes), func(rank int) int { return 100 - tc.nodes[rank] })
			var neighbours []int
			for rank, node := range tc.nodes {
				if assert.Equal(t, node, got.NodeOf(rank)); node == home {
					neighbours = append(neighbours, rank)
				}
				assert.Equal(t, slices.Index(tc.nodes, node), got.Leaders.At(node))
			}
			assert.Equal(t, neighbours, got.Node.Slice())
			assert.Equal(t, []int{slices.Index(neighbours, me), home}, []int{got.Local, got.Here})
			assert.Equal(t, []bool{tc.consecutive, tc.small}, []bool{got.Consecutive, got.nodeOf == nil}, "%v", tc.nodes)
		}
	}
}
