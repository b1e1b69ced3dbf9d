package shmembridge_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
	"github.com/oriel-rma/oriel/win"
)

// pair is the same kind of memory on two PEs, as a symmetric object and as a locked window.
type pair struct {
	p     *shmem.PE
	x     *int64
	w     *win.Win
	local *int64

	sym, buffer []int64 // x and a local element, as slices
}

func onTwoPEs(b *testing.B, objects int, body func(pair)) {
	b.Helper()
	require.NoError(b, mpi.Run(2, func(world *mpi.Comm) error {
		world.SetErrhandler(mpi.ErrorsAreFatal)
		e := pair{p: mpi.Must(shmem.Open(world)), w: mpi.Must(win.Allocate(8, 8, nil, world)), local: new(int64), buffer: make([]int64, 1)}
		for range objects {
			e.sym = mpi.Must(shmem.Malloc[int64](e.p, 1))
			e.x = &e.sym[0]
		}
		_ = e.w.LockAll()
		body(e)
		return e.p.Close()
	}))
}

// BenchmarkAgainstWindow times a call and the window's equivalent in turns, and reports the best turn of each.
func BenchmarkAgainstWindow(b *testing.B) {
	for _, c := range []struct {
		name           string
		bridge, window func(*pair)
	}{
		{"P", func(e *pair) { _ = shmem.P(e.p, e.x, 1, 1) }, func(e *pair) { _, _ = e.w.Put(mpi.Val(e.local), 1, 0), e.w.Flush(1) }},
		{"G", func(e *pair) { _, _ = shmem.G(e.p, e.x, 1) }, func(e *pair) { _, _ = e.w.Get(mpi.Val(e.local), 1, 0), e.w.Flush(1) }},
		{"PutQuiet", func(e *pair) { _, _ = shmem.PutNBI(e.p, e.sym, e.buffer, 1), e.p.Quiet() }, func(e *pair) { _, _ = e.w.Put(mpi.Buf(e.buffer), 1, 0), e.w.Flush(1) }},
		{"Get", func(e *pair) { _ = shmem.Get(e.p, e.buffer, e.sym, 1) }, func(e *pair) { _, _ = e.w.Get(mpi.Buf(e.buffer), 1, 0), e.w.Flush(1) }},
		{"FetchAdd", func(e *pair) { _, _ = shmem.AtomicFetchAdd(e.p, e.x, 1, 1) }, func(e *pair) { _, _ = win.FetchOp(e.w, int64(1), 1, 0, mpi.Sum) }},
		{"Add", func(e *pair) { _ = shmem.AtomicAdd(e.p, e.x, 1, 1) }, func(e *pair) { _, _ = win.FetchOp(e.w, int64(1), 1, 0, mpi.Sum) }},
		{"CompareSwap", func(e *pair) { _, _ = shmem.AtomicCompareSwap(e.p, e.x, 0, 0, 1) }, func(e *pair) { _, _ = win.CompareSwap[int64](e.w, 0, 0, 1, 0) }},
	} {
		for _, objects := range []int{1, 10_000} {
			b.Run(fmt.Sprintf("%s/objects=%d", c.name, objects), func(b *testing.B) {
				onTwoPEs(b, objects, func(e pair) {
					if e.p.MyPE() != 0 {
						return
					}
					b.ReportAllocs()
					bridge, window := math.Inf(1), math.Inf(1)
					for b.Loop() {
						bridge, window = min(bridge, nanoseconds(c.bridge, &e)), min(window, nanoseconds(c.window, &e))
					}
					b.ReportMetric(bridge, "ns/op")
					b.ReportMetric(window, "window-ns/op")
					b.ReportMetric(bridge/window, "ratio")
				})
			})
		}
	}
}

func nanoseconds(call func(*pair), e *pair) float64 {
	const calls = 10_000
	start := time.Now()
	for range calls {
		call(e)
	}
	return float64(time.Since(start)) / calls
}

func BenchmarkBarrierAll(b *testing.B) {
	onTwoPEs(b, 1, func(e pair) {
		for range b.N {
			_ = e.p.BarrierAll()
		}
	})
}

func BenchmarkPingPong(b *testing.B) {
	onTwoPEs(b, 1, func(e pair) {
		me := e.p.MyPE()
		for round := range int64(b.N) {
			if me == 0 {
				_ = shmem.P(e.p, e.x, round+1, 1)
			}
			_ = shmem.WaitUntil(e.p, e.x, shmem.CmpEQ, round+1)
			if me == 1 {
				_ = shmem.P(e.p, e.x, round+1, 0)
			}
		}
	})
}
