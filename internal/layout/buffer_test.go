package layout

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
)

func dataOf(t testing.TB, b Buffer) Data {
	t.Helper()
	d, err := b.Data()
	require.NoError(t, err)
	return d
}

func packedOf(t *testing.T, b Buffer) []byte {
	t.Helper()
	d := dataOf(t, b)
	packed := make([]byte, d.Bytes())
	d.Pack(packed, 0)
	return packed
}

func TestBufferErrors(t *testing.T) {
	four := SliceOf(make([]float64, 4))
	for name, test := range map[string]struct {
		b     Buffer
		class errs.Class
	}{
		"pointers":       {SliceOf([]string{"a"}), errs.Type},
		"pointers, As":   {SliceOf([]string{"a"}).As(1, byteType), errs.Type},
		"pointers, item": {ValueOf(new(*int)).Items(0, 1), errs.Type},
		"nil type":       {four.As(0, nil), errs.Type},
		"nil pointer":    {ValueOf[int](nil), errs.Buffer},
		"nil, As":        {ValueOf[int](nil).As(1, byteType).Items(1, 1), errs.Buffer},
		"in place":       {InPlace().As(1, byteType), errs.Buffer},
		"zero, As":       {Buffer{}.As(1, byteType), errs.Buffer},
		"negative count": {four.As(-1, byteType), errs.Count},
		"overflow":       {four.As(1<<61+1, doubleType), errs.Count},
		"past the end":   {four.As(33, byteType), errs.Buffer},
		"past len":       {SliceOf(make([]byte, 1, 8)).As(2, byteType), errs.Buffer},
		"sparse, past":   {four.As(1, must(doubleType.Vector(2, 1, 4))), errs.Buffer},
		"before":         {four.As(1, must(doubleType.Vector(2, 1, -1))), errs.Buffer},
		"items past":     {four.Items(3, 2), errs.Buffer},
		"items far past": {four.Items(100, 1), errs.Buffer},
		"items before":   {four.Items(-1, 1), errs.Buffer},
		"items negative": {four.Items(1, -1), errs.Count},
		"items overflow": {four.Items(math.MaxInt, 1), errs.Count},
	} {
		require.ErrorIs(t, errOf(test.b.Data()), test.class, name)
		_, ok := test.b.Dense()
		assert.False(t, ok, name)
	}
}

func TestEmptyBuffers(t *testing.T) {
	for _, b := range []Buffer{{}, Buffer{}.Items(0, 0), SliceOf[int](nil), SliceOf([]int{1}).Items(1, 0), ValueOf(&struct{}{})} {
		_, ok := b.Dense()
		assert.False(t, ok)
		d := dataOf(t, b)
		mem, ok := d.Contiguous()
		assert.True(t, ok)
		assert.Empty(t, mem)
		assert.Zero(t, d.Bytes())
		d.Pack(nil, 0)
		d.Apply(kernel.Sum, nil, 0)
		Copy(d, d, 0)
	}
}

func TestItems(t *testing.T) {
	b := SliceOf([]byte{0, 1, 2, 3, 4, 5})
	_, dense := b.Items(2, 3).Dense()
	assert.True(t, dense)
	assert.Equal(t, []byte{3, 4}, packedOf(t, b.Items(2, 3).Items(1, 2)))

	column := must(must(byteType.Vector(2, 1, 3)).Resized(0, 1))
	assert.Equal(t, []byte{1, 4, 2, 5}, packedOf(t, b.As(3, column).Items(1, 2)))
	backwards := must(must(byteType.Hindexed([]int{1}, []int{5})).Resized(0, -1))
	assert.Equal(t, []byte{3, 2, 1}, packedOf(t, b.As(6, backwards).Items(2, 3)))
	lagging := must(byteType.Vector(2, 1, -1))
	assert.Equal(t, []byte{2, 1}, packedOf(t, b.As(3, lagging).Items(1, 1)))
}

func TestMemory(t *testing.T) {
	mem, err := SliceOf(make([]padded, 2)).As(1, byteType).Memory()
	require.NoError(t, err)
	assert.Len(t, mem, 48)
	require.ErrorIs(t, errOf(InPlace().Memory()), errs.Buffer)
	require.ErrorIs(t, errOf(ValueOf[int](nil).Memory()), errs.Buffer)
	require.ErrorIs(t, errOf(SliceOf([]any{1}).Memory()), errs.Type)
}

