package win_test

import (
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func TestLargeAccumulatesHoldUpNobody(t *testing.T) {
	skipIfChecking(t, "would copy each tile")
	if race.Enabled {
		t.Skip("a race build orders each accumulate as a whole against all others")
	}
	ranktest.Run(t, 2, onBothMemories(drawsDuringASum))
}

// Rank 1 sums tiles into its own part until rank 0 has drawn from a counter in another
// window in the midst of one sum: after the tile's first element has changed, and before its last has.
func drawsDuringASum(r *rank) {
	const rows, width, stride = 1024, 512, 520
	matrix, counters := openWindow[int64](r, r.me*rows*stride), openWindow[int64](r, 2)
	r.ok(matrix.LockAll(), counters.LockAll())
	if r.me == 0 {
		until(func() bool {
			first := mpi.Must(win.FetchOp[int64](matrix.Win, 0, 1, 0, mpi.NoOp))
			mpi.Must(win.FetchOp[int64](counters.Win, 1, 1, 0, mpi.Sum))
			return mpi.Must(win.FetchOp[int64](matrix.Win, 0, 1, (rows-1)*stride+width-1, mpi.NoOp)) < first
		})
		counters.store(1, 1, 1)
	} else {
		ones, tile := mpi.Buf(slices.Repeat([]int64{1}, rows*width)), win.As(1, mpi.Must(mpi.Int64.Vector(rows, width, stride)))
		for counters.load(1, 1) == 0 {
			r.ok(matrix.Accumulate(ones, 1, 0, mpi.Sum, tile), matrix.Flush(1))
		}
	}
	r.ok(matrix.UnlockAll(), counters.UnlockAll())
	matrix.free()
	counters.free()
}

// BenchmarkDrawDuringSums times a draw from a counter while its owner sums tiles of 128 MiB into another window.
func BenchmarkDrawDuringSums(b *testing.B) {
	const side = 4096
	var over atomic.Bool
	require.NoError(b, mpi.Run(2, func(world *mpi.Comm) error {
		world.SetErrhandler(mpi.ErrorsAreFatal)
		matrix, counter := mpi.Must(win.Allocate(world.Rank()*8*side*(side+8), 8, nil, world)), mpi.Must(win.Allocate(8, 8, nil, world))
		ones, tile := make([]float64, world.Rank()*side*side), win.As(1, mpi.Must(mpi.Float64.Vector(side, side, side+8)))
		clear(ones)
		clear(matrix.Memory())
		_, _, _ = matrix.LockAll(), counter.LockAll(), world.Barrier() // errors are fatal
		if world.Rank() == 0 {
			drawing := 0.0
			for b.Loop() {
				for start := mpi.Wtime(); mpi.Wtime()-start < 20e-6; { // so that each draw finds the guard taken
				}
				start := mpi.Wtime()
				_, _ = win.FetchOp(counter, 1, 1, 0, mpi.Sum)
				drawing += mpi.Wtime() - start
			}
			b.ReportMetric(drawing*1e9/float64(b.N), "ns/op")
			over.Store(true)
		}
		for !over.Load() {
			_ = matrix.Accumulate(mpi.Buf(ones), 1, 0, mpi.Sum, tile)
		}
		_, _, _ = matrix.UnlockAll(), counter.UnlockAll(), matrix.Free()
		return counter.Free()
	}))
}

// BenchmarkAccumulatesAmongBusyRanks times one-element accumulates while there is a rank that computes for every core.
func BenchmarkAccumulatesAmongBusyRanks(b *testing.B) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(runtime.NumCPU() + 1))
	var over atomic.Bool
	require.NoError(b, mpi.Run(runtime.NumCPU()+1, func(world *mpi.Comm) error {
		world.SetErrhandler(mpi.ErrorsAreFatal)
		w := mpi.Must(win.Allocate(8, 8, nil, world))
		if world.Rank() == 0 {
			_ = w.LockAll() // errors are fatal
			var value, earlier int64
			for _, op := range []mpi.Op{mpi.Sum, mpi.Replace} {
				b.Run("Accumulate/"+op.String(), func(b *testing.B) {
					for value = 1; b.Loop(); value++ {
						_ = w.Accumulate(mpi.Val(&value), 1, 0, op)
					}
				})
				b.Run("FetchAndOp/"+op.String(), func(b *testing.B) {
					for value = 1; b.Loop(); value++ {
						_ = w.FetchAndOp(mpi.Val(&value), mpi.Val(&earlier), 1, 0, op)
					}
				})
			}
			_ = w.UnlockAll()
			over.Store(true)
		}
		until(over.Load)
		return w.Free()
	}))
}
