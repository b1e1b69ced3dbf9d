package gpu_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/gpu"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
)

// onTwoPEs runs under mpi.Run, where the PEs' kernels run at once.
func onTwoPEs(b *testing.B, engine backend.Engine, body func(r *rank)) {
	needGPU(b)
	require.NoError(b, mpi.Run(2, func(world *mpi.Comm) error {
		world.SetErrhandler(mpi.ErrorsAreFatal)
		r := &rank{T: &ranktest.T{}, world: world, p: mpi.Must(gpu.Open(world)), me: world.Rank(), size: 2}
		body(r)
		return r.p.Close()
	}, mpi.Engine(engine)))
}

func timed(f func() error) time.Duration {
	start := time.Now()
	_ = f() // errors are fatal
	return time.Since(start)
}

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds()
}

// BenchmarkPutFromKernel times a kernel's put to the other PE and the driver's copy in turns. Both
// times are the host's, from the call until it knows that the data has arrived.
func BenchmarkPutFromKernel(b *testing.B) {
	const size = 256 << 20
	onTwoPEs(b, backend.Auto, func(r *rank) {
		data := pattern(0, size/4)
		source, dest, k := holding(r, data...), malloc[int32](r, size/4), r.compile("big_put")
		if r.me == 0 {
			var puts, copies []time.Duration
			for b.Loop() {
				puts = append(puts, timed(func() error { return k.Launch(gpu.Grid{Blocks: r.p.MaxBlocks(), Threads: 1024}, dest, source, size, 1) }))
				copies = append(copies, timed(func() error { return gpu.DriverCopy(r.p, dest, source) }))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(size/median(puts)/1e9, "put-GB/s")
			b.ReportMetric(size/median(copies)/1e9, "copy-GB/s")
			b.ReportMetric(median(copies)/median(puts), "put/copy")
		}
		if r.barrier(); !slices.Equal(data, contents(r, dest)) {
			b.Error("the data did not arrive")
		}
	})
}

// BenchmarkSignalRoundTrip times b.N round trips in one launch on each PE.
func BenchmarkSignalRoundTrip(b *testing.B) {
	for _, engine := range []backend.Engine{backend.Direct, backend.TCP} {
		b.Run(engine.String(), func(b *testing.B) {
			onTwoPEs(b, engine, func(r *rank) {
				signal, k := malloc[uint64](r, 1), r.compile("ping_pong")
				r.ok(k.Launch(oneThread, signal, 1, 10), r.p.BarrierAll())
				if elapsed := timed(func() error { return k.Launch(oneThread, signal, 11, 10+b.N) }); r.me == 0 {
					b.ReportMetric(float64(elapsed.Nanoseconds())/float64(b.N), "ns/op")
				}
			})
		})
	}
}

// BenchmarkHostCalls times the host's calls on the other PE, each of which is complete on return.
func BenchmarkHostCalls(b *testing.B) {
	for _, engine := range []backend.Engine{backend.Direct, backend.TCP} {
		onTwoPEs(b, engine, func(r *rank) {
			s, host := malloc[int64](r, 2<<20), make([]int64, 2<<20)
			for _, c := range []struct {
				name string
				call func()
			}{
				{"put8", func() { _ = gpu.Put(r.p, s, host[:1], 1) }},
				{"fetch-add", func() { _, _ = gpu.AtomicFetchAdd(r.p, s.At(0), 1, 1) }},
				{"put16M", func() { _ = gpu.Put(r.p, s, host, 1) }},
			} {
				if r.me == 0 {
					b.Run(fmt.Sprint(engine, "/", c.name), func(b *testing.B) {
						for b.ReportAllocs(); b.Loop(); {
							c.call()
						}
					})
				}
			}
		})
	}
}
