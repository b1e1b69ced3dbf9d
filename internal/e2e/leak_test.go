//go:build linux

package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

// usage is what this process holds.
type usage struct{ goroutines, descriptors, mappings, live, resident int }

func measure() usage {
	runtime.GC() // the second collection, below, takes what cleanups and pools held
	debug.FreeOSMemory()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	pid := os.Getpid()
	return usage{
		runtime.NumGoroutine(), len(descriptors(pid)), strings.Count(procFile(pid, "maps"), "\n"),
		int(stats.HeapAlloc), statusBytes(pid, "VmRSS"),
	}
}

// levelsOff warms up with a quarter of the rounds, and fails if the rest leave more
// behind than Go's own threads and caches explain.
func levelsOff(rounds int, round func(i int) error) error {
	var before usage
	for i := range rounds {
		if i == rounds/4 {
			before = measure()
		}
		if err := round(i); err != nil {
			return err
		}
	}
	after := measure()
	fmt.Printf("from %+v to %+v\n", before, after)
	if after.goroutines > before.goroutines+4 || after.descriptors > before.descriptors || after.mappings > before.mappings+40 ||
		after.live > before.live+256<<10 || after.resident > before.resident+8<<20 && !race.Enabled {
		return errors.New("that is a leak")
	}
	return nil
}

// useWindow makes a window, of each flavor in turn, fills it and frees it.
func useWindow(world *mpi.Comm, i int) error {
	const size = 32 << 10
	comm, mem, disp := mpi.Must(world.Dup()), mpi.Buf(make([]byte, size)), 0
	comm.SetErrhandler(mpi.ErrorsAreFatal)
	next := (comm.Rank() + 1) % comm.Size()
	var w *win.Win
	switch i % 4 {
	case 0:
		w, _ = win.Allocate(size, 1, nil, comm)
	case 1:
		w, _ = win.Create(mem, 1, nil, comm)
	case 2:
		host := mpi.Must(comm.SplitShared(0))
		w, _ = win.AllocateShared(size, 1, nil, host)
		next, _ = (host.Rank()+1)%host.Size(), host.Free()
	case 3:
		w, _ = win.CreateDynamic(nil, comm)
		_ = w.Attach(mem)
		_, _ = comm.Sendrecv(mpi.Val(new(mpi.Address(mem))), next, 0, mpi.Val(&disp), next, 0)
	}
	_ = w.Lock(next, epoch.Exclusive)
	_ = w.Put(mpi.Buf(make([]byte, size)), next, disp)
	return cmp.Or(w.Unlock(next), w.Free(), comm.Free())
}

func churnWindows(world *mpi.Comm, _ []string) error {
	return levelsOff(scaled(2000), func(i int) error { return useWindow(world, i) })
}

// churnJobs runs jobs on each engine in turn. Some fail, and some leave their window unfreed.
func churnJobs([]string) {
	engines := []backend.Engine{backend.Auto, backend.Copy, backend.TCP}
	err := levelsOff(scaled(2000), func(i int) error {
		err := mpi.Run(2, func(world *mpi.Comm) error {
			if i%5 > 1 {
				return useWindow(world, i)
			}
			w, err := win.Allocate(4096, 1, nil, world)
			if err != nil || i%5 == 1 && world.Rank() == 1 {
				return cmp.Or(err, errDisk)
			}
			return w.Fence()
		}, mpi.Engine(engines[i%len(engines)]))
		if errors.Is(err, errDisk) {
			return nil
		}
		return err
	})
	if err := errors.Join(err, goleak.Find()); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func TestWindowsLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	for _, s := range longJobs {
		inParallel(t, s.String(), func(t *testing.T) {
			j := s.start(t, 2, "churn-windows")
			j.succeeds()
			t.Log(j)
		})
	}
}

func TestJobsLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.spawn([]string{programMarker + "=1", neverSpin}, self, "churn-jobs")
	j.succeeds()
	t.Log(j)
}
