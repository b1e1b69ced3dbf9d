package group

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/errs"
)

func TestOrderAndRank(t *testing.T) {
	a, b := New(7, []int{9, 3, 7, 1}), New(7, []int{1, 8, 9, 0})
	included, err := a.Incl(2, 0)
	require.NoError(t, err)
	excluded, err := a.Excl(2, 0)
	require.NoError(t, err)
	for name, test := range map[string]struct {
		got     Group
		members []int
		rank    int
	}{
		"Incl":                {included, []int{7, 9}, 0},
		"Excl":                {excluded, []int{3, 1}, Undefined},
		"Union":               {b.Union(a), []int{1, 8, 9, 0, 3, 7}, 5},
		"Intersection":        {a.Intersection(b), []int{9, 1}, Undefined},
		"Difference":          {a.Difference(b), []int{3, 7}, 1},
		"zero":                {Group{}, nil, Undefined},
		"zero and a":          {Group{}.Union(a), []int{9, 3, 7, 1}, 2},
		"a and zero":          {a.Union(Group{}), []int{9, 3, 7, 1}, 2},
		"caller out and back": {excluded.Union(included), []int{3, 1, 7, 9}, 2},
		"caller is rank 0":    {Group{}.Union(New(0, []int{4, 0})), []int{4, 0}, 1},
	} {
		assert.Equal(t, test.members, Members(test.got), name)
		assert.Equal(t, test.rank, test.got.Rank(), name)
	}
	assert.Equal(t, []int{9, 3, 7, 1}, Members(a), "an operand changed")
}

func TestTranslateRanks(t *testing.T) {
	a, b := New(7, []int{9, 3, 1}), New(7, []int{1, 8, 9})
	ranks, err := a.TranslateRanks([]int{0, 1, ProcNull, 2, 2}, b)
	require.NoError(t, err)
	assert.Equal(t, []int{2, Undefined, ProcNull, 0, 0}, ranks)
	_, err = a.TranslateRanks([]int{3}, b)
	assert.ErrorIs(t, err, errs.Rank)
}

func TestBadRanks(t *testing.T) {
	g := New(0, []int{0, 1})
	for _, ranks := range [][]int{{-1}, {2}, {ProcNull}, {1, 1}, {0, 1, 0}} {
		_, err := g.Incl(ranks...)
		require.ErrorIs(t, err, errs.Rank, "%v", ranks)
		_, err = g.Excl(ranks...)
		require.ErrorIs(t, err, errs.Rank, "%v", ranks)
	}
}
