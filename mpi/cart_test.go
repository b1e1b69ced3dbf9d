package mpi_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func TestDims(t *testing.T) {
	for _, c := range []struct {
		ranks      int
		dims, want []int
	}{
		{6, []int{0, 0}, []int{3, 2}},
		{7, []int{0, 0}, []int{7, 1}},
		{6, []int{0, 3, 0}, []int{2, 3, 1}},
		{72, []int{0, 0}, []int{9, 8}},
		{6, []int{2, 3}, []int{2, 3}},
		{1, nil, nil},
		{math.MaxInt32, []int{0, 0}, []int{math.MaxInt32, 1}},
		{2095133040, []int{0, 0, 0}, []int{1292, 1287, 1260}}, // no smaller int32 has as many divisors
		{12, make([]int, 1000), slices.Concat([]int{3, 2, 2}, slices.Repeat([]int{1}, 997))},
	} {
		given := slices.Clone(c.dims)
		assert.Equal(t, c.want, mpi.Must(mpi.Dims(c.ranks, c.dims)))
		assert.Equal(t, given, c.dims)
	}
	for ranks, dims := range map[int][]int{7: {0, 3, 0}, 6: {1, 3}, 4: {-2, 0}, 0: {0}, -1: {0}, 2: nil, math.MaxInt: {0}, 8: {1 << 62, 4, 0}} {
		ranktest.Refused(t, second(mpi.Dims(ranks, dims)), mpi.ErrArg, "mpi.Dims")
	}
}

func TestDimsAreAsEvenAsCanBe(t *testing.T) {
	var leastSpread func(n, count, low, high int) int
	leastSpread = func(n, count, low, high int) int {
		if count == 1 {
			return max(high, n) - min(low, n)
		}
		least := math.MaxInt
		for d := 1; d <= n; d++ {
			if n%d == 0 {
				least = min(least, leastSpread(n/d, count-1, min(low, d), max(high, d)))
			}
		}
		return least
	}
	for ranks := 1; ranks <= 400; ranks++ {
		for count := 1; count <= 4; count++ {
			dims, product := mpi.Must(mpi.Dims(ranks, make([]int, count))), 1
			for _, n := range dims {
				product *= n
			}
			require.Equal(t, ranks, product)
			require.True(t, slices.IsSortedFunc(dims, func(a, b int) int { return b - a }), dims)
			require.Equal(t, leastSpread(ranks, count, ranks, 1), dims[0]-dims[count-1], dims)
		}
	}
}

func TestGridsAndFiles(t *testing.T) {
	ranktest.Run(t, 6, inTurn(placesRanks, cutsGrids, leavesRanksOut, refusesBadGrids, postsToNeighbors,
		sharesAFile, carriesHalves, putsHindexedBlocks))
}

func placesRanks(t *ranktest.T, world *mpi.Comm) {
	const null = mpi.ProcNull
	me, dims := world.Rank(), []int{2, 3}
	grid := mpi.Must(world.Cart(dims, []bool{false, true}))
	dims[0], grid.Dims()[1] = 9, 9
	assert.Equal(t, []int{2, 3}, grid.Dims())
	assert.True(t, grid.Group().Equal(world.Group()))
	for rank := range 6 {
		assert.Equal(t, []int{rank / 3, rank % 3}, mpi.Must(grid.Coords(rank)))
		assert.Equal(t, rank, mpi.Must(grid.RankAt(rank/3, rank%3-30)))
	}
	shift := func(dim, by int) [2]int {
		source, dest, err := grid.Shift(dim, by)
		require.NoError(t, err)
		return [2]int{source, dest}
	}
	left, right := []int{2, 0, 1, 5, 3, 4}[me], []int{1, 2, 0, 4, 5, 3}[me]
	for by, want := range map[int][2]int{0: {me, me}, 1: {left, right}, -1: {right, left}, math.MaxInt: {left, right}, math.MinInt: {left, right}} {
		assert.Equal(t, want, shift(1, by), by)
	}
	assert.Equal(t, [][2]int{{null, me + 3}, {me - 3, null}}[me/3], shift(0, 1))
	for _, by := range []int{2, -2, math.MaxInt, math.MinInt} {
		assert.Equal(t, [2]int{null, null}, shift(0, by))
	}
	near := []int{left, right, (me + 3) % 6}
	slices.Sort(near)
	assert.True(t, grid.Neighbors().Equal(mpi.Must(world.Group().Incl(near...))))
	require.NoError(t, grid.Free())
}

