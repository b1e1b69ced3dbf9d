package mpi_test

import (
	"fmt"
	"log"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func ExampleDatatype_Vector() {
	// One column of a matrix with 3 rows of 4.
	column, err := mpi.Float64.Vector(3, 1, 4)
	if err != nil {
		log.Fatal(err)
	}
	_, extent := column.Extent()
	fmt.Println(column, "holds", column.Size(), "bytes of", extent)
	// Output: float64.Vector(3, 1, 4) holds 24 bytes of 72
}

func ExampleTypeOf() {
	type particle struct {
		Position [3]float64
		Charge   int8
	}
	t, err := mpi.TypeOf[particle]()
	if err != nil {
		log.Fatal(err)
	}
	_, extent := t.Extent()
	fmt.Println(t.Size(), extent)

	_, err = mpi.TypeOf[string]()
	fmt.Println(err)
	// Output:
	// 25 32
	// mpi.TypeOf: the element type string holds Go pointers; use numbers, bools, and arrays and structs of them [MPI_ERR_TYPE]
}

func ExampleView() {
	mem := make([]byte, 64)
	words := mpi.View[int32](mem)
	words[1] = -1
	fmt.Printf("%d words: % x\n", len(words), mem[:8])
	// Output: 16 words: 00 00 00 00 ff ff ff ff
}

func ExampleHalfFrom() {
	fmt.Println(mpi.HalfFrom(3.14159).Float32(), mpi.BFloatFrom(1000.7).Float32())
	// Output: 3.140625 1000
}

func TestPredefinedDatatypes(t *testing.T) {
	for name, datatype := range map[string]mpi.Datatype{
		"bool": mpi.Bool, "int8": mpi.Int8, "int16": mpi.Int16, "int32": mpi.Int32, "int64": mpi.Int64,
		"uint8": mpi.Uint8, "uint16": mpi.Uint16, "uint32": mpi.Uint32, "uint64": mpi.Uint64,
		"float16": mpi.Float16, "bfloat16": mpi.BFloat16, "float32": mpi.Float32, "float64": mpi.Float64,
		"complex64": mpi.Complex64, "complex128": mpi.Complex128,
	} {
		assert.Equal(t, name, datatype.String())
	}
	ofInt32, err := mpi.TypeOf[int32]()
	require.NoError(t, err)
	assert.True(t, ofInt32 == mpi.Int32 && mpi.Byte == mpi.Uint8 && mpi.Int == mpi.Int64 && mpi.Uint == mpi.Uint64)
}

func TestPairIsOneBasicElement(t *testing.T) {
	assert.Same(t, layout.Basic(kernel.PairInt16), layout.Of[mpi.Pair[int16]]())
	assert.Same(t, layout.Basic(kernel.PairInt64), layout.Of[mpi.Pair[int]]())
	assert.Same(t, layout.Basic(kernel.PairFloat16), layout.Of[mpi.Pair[mpi.Half]]())
	assert.Same(t, layout.Basic(kernel.PairFloat64), layout.Of[mpi.Pair[float64]]())
	assert.Equal(t, kernel.Mixed, layout.Of[mpi.Pair[complex64]]().Kind())
	assert.ErrorIs(t, layout.Of[mpi.Pair[string]]().Err(), errs.Type)
}

func TestDatatypeConstructors(t *testing.T) {
	lens, displs := []int{1, 2}, []int{4, 8}
	for call, test := range map[string]struct {
		build func(mpi.Datatype) (mpi.Datatype, error)
		want  [3]int // size, lb and extent, over Int32
	}{
		"Contiguous":   {func(d mpi.Datatype) (mpi.Datatype, error) { return d.Contiguous(3) }, [3]int{12, 0, 12}},
		"Vector":       {func(d mpi.Datatype) (mpi.Datatype, error) { return d.Vector(3, 2, -4) }, [3]int{24, -32, 40}},
		"Hvector":      {func(d mpi.Datatype) (mpi.Datatype, error) { return d.Hvector(3, 2, 12) }, [3]int{24, 0, 32}},
		"Indexed":      {func(d mpi.Datatype) (mpi.Datatype, error) { return d.Indexed(lens, displs) }, [3]int{12, 16, 24}},
		"Hindexed":     {func(d mpi.Datatype) (mpi.Datatype, error) { return d.Hindexed(lens, displs) }, [3]int{12, 4, 12}},
		"IndexedBlock": {func(d mpi.Datatype) (mpi.Datatype, error) { return d.IndexedBlock(2, displs) }, [3]int{16, 16, 24}},
		"Resized":      {func(d mpi.Datatype) (mpi.Datatype, error) { return d.Resized(-1, 9) }, [3]int{4, -1, 9}},
		"Subarray": {func(d mpi.Datatype) (mpi.Datatype, error) {
			return d.Subarray(displs, lens, []int{3, 0}, mpi.OrderFortran)
		}, [3]int{8, 0, 128}},
		"Struct": {func(d mpi.Datatype) (mpi.Datatype, error) {
			return mpi.Struct(lens, displs, []mpi.Datatype{d, mpi.Byte})
		}, [3]int{6, 4, 8}},
	} {
		made, err := test.build(mpi.Int32)
		require.NoError(t, err, call)
		lb, extent := made.Extent()
		assert.Equal(t, test.want, [3]int{made.Size(), lb, extent}, call)

		made, err = test.build(mpi.Datatype{})
		require.ErrorIs(t, err, errs.Type, call)
		require.ErrorContains(t, err, "mpi."+call+": ")
		assert.Zero(t, made.Size())
	}
	assert.Equal(t, [2]int{int(layout.OrderC), int(layout.OrderFortran)}, [2]int{int(mpi.OrderC), int(mpi.OrderFortran)})
}

func TestBufferKeepsItsMemory(t *testing.T) {
	s := []int32{1, 2, 3}
	assert.Equal(t, mpi.Address(mpi.Buf(s))+8, mpi.Address(mpi.Val(&s[2])))
	data, err := layout.Buffer(mpi.Buf(s).As(5, mpi.Int16)).Data()
	require.NoError(t, err)
	assert.Equal(t, 10, data.Bytes())
	assert.True(t, layout.Buffer(mpi.InPlace()).IsInPlace())
}

func TestTrueExtent(t *testing.T) {
	for datatype, want := range map[mpi.Datatype][2]int{
		{}:                                   {0, 0},
		mpi.Int32:                            {0, 4},
		mpi.Must(mpi.Int32.Contiguous(0)):    {0, 0},
		mpi.Must(mpi.Int32.Resized(-8, 2)):   {0, 4},
		mpi.Must(mpi.Int32.Vector(3, 1, -2)): {-16, 20},
		mpi.Must(mpi.TypeOf[struct {
			A int64
			B byte
		}]()): {0, 9},
		mpi.Must(mpi.Int16.Subarray([]int{4, 4}, []int{2, 2}, []int{1, 1}, mpi.OrderC)): {10, 12},
	} {
		lb, extent := datatype.TrueExtent()
		assert.Equal(t, want, [2]int{lb, extent}, datatype)
	}
}

func putsHindexedBlocks(t *ranktest.T, world *mpi.Comm) {
	ranktest.Refused(t, second(mpi.Int16.HindexedBlock(-1, nil)), mpi.ErrCount, "mpi.HindexedBlock")
	ranktest.Refused(t, second(mpi.Datatype{}.HindexedBlock(1, nil)), mpi.ErrType)
	pairs := mpi.Must(mpi.Int16.HindexedBlock(2, []int{8, 2}))
	w, part, err := win.AllocateOf[int16](6, nil, world)
	ranktest.OK(t, err, w.Fence(), w.Put(mpi.Buf([]int16{1, 2, 3, 4}), (world.Rank()+1)%world.Size(), 0, win.As(1, pairs)), w.Fence())
	assert.Equal(t, []int16{0, 3, 4, 0, 1, 2}, part)
	ranktest.OK(t, w.Free())
}
