package pattern_test

import (
	"math/bits"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/pattern"
)

const most = 40

func TestDisseminationTellsEveryMemberOfAll(t *testing.T) {
	for n := 1; n <= most; n++ {
		rounds, heard := make([][]pattern.Round, n), make([]uint64, n)
		for me := range n {
			rounds[me], heard[me] = slices.Collect(pattern.Dissemination(me, n)), 1<<me
			require.Len(t, rounds[me], bits.Len(uint(n-1)))
		}
		for k := range rounds[0] {
			before := slices.Clone(heard)
			for me := range n {
				from := rounds[me][k].From
				require.Equal(t, me, rounds[from][k].To)
				heard[me] |= before[from]
			}
		}
		for me := range n {
			require.Equal(t, uint64(1)<<n-1, heard[me], "member %d of %d", me, n)
		}
	}
}

// subtree walks down from me, and returns every member that it meets.
func subtree(t *testing.T, me, n, root int) []int {
	tree, members := pattern.Binomial(me, n, root), []int{me}
	down := slices.Collect(tree.Down())
	slices.Reverse(down)
	require.Equal(t, down, slices.Collect(tree.Up()))
	require.LessOrEqual(t, len(down), bits.Len(uint(n-1)))
	for _, child := range down {
		require.Equal(t, pattern.Edge{Peer: me, Lo: child.Lo, Hi: child.Hi}, pattern.Binomial(child.Peer, n, root).Parent)
		members = append(members, subtree(t, child.Peer, n, root)...)
	}
	slices.Sort(members)
	require.Len(t, members, tree.Parent.Hi-tree.Parent.Lo)
	for i, member := range members {
		require.Equal(t, tree.Parent.Lo+i, member)
	}
	return members
}

func TestEverySubtreeIsARange(t *testing.T) {
	for n := 1; n <= most; n++ {
		for root := range n {
			require.Equal(t, pattern.Edge{Peer: pattern.None, Hi: n}, pattern.Binomial(root, n, root).Parent)
			subtree(t, root, n, root)
		}
	}
}

func TestPatternsAllocateNothing(t *testing.T) {
	sum := 0
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		for round := range pattern.Dissemination(3, most) {
			sum += round.To
		}
		tree := pattern.Binomial(8, most, 3)
		for child := range tree.Up() {
			sum += child.Peer
		}
		for child := range tree.Down() {
			sum += child.Peer
		}
	}))
}
