package gpu

import (
	"math"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/mpi"
)

func TestArguments(t *testing.T) {
	value := func(k kernel.Kind) parameter { return parameter{k, false, uint16(k.Size())} }
	pointer := func(k kernel.Kind) parameter { return parameter{k, true, 8} }
	require.NoError(t, mpi.Run(1, func(world *mpi.Comm) error {
		p := mpi.Must(OpenSimulated(world))
		ints := mpi.Must(Malloc[int32](p, 4))
		for i, c := range []struct {
			to   parameter
			arg  any
			want any // the bits that the kernel gets, or the error's class
		}{
			{value(kernel.Int32), -2, uint64(math.MaxUint32 - 1)},
			{value(kernel.Uint8), uint64(255), uint64(255)},
			{value(kernel.Int64), time.Second, uint64(1e9)},
			{value(kernel.Float32), 0.1, uint64(math.Float32bits(0.1))},
			{value(kernel.Float64), 3, math.Float64bits(3)},
			{value(kernel.Bool), true, uint64(1)},
			{value(kernel.Float16), mpi.HalfFrom(1), uint64(0x3c00)},
			{parameter{size: 4}, struct{ a, b uint16 }{1, 2}, uint64(2<<16 | 1)},
			{pointer(kernel.Int32), ints.At(1), uint64(ints.address() + 4)},
			{pointer(kernel.Uint32), ints, uint64(ints.address())},
			{pointer(kernel.Int8), ints, uint64(ints.address())},
			{pointer(kernel.Mixed), ints, uint64(ints.address())},
			{pointer(kernel.Int32), nil, uint64(0)},
			{pointer(kernel.Int32), Slice[int32]{}, uint64(0)},

			{value(kernel.Int8), 128, errs.Arg},
			{value(kernel.Uint64), -1, errs.Arg},
			{value(kernel.Int64), uint64(1 << 63), errs.Arg},
			{value(kernel.Int64), 1.5, errs.Type},
			{value(kernel.Bool), 1, errs.Type},
			{value(kernel.Float16), mpi.BFloatFrom(1), errs.Type},
			{parameter{size: 4}, 1, errs.Type},
			{parameter{size: 8}, struct{ p *int }{}, errs.Type},
			{value(kernel.Uint64), ints, errs.Buffer},
			{value(kernel.Uint64), nil, errs.Buffer},
			{pointer(kernel.Float32), ints, errs.Type},
			{pointer(kernel.Int64), ints, errs.Type},
			{pointer(kernel.Int32), []int32{1}, errs.Buffer},
			{pointer(kernel.Int32), new(int32), errs.Buffer},
			{pointer(kernel.Int32), &ints, errs.Buffer},
			{pointer(kernel.Int32), uintptr(unsafe.Pointer(p)), errs.Buffer},
		} {
			bound, err := bind(p, []parameter{c.to}, []any{c.arg})
			if class, refused := c.want.(errs.Class); refused {
				assert.ErrorIs(t, err, class, "case %d", i)
			} else if assert.NoError(t, err, "case %d", i) {
				assert.Equal(t, c.want, kernel.Load(bound[0], int(c.to.size)).Lo, "case %d", i)
			}
		}
		return p.Close()
	}))
}

func TestGridsThatDoNotFit(t *testing.T) {
	check := func(g Grid) error { return g.check(8, 256, 1000) }
	assert.NoError(t, check(Grid{Blocks: 8, Threads: 256, SharedBytes: 1000}))
	for _, g := range []Grid{{Blocks: 9, Threads: 1}, {Blocks: 1, Threads: 257}, {Blocks: 1, Threads: 1, SharedBytes: 1001}} {
		assert.ErrorIs(t, check(g), errs.Size, "%+v", g)
	}
	for _, g := range []Grid{{Blocks: 1}, {Threads: 1}, {Blocks: 1, Threads: 1, SharedBytes: -1}, {Blocks: 1, Threads: 1, Timeout: -1}} {
		assert.ErrorIs(t, check(g), errs.Arg, "%+v", g)
	}
}
