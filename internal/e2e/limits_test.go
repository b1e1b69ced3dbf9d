//go:build linux

package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

const (
	fewFiles    = "-n 1024"
	littleSpace = "-v 3000000" // KiB
)

func eachUlimit(t *testing.T, test func(t *testing.T, ulimit string)) {
	for _, ulimit := range []string{"-c 0", fewFiles, littleSpace} {
		inParallel(t, "ulimit "+ulimit, func(t *testing.T) {
			if ulimit == littleSpace && race.Enabled {
				t.Skip("the race detector needs terabytes of address space")
			}
			test(t, ulimit)
		})
	}
}

func nested(depth int) (t mpi.Datatype, err error) {
	t = mpi.Byte
	for i := 0; i < depth && err == nil; i++ {
		t, err = mpi.Struct([]int{1, 1}, []int{2, 0}, []mpi.Datatype{t, mpi.Byte})
	}
	return t, err
}

// absurd asks for too much in every way, and then shows that the job still works.
func absurd(world *mpi.Comm, args []string) error {
	var wrong []error
	refused := func(err error, classes ...mpi.Class) {
		fmt.Println(err)
		if !slices.ContainsFunc(classes, func(c mpi.Class) bool { return errors.Is(err, c) }) {
			wrong = append(wrong, fmt.Errorf("want %v, got: %w", classes, err))
		}
	}
	sizes := []int{1 << 44, 1 << 50, math.MaxInt}
	if args[0] == littleSpace {
		sizes = append(sizes, 4<<30)
		refused(mpi.Run(4096, (*mpi.Comm).Barrier), mpi.ErrNoMem)
	}
	for _, size := range sizes {
		refused(errorOf(win.Allocate(size*world.Rank(), 1, nil, world)), mpi.ErrNoMem)
		refused(errorOf(win.AllocateShared(size, 1, nil, world)), mpi.ErrNoMem)
		refused(errorOf(mpi.AllocMem[float64](world, size)), mpi.ErrNoMem)
		_, _, err := win.AllocateOf[complex128](size, nil, world)
		refused(err, mpi.ErrNoMem)
	}
	w, word := mpi.Must(win.Allocate(8, 8, nil, world)), mpi.Val(new(0))
	if err := w.Fence(); err != nil {
		return err
	}
	for _, n := range []int{1 << 40, math.MaxInt} {
		refused(w.Put(word, 0, n), mpi.ErrRMARange)
		refused(w.Put(word, n, 0), mpi.ErrRank)
		refused(w.Put(word.As(n, mpi.Int), 0, 0), mpi.ErrBuffer, mpi.ErrCount)
		refused(w.Put(word, 0, 0, win.As(n, mpi.Int)), mpi.ErrRMARange, mpi.ErrCount)
		refused(world.Send(word.As(n, mpi.Int), 0, 0), mpi.ErrBuffer, mpi.ErrCount)
		refused(world.Send(word, 0, n), mpi.ErrTag)
		refused(world.Allreduce(mpi.InPlace(), word.As(n, mpi.Int), mpi.Sum), mpi.ErrBuffer, mpi.ErrCount)
		refused(errorOf(mpi.Int.Vector(n, n, n)), mpi.ErrCount)
		refused(errorOf(mpi.Int.Subarray([]int{n, n}, []int{1, 1}, []int{0, 0}, mpi.OrderC)), mpi.ErrCount)
		refused(mpi.Run(n, func(*mpi.Comm) error { return nil }), mpi.ErrArg)
	}
	refused(errorOf(nested(100*layout.MaxDepth)), mpi.ErrType, mpi.ErrCount)
	if world.Rank() == 0 && !race.Enabled {
		refused(errorOf(mpi.Byte.IndexedBlock(1, make([]int, layout.MaxBlocks+1))), mpi.ErrCount)
	}
	return errors.Join(append(wrong, w.Fence(), w.Free())...)
}

func TestAbsurdRequestsAreRefused(t *testing.T) {
	t.Parallel()
	eachUlimit(t, func(t *testing.T, ulimit string) {
		j := setup{ulimit: ulimit}.start(t, 2, "absurd", ulimit)
		j.succeeds()
		t.Log(j)
	})
}