func TestAddressForcesTheHeap(t *testing.T) {
	assert.InDelta(t, 1, testing.AllocsPerRun(10, func() {
		var local [4]int
		_ = ValueOf(&local).Address()
	}), 0)
}

func TestView(t *testing.T) {
	mem := BytesOf([]int32{1, 2, 3})
	assert.Equal(t, []int32{2}, View[int32](mem[4:11]))
	assert.Empty(t, View[int32](mem[1:1]))
	assert.Panics(t, func() { View[int32](mem[1:]) })
	assert.Panics(t, func() { View[*int](nil) })
}

func TestCopyBetweenStrides(t *testing.T) {
	const count = 701
	for _, length := range []int{1, 2, 3, 4, 8, 12, 16, 24, 32, 70, 300} {
		src := SliceOf(noise(3*count*length, 7)).As(1, must(byteType.Vector(count, length, 3*length)))
		for _, dstType := range []*Type{must(byteType.Vector(count, length, length+1)), must(byteType.Vector(length, count, count+1))} {
			dst := SliceOf(make([]byte, (count+1)*(length+1))).As(1, dstType)
			to, from := dataOf(t, dst), dataOf(t, src)
			assert.Zero(t, testing.AllocsPerRun(1, func() { Copy(to, from, count*length) }))
			assert.Equal(t, packedOf(t, src), packedOf(t, dst), dstType)
		}
	}
}

func TestContiguousCopyMayOverlap(t *testing.T) {
	b := []byte{1, 2, 3, 4}
	Copy(BytesData(b[1:]), BytesData(b), 3)
	assert.Equal(t, []byte{1, 1, 2, 3}, b)
}

func TestWalkOutsideTheShapePanics(t *testing.T) {
	b := SliceOf(make([]byte, 64))
	for _, d := range []Data{dataOf(t, b.As(4, byteType)), dataOf(t, b.As(1, must(byteType.Vector(4, 1, 2))))} {
		assert.Panics(t, func() { d.Unpack(make([]byte, 2), 3) })
		assert.Panics(t, func() { d.Pack(make([]byte, 1), -1) })
	}
}

// Under -race, checkptr would end the process at an access that straddles two objects.
func TestDataSpansObjects(t *testing.T) {
	objects := make([][]byte, 256)
	for i := range objects {
		objects[i] = make([]byte, 64)
	}
	slices.SortFunc(objects, func(a, b []byte) int { return SliceOf(a).Address() - SliceOf(b).Address() })
	for i, second := range objects[1:] {
		first := objects[i]
		if SliceOf(first).Address()+64 != SliceOf(second).Address() {
			continue
		}
		for _, spanning := range []*Type{must(byteType.Contiguous(16)), must(byteType.Vector(2, 8, 9)), must(byteType.Vector(4, 5, 6)),
			must(byteType.IndexedBlock(8, []int{0, 9, 20}))} {
			clear(second)
			d := Data{BytesData(first[60:]).Ptr, Shape{spanning, 1}}
			d.Unpack(noise(16, 1), 0)
			d.Apply(kernel.Bor, noise(16, 1), 0)
			Copy(dataOf(t, SliceOf(make([]byte, 32)).As(1, must(byteType.Vector(2, 8, 16)))), d, 16)
			assert.Equal(t, byte(4), second[0])
		}
		return
	}
	t.Skip("the allocator gave no two objects that touch")
}

func TestHotPathsDoNotAllocate(t *testing.T) {
	values, halves := make([]padded, 8), make([]half, 8)
	column := dataOf(t, SliceOf(make([]float64, 4)).As(1, must(doubleType.Vector(2, 1, 2))))
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		var packed [30]byte
		runs := 0
		d, _ := SliceOf(values).Items(1, 2).Data()
		d.Pack(packed[:], 0)
		column.Apply(kernel.Sum, packed[:16], 0)
		d.Runs(0, 30, func(int, int) bool { runs++; return true })
		one, _ := ValueOf(&halves[0]).As(2, Of[byte]()).Dense()
		Copy(d, one, 2)
	}))
}

func benchmarkValueOf[T any](b *testing.B) {
	p := new(T)
	for range b.N {
		if _, ok := ValueOf(p).Dense(); !ok {
			b.Fatal("the value is not dense")
		}
	}
}

func BenchmarkValueOf(b *testing.B) {
	b.Run("int64", benchmarkValueOf[int64])
	b.Run("half", benchmarkValueOf[half])
}
