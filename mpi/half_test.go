package mpi_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
)

func TestHalvesPrintAsNumbers(t *testing.T) {
	for _, format := range []string{"%v", "%+v", "%b", "%e", "%E", "%8.2f", "%F", "%-8g|", "%G", "%x", "%X", "%+08.1f"} {
		for _, f := range []float32{-1.5, 0, 256, float32(math.Inf(1)), float32(math.NaN())} {
			want := fmt.Sprintf(format, f)
			assert.Equal(t, want, fmt.Sprintf(format, mpi.HalfFrom(f)))
			assert.Equal(t, want, fmt.Sprintf(format, mpi.BFloatFrom(f)))
		}
	}
}

func TestHalvesRefuseABadEncoding(t *testing.T) {
	assert.ErrorIs(t, new(mpi.Half).GobDecode([]byte{1}), mpi.ErrType)
	assert.ErrorIs(t, new(mpi.BFloat).GobDecode([]byte{1, 2, 3}), mpi.ErrType)
}

func carriesHalves(t *ranktest.T, world *mpi.Comm) {
	type model struct {
		Name    string
		Scale   mpi.BFloat
		Weights []mpi.Half
	}
	const negativeZero, nanWithPayload = 0x8000, 0x7d01
	want := model{"small", mpi.BFloatFromBits(negativeZero), []mpi.Half{{}, mpi.HalfFrom(1.5), mpi.HalfFromBits(nanWithPayload)}}
	assert.Equal(t, want, mpi.Must(mpi.BcastValue(world, map[int]model{1: want}[world.Rank()], 1)))
	for rank, h := range mpi.Must(mpi.AllgatherValue(world, mpi.HalfFromBits(uint16(world.Rank())))) {
		assert.Equal(t, uint16(rank), h.Bits())
	}
	assert.Equal(t, float32(world.Size()), mpi.Must(mpi.AllreduceValue(world, mpi.BFloatFrom(1), mpi.Sum)).Float32())
}