func TestAbsurdNumbersOfRanksAreRefused(t *testing.T) {
	t.Parallel()
	eachUlimit(t, func(t *testing.T, ulimit string) {
		refused := func(want string, env []string, command ...string) {
			j := newJob(t)
			j.spawn(append(env, programMarker+"=1"), append(underUlimit(ulimit), command...)...)
			assert.NotContains(t, j.wait(), 0)
			assert.Contains(t, j.message(), want)
		}
		refused("1 to 4096", nil, built(t, "oriel"), "run", "-n", "1000000000", self, "hold")
		refused("1 to 4096", []string{"ORIEL_NP=1000000000"}, self, "hold")
		refused("1 to 65536", rendezvous(0, 1e9, freeAddress(t)), self, "hold")
		if ulimit == fewFiles {
			refused("ulimit -n allows 1024", []string{"ORIEL_NP=1000"}, self, "hold")
			refused("ulimit -n allows 1024", rendezvous(0, 2000, freeAddress(t)), self, "hold")
		}
	})
}

// withWindows has n windows at once, half of them on Go memory, and writes to each.
func withWindows(world *mpi.Comm, n int) error {
	windows, next := make([]*win.Win, n), (world.Rank()+1)%world.Size()
	for i := range windows {
		if i%2 == 0 {
			windows[i] = mpi.Must(win.Allocate(8, 8, nil, world))
		} else {
			windows[i] = mpi.Must(win.Create(mpi.Val(new(0)), 8, nil, world))
		}
	}
	for i, w := range windows {
		if err := cmp.Or(w.Fence(), w.Put(mpi.Val(&i), next, 0), w.Fence()); err != nil {
			return err
		}
		if got := mpi.View[int](w.Memory())[0]; got != i {
			return fmt.Errorf("window %d holds %d", i, got)
		}
		if err := w.Free(); err != nil {
			return err
		}
	}
	return nil
}

// withAttachments has n attachments at once on rank 0, and rank 1 writes to each.
func withAttachments(world *mpi.Comm, n int) error {
	world.SetErrhandler(mpi.ErrorsAreFatal)
	w, mem := mpi.Must(win.CreateDynamic(nil, world)), make([]int, 2*n)
	each := func(rank int, do func(place int) error) (err error) {
		for i := 0; i < n && world.Rank() == rank && err == nil; i++ {
			err = do(2 * (i * 7919 % n)) // in no order, and with gaps
		}
		return cmp.Or(err, w.Fence())
	}
	base, one := mpi.Must(mpi.BcastValue(world, mpi.Address(mpi.Buf(mem)), 0)), mpi.Val(new(1))
	return cmp.Or(
		each(0, func(place int) error { return w.Attach(mpi.Val(&mem[place])) }),
		each(1, func(place int) error { return w.Put(one, 0, base+8*place) }),
		each(0, func(place int) error {
			if mem[place] != 1 {
				return fmt.Errorf("the attachment at %d holds %d", place, mem[place])
			}
			return w.Detach(mpi.Val(&mem[place]))
		}),
		w.Free(),
	)
}

// scaled is a tenth of n where the race detector makes everything that much slower.
func scaled(n int) int {
	if race.Enabled {
		return n / 10
	}
	return n
}

func plenty(world *mpi.Comm, _ []string) error {
	return cmp.Or(withWindows(world, scaled(2000)), withAttachments(world, scaled(100_000)))
}

func TestManyWindowsAndAttachmentsNeedFewFiles(t *testing.T) {
	t.Parallel()
	for _, s := range longJobs {
		s.ulimit = fewFiles
		inParallel(t, s.String(), func(t *testing.T) { s.start(t, 2, "plenty").succeeds() })
	}
}

// resident uses a window, and prints the most memory that the rank has had.
func resident(world *mpi.Comm, _ []string) error {
	err := withWindows(world, 2)
	fmt.Println("resident", statusBytes(os.Getpid(), "VmHWM"))
	return err
}

func largestResident(j *job, ranks int) (mebibytes float64) {
	j.succeeds()
	lines := j.lines(`resident (\d+)`)
	require.Len(j.t, lines, ranks)
	for _, line := range lines {
		mebibytes = max(mebibytes, float64(number(line[1]))/(1<<20))
	}
	return mebibytes
}

// It is not parallel, for it would take both cores from tests that watch the clock.
func TestManyRanks(t *testing.T) {
	ranks := scaled(256)
	largest := largestResident(setup{ulimit: fewFiles, env: []string{neverSpin}}.start(t, ranks, "resident"), ranks)
	t.Logf("the largest of %d ranks has %.1f MiB resident", ranks, largest)
	if !race.Enabled {
		assert.LessOrEqual(t, largest, 15.0)
	}
}
