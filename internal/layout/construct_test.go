package layout

import (
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
)

var doubleType = Basic(kernel.Float64)

func errOf[T any](_ T, err error) error { return err }

// geometry is what MPI lets a program ask of a type.
type geometry struct{ Size, LB, Extent int }

func geometryOf(t *Type) geometry {
	lb, extent := t.Extent()
	return geometry{t.Size(), lb, extent}
}

// requireSame fails with the difference between two structures.
func requireSame[T any](t require.TestingT, want, got T, about ...any) {
	if helper, ok := t.(interface{ Helper() }); ok {
		helper.Helper()
	}
	if diff := cmp.Diff(want, got); diff != "" {
		require.Fail(t, "they differ (-want +got):\n"+diff, about...)
	}
}

// The cases are examples 4.1 to 4.6 and 4.9 of MPI-3.1.
func TestStandardExamples(t *testing.T) {
	old := must(Struct([]int{1, 1}, []int{0, 8}, []*Type{doubleType, byteType}))
	requireSame(t, geometry{9, 0, 16}, geometryOf(old))
	requireSame(t, geometry{27, 0, 48}, geometryOf(must(old.Contiguous(3))))
	requireSame(t, geometry{54, 0, 112}, geometryOf(must(old.Vector(2, 3, 4))))
	requireSame(t, geometry{27, -64, 80}, geometryOf(must(old.Vector(3, 1, -2))))
	requireSame(t, geometry{36, 0, 112}, geometryOf(must(old.Indexed([]int{3, 1}, []int{4, 0}))))
	requireSame(t, geometry{20, 0, 32},
		geometryOf(must(Struct([]int{2, 1, 3}, []int{0, 16, 26}, []*Type{Of[float32](), old, byteType}))))
	requireSame(t, geometry{8, -3, 18}, geometryOf(must(must(Of[int32]().Resized(-3, 9)).Contiguous(2))))
}

func TestBadInputIsRefused(t *testing.T) {
	one, two, d := []int{1}, []int{1, 2}, doubleType
	for name, test := range map[string]struct {
		err   error
		class errs.Class
	}{
		"negative count":      {errOf(d.Contiguous(-1)), errs.Count},
		"negative block":      {errOf(d.Indexed([]int{-1}, one)), errs.Count},
		"size":                {errOf(d.Vector(1<<61, 1, 0)), errs.Count},
		"stride":              {errOf(d.Vector(2, 1, 1<<61)), errs.Count},
		"span":                {errOf(d.Hvector(2, 1, math.MinInt)), errs.Count},
		"displacement":        {errOf(d.Hindexed(one, []int{math.MaxInt})), errs.Count},
		"distance":            {errOf(d.Hindexed(two, []int{-1 << 62, 1 << 62})), errs.Count},
		"upper bound":         {errOf(d.Resized(1, math.MaxInt)), errs.Count},
		"array":               {errOf(d.Subarray([]int{1 << 31, 1 << 31}, two, two, OrderC)), errs.Count},
		"too many blocks":     {errOf(d.IndexedBlock(1, make([]int, MaxBlocks+1))), errs.Count},
		"unequal lengths":     {errOf(d.Indexed(one, two)), errs.Arg},
		"too few types":       {errOf(Struct(one, one, nil)), errs.Arg},
		"box outside":         {errOf(d.Subarray(one, one, one, OrderC)), errs.Arg},
		"no dimensions":       {errOf(d.Subarray(nil, nil, nil, OrderC)), errs.Arg},
		"order":               {errOf(d.Subarray(two, two, []int{0, 0}, 2)), errs.Arg},
		"nil part":            {errOf(Struct(one, one, []*Type{nil})), errs.Type},
		"poisoned":            {errOf(Of[string]().Contiguous(1)), errs.Type},
		"Mixed is not a type": {Basic(kernel.Mixed).Err(), errs.Type},
	} {
		assert.ErrorIs(t, test.err, test.class, name)
	}
}

func TestBoundsErrors(t *testing.T) {
	for shape, class := range map[Shape]errs.Class{
		{nil, 0}: errs.Type, {Of[*int](), 0}: errs.Type, {doubleType, -1}: errs.Count, {doubleType, 1 << 61}: errs.Count,
		{must(doubleType.Resized(0, 0)), 1 << 61}: errs.Count, {must(doubleType.Resized(0, -1<<62)), 3}: errs.Count,
	} {
		_, _, err := shape.Bounds()
		assert.ErrorIs(t, err, class, "%v", shape)
	}
}

func TestStridesStayStrides(t *testing.T) {
	huge := must(must(doubleType.Vector(1<<20, 1, 2)).Vector(1<<30, 3, -5))
	assert.Less(t, len(huge.Description()), 64)
	var runs [][2]int
	Shape{huge, 1}.Runs(huge.Size()-12, 12, func(off, length int) bool {
		runs = append(runs, [2]int{off, length})
		return true
	})
	end := 3 * (1<<24 - 8)
	requireSame(t, [][2]int{{end - 20, 4}, {end - 8, 8}}, runs)
}

func TestMillionBlocks(t *testing.T) {
	const n = 1_000_000
	ascending, descending, values := make([]int, n), make([]int, n), make([]int32, n)
	for i := range n {
		ascending[i], descending[i], values[i] = i, n-1-i, int32(i)
	}
	assert.True(t, must(Of[int32]().IndexedBlock(1, ascending)).Dense())

	reversed := must(Parse(must(Of[int32]().IndexedBlock(1, descending)).Description()))
	data, err := SliceOf(values).As(1, reversed).Data()
	require.NoError(t, err)
	got := make([]int32, 2)
	data.Pack(BytesOf(got), 4*(n-10))
	assert.Equal(t, []int32{9, 8}, got)
}

func TestNestingLimit(t *testing.T) {
	nest := func(inner *Type) (*Type, error) { return Struct([]int{1, 1}, []int{2, 0}, []*Type{inner, byteType}) }
	deep := byteType
	for range MaxDepth {
		deep = must(nest(deep))
	}
	assert.Equal(t, MaxDepth+1, must(Parse(deep.Description())).Size())
	require.ErrorIs(t, errOf(nest(deep)), errs.Type)

	for range 10 * MaxDepth { // This adds no depth, and the name stays short.
		deep = must(deep.Contiguous(1))
	}
	assert.Less(t, len(deep.String()), 200)
}

func TestSharedPartsAreDescribedOnce(t *testing.T) {
	doubled := byteType
	for range 50 {
		doubled = must(Struct([]int{1, 1, 1}, []int{3, 0, 0}, []*Type{doubled, byteType, doubled}))
	}
	assert.Less(t, len(doubled.Description()), 50*20)
	assert.Equal(t, 1<<51-1, must(Parse(doubled.Description())).Size())
}

func TestDescriptionLimit(t *testing.T) {
	displs := make([]int, MaxDescription/16)
	for i := range displs {
		displs[i] = i % 2 << 61
	}
	wide := must(must(byteType.Contiguous(1<<41)).Resized(0, 1))
	assert.ErrorContains(t, errOf(wide.IndexedBlock(1, append(displs, 1))), "to describe")
}
