package group

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestListAgreesWithItsSlice(t *testing.T) {
	for _, tc := range []struct {
		ranks  []int
		spaced bool
	}{
		{nil, true}, {[]int{4}, true}, {[]int{2, 3, 4}, true}, {[]int{1, 4, 7}, true}, {[]int{6, 4, 2, 0}, true},
		{[]int{3, 2}, true}, {[]int{0, 1, 5}, false}, {[]int{5, 0, 1}, false},
	} {
		l := ListOf(tc.ranks)
		assert.Equal(t, tc.ranks, l.Slice())
		assert.Equal(t, tc.spaced, l.listed == nil, "%v", tc.ranks)
		for i, rank := range l.All() {
			assert.Equal(t, tc.ranks[i], rank)
		}
		for rank := -3; rank < 12; rank++ {
			want := slices.Index(tc.ranks, rank)
			assert.Equal(t, []int{want, want}, []int{l.Index(rank), l.Indexer()(rank)}, "rank %d of %v", rank, tc.ranks)
		}
	}
}