func cutsGrids(t *ranktest.T, world *mpi.Comm) {
	me := world.Rank()
	grid := mpi.Must(world.Cart([]int{2, 1, 3}, []bool{true, false, false}))
	expect := func(keep []bool, dims []int, members ...int) *mpi.Cart {
		sub := mpi.Must(grid.Sub(keep))
		assert.Equal(t, dims, sub.Dims())
		assert.Equal(t, members, mpi.Must(mpi.AllgatherValue(sub.Comm, me)))
		return sub
	}
	row := expect([]bool{false, true, true}, []int{1, 3}, me/3*3, me/3*3+1, me/3*3+2)
	assert.Equal(t, []int{0, me % 3}, mpi.Must(row.Coords(row.Rank())))
	column := expect([]bool{true, false, false}, []int{2}, me%3, me%3+3)
	assert.Equal(t, 1, mpi.Must(column.RankAt(-1)), "the axis is still periodic")
	whole := expect([]bool{true, false, true}, []int{2, 3}, 0, 1, 2, 3, 4, 5)
	point := expect([]bool{false, false, false}, nil, me)
	ranktest.OK(t, row.Free(), column.Free(), whole.Free(), point.Free(), grid.Free())
}

func leavesRanksOut(t *ranktest.T, world *mpi.Comm) {
	grid := mpi.Must(world.Cart([]int{2, 2}, nil))
	if world.Rank() < 4 {
		assert.Equal(t, 6, mpi.Must(mpi.AllreduceValue(grid.Comm, world.Rank(), mpi.Sum)))
		require.NoError(t, grid.Free())
	} else {
		assert.Nil(t, grid)
		assert.Empty(t, grid.Dims())
		assert.Zero(t, grid.Neighbors().Size())
	}
	_, _, shiftErr := grid.Shift(0, 1)
	for _, err := range []error{shiftErr, second(grid.Coords(0)), second(grid.RankAt(0, 0)), second(grid.Sub([]bool{true, true}))} {
		ranktest.Refused(t, err, mpi.ErrComm)
	}
	ranktest.Refused(t, second((*mpi.Comm)(nil).Cart([]int{1}, nil)), mpi.ErrComm)
}

func refusesBadGrids(t *ranktest.T, world *mpi.Comm) {
	odd := world.Rank() == 4
	ranktest.Refused(t, second(world.Cart([]int{7}, nil)), mpi.ErrArg, "needs more")
	for _, c := range []struct {
		dims     []int
		periodic []bool
		words    string
	}{
		{[]int{3, 2}, nil, "ranks 0 and 4 differ"},
		{[]int{2, 3}, []bool{true, false}, "ranks 0 and 4 differ"},
		{[]int{2, 3}, []bool{true}, "each dimension needs one"},
		{[]int{2, 0}, nil, "dimension 1 is 0"},
		{[]int{4, 1 << 62}, nil, "needs more"},
	} {
		if !odd {
			c.dims, c.periodic = []int{2, 3}, []bool{false, false}
		}
		ranktest.Refused(t, second(world.Cart(c.dims, c.periodic)), mpi.ErrArg, c.words)
	}

	grid := mpi.Must(world.Cart([]int{2, 3}, nil))
	ranktest.Refused(t, second(grid.Sub([]bool{true, odd})), mpi.ErrArg, "differ in keep")
	ranktest.Refused(t, second(grid.Sub(map[bool][]bool{false: {true, true}}[odd])), mpi.ErrArg, "0 entries in keep")
	for _, rank := range []int{-1, 6, mpi.ProcNull} {
		ranktest.Refused(t, second(grid.Coords(rank)), mpi.ErrRank, "0..5")
	}
	for _, coords := range [][]int{{0}, {0, 0, 0}, {2, 0}, {0, -1}, {0, math.MinInt}} {
		ranktest.Refused(t, second(grid.RankAt(coords...)), mpi.ErrArg)
	}
	for _, dim := range []int{-1, 2} {
		_, _, err := grid.Shift(dim, 1)
		ranktest.Refused(t, err, mpi.ErrArg, "mpi.Shift")
	}
	ranktest.OK(t, grid.Barrier(), grid.Free())
}

// On a periodic axis of one rank the caller is both neighbours, and on one of two the other rank is.
func postsToNeighbors(t *ranktest.T, world *mpi.Comm) {
	grid := mpi.Must(world.Cart([]int{1, 2, 3}, []bool{true, true, false}))
	w, inbox, err := win.AllocateOf[int](3, nil, grid.Comm)
	ranktest.OK(t, err, w.Post(grid.Neighbors()), w.Start(grid.Neighbors()))
	want := make([]int, 3)
	for dim := range want {
		source, dest, err := grid.Shift(dim, 1)
		ranktest.OK(t, err, w.Put(mpi.Val(new(grid.Rank()+1)), dest, dim))
		want[dim] = max(source+1, 0)
	}
	ranktest.OK(t, w.Complete(), w.Wait())
	assert.Equal(t, want, inbox)
	ranktest.OK(t, w.Free(), grid.Free())
}
