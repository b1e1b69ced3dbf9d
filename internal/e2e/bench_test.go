//go:build linux

package e2e

import (
	"cmp"
	"fmt"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
	"github.com/oriel-rma/oriel/win"
)

// withRequests has n gets outstanding at once.
func withRequests(world *mpi.Comm, n int) error {
	world.SetErrhandler(mpi.ErrorsAreFatal)
	w, got, requests := mpi.Must(win.Allocate(8, 8, nil, world)), make([]int, n), make([]req.Request, n)
	_ = w.LockAll()
	for i := range requests {
		requests[i], _ = w.Rget(mpi.Val(&got[i]), 1-world.Rank(), 0)
	}
	return cmp.Or(req.Waitall(requests), w.UnlockAll(), w.Free())
}

// withBlocks makes a type of n uneven blocks, and puts into it.
func withBlocks(world *mpi.Comm, n int) error {
	lengths, displs := make([]int, n), make([]int, n)
	for i := range n {
		lengths[i], displs[i] = 1+i%2, 4*i+i%3/2
	}
	t := mpi.Must(mpi.Int.Indexed(lengths, displs))
	w := mpi.Must(win.Allocate(32*n, 8, nil, world))
	return cmp.Or(w.Fence(), w.Put(mpi.Buf(make([]int, t.Size()/8)), 1-world.Rank(), 0, win.As(1, t)), w.Fence(), w.Free())
}

// cpuTime is that of this process and its descendants, which other work on the machine changes little.
func cpuTime() (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var used syscall.Rusage
		_ = syscall.Getrusage(who, &used) // it fails only for a bad argument
		total += time.Duration(used.Utime.Nano() + used.Stime.Nano())
	}
	return total
}

// perItem reports the CPU time and the Go memory that work takes for each of its n items.
func perItem(b *testing.B, n int, work func() error) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := cpuTime()
	for b.Loop() {
		require.NoError(b, work())
	}
	runtime.ReadMemStats(&after)
	b.ReportMetric(float64(cpuTime()-start)/float64(b.N*n), "cpu-ns/item")
	b.ReportMetric(float64(after.TotalAlloc-before.TotalAlloc)/float64(b.N*n), "B/item")
}

// BenchmarkGrowth does each kind of work at a usual size and at ten times that.
// Where cost grows as the work does, the figures for an item stay the same.
func BenchmarkGrowth(b *testing.B) {
	b.Setenv("ORIEL_WAIT", "sleep") // spinning is not work
	for _, kind := range []struct {
		name  string
		usual int
		work  func(world *mpi.Comm, n int) error
	}{
		{"windows", 1000, withWindows}, {"attachments", 10_000, withAttachments},
		{"requests", 10_000, withRequests}, {"blocks", 10_000, withBlocks},
	} {
		for _, engine := range []backend.Engine{backend.Auto, backend.TCP} {
			for _, n := range []int{kind.usual, 10 * kind.usual} {
				b.Run(fmt.Sprintf("%s/%v/%d", kind.name, engine, n), func(b *testing.B) {
					perItem(b, n, func() error {
						return mpi.Run(2, func(world *mpi.Comm) error { return kind.work(world, n) }, mpi.Engine(engine))
					})
				})
			}
		}
	}
	for _, n := range []int{25, 250} {
		b.Run(fmt.Sprint("goroutines/", n), func(b *testing.B) {
			perItem(b, n, func() error { return mpi.Run(n, func(world *mpi.Comm) error { return withWindows(world, 2) }) })
		})
		b.Run(fmt.Sprint("processes/", n), func(b *testing.B) {
			built(b, "oriel")
			var largest float64
			perItem(b, n, func() error {
				largest = max(largest, largestResident(setup{}.start(b, n, "resident"), n))
				return nil
			})
			b.ReportMetric(largest, "MiB/rank")
		})
	}
}

// BenchmarkEnding is the longest time from a rank's death to the end of its job.
func BenchmarkEnding(b *testing.B) {
	for _, s := range allSetups() {
		for _, moment := range []string{"transfer", "compute"} {
			b.Run(fmt.Sprintf("%v/%s", s, moment), func(b *testing.B) {
				var longest time.Duration
				for b.Loop() {
					j := s.startFailing(b, "kill", moment, 3)
					j.wait()
					longest = max(longest, j.sinceFailure())
				}
				b.ReportMetric(longest.Seconds()*1000, "ms-to-end")
			})
		}
	}
}
