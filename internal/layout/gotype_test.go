package layout

import (
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
)

type (
	half   struct{ Bits kernel.HalfBits }
	padded struct {
		A int8
		B int64
		C [3]uint16
	}
)

func TestOfBasics(t *testing.T) {
	assert.Same(t, Basic(kernel.Int64), Of[time.Duration]())
	assert.Same(t, Basic(kernel.Uint16), Of[uint16]())
	assert.Same(t, Basic(kernel.Float16), Of[half]())
	assert.Same(t, Basic(kernel.BFloat16), Of[struct{ Bits kernel.BFloatBits }]())
	assert.Same(t, Basic(kernel.Bool), Of[struct{ Inner struct{ B bool } }]())
}

func TestMoreGoTypesThanTheCacheHolds(t *testing.T) {
	for range 2 {
		for n := 1; n <= 2*len(recent); n++ {
			pointer := reflect.Zero(reflect.PointerTo(reflect.ArrayOf(n, reflect.TypeFor[int16]()))).Interface()
			found := lookUp(pointer, recall)
			require.Equal(t, []int{2 * n, 2 * n}, []int{found.to.Size(), found.room})
			require.Same(t, found, lookUp(pointer, nil), "it is in the cache now")
		}
	}
}

func TestOfComposites(t *testing.T) {
	type cacheLine struct {
		N int64
		_ [56]byte
	}
	for _, test := range []struct {
		t            *Type
		size, extent int
		kind         kernel.Kind
	}{
		{Of[padded](), 15, 24, kernel.Mixed},
		{Of[[1 << 20]padded](), 15 << 20, 24 << 20, kernel.Mixed},
		{Of[[2][3]half](), 12, 12, kernel.Float16},
		{Of[struct{ X, Y float32 }](), 8, 8, kernel.Float32},
		{Of[cacheLine](), 8, 64, kernel.Int64},
		{Of[struct{}](), 0, 0, kernel.Mixed},
	} {
		require.NoError(t, test.t.Err())
		requireSame(t, geometry{test.size, 0, test.extent}, geometryOf(test.t), test.t)
		assert.Equal(t, test.kind, test.t.Kind(), test.t)
		assert.Equal(t, test.size > 0 && test.size == test.extent, test.t.Dense(), test.t)
		assert.False(t, test.t.IsBasic(), test.t)
	}
	assert.Same(t, Of[padded](), SliceOf([]padded{}).Shape().Type)
}

func TestOfPointers(t *testing.T) {
	for name, poison := range map[string]*Type{
		"string": Of[string](), "[]int": Of[[]int](), "interface {}": Of[any](), "[2]*int": Of[[2]*int](),
		"time.Time": Of[time.Time](), "struct { _ func() }": Of[struct{ _ func() }](),
	} {
		require.ErrorIs(t, poison.Err(), errs.Type)
		require.ErrorContains(t, poison.Err(), name)
		assert.False(t, poison.Dense() || poison.IsBasic(), name)
	}
}
