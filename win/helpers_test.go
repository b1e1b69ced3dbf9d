package win_test

import (
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

// memoryKind is what a case's windows are made of.
type memoryKind string

const (
	allocated        memoryKind = "allocated"
	ordinary         memoryKind = "ordinary"
	shared           memoryKind = "shared"
	dynamicAllocated memoryKind = "dynamic, allocated"
	dynamicOrdinary  memoryKind = "dynamic, ordinary"
)

var everyMemory = []memoryKind{allocated, ordinary, shared, dynamicAllocated, dynamicOrdinary}

func (k memoryKind) dynamic() bool { return k == dynamicAllocated || k == dynamicOrdinary }

// onMemory runs the cases for each kind that the mode has.
func onMemory(kinds []memoryKind, cases ...func(*rank)) ranktest.Body {
	return ranktest.Cases(func(t *ranktest.T, world *mpi.Comm, run func(*rank)) {
		for _, kind := range kinds {
			if kind != shared || t.Hosts == 1 {
				t.In(string(kind)+" memory", func() {
					run(&rank{TestingT: t, Mode: t.Mode, world: world, me: world.Rank(), size: world.Size(), kind: kind})
				})
			}
		}
	}, cases...)
}

func onEveryMemory(cases ...func(*rank)) ranktest.Body { return onMemory(everyMemory, cases...) }

// onBothMemories is for cases that are costly, or mean nothing for a dynamic window.
func onBothMemories(cases ...func(*rank)) ranktest.Body {
	return onMemory([]memoryKind{allocated, ordinary}, cases...)
}

// once is for cases that choose their own memory.
func once(cases ...func(*rank)) ranktest.Body { return onMemory([]memoryKind{allocated}, cases...) }

// rank is one rank's view of a case. Testify takes it for a testing.T.
type rank struct {
	require.TestingT
	ranktest.Mode
	world    *mpi.Comm
	me, size int
	kind     memoryKind
}

func (r *rank) next() int     { return (r.me + 1) % r.size }
func (r *rank) previous() int { return (r.me + r.size - 1) % r.size }
func (r *rank) barrier()      { r.ok(r.world.Barrier()) }

func (r *rank) group(ranks ...int) mpi.Group { return mpi.Must(r.world.Group().Incl(ranks...)) }

// over is the same case on another communicator.
func (r *rank) over(c *mpi.Comm) *rank {
	return &rank{TestingT: r.TestingT, Mode: r.Mode, world: c, me: c.Rank(), size: c.Size(), kind: r.kind}
}

func (r *rank) ok(errs ...error) { ranktest.OK(r, errs...) }

func (r *rank) refused(err error, class mpi.Class, words ...string) {
	ranktest.Refused(r, err, class, words...)
}

// window is a Win of the case's kind of memory, with this rank's part as elements.
type window[T any] struct {
	*win.Win
	r     *rank
	mem   []T
	bases []int // of a dynamic window's attachments, by rank
	step  int   // from one element's displacement to the next's
}

// openWindow is collective. Each rank has n zeroed elements.
func openWindow[T any](r *rank, n int) *window[T] { return openWithInfo[T](r, n, nil) }

// openHolding is openWindow with this rank's first contents, which all can see on return.
func openHolding[T any](r *rank, values ...T) *window[T] {
	w := openWindow[T](r, len(values))
	copy(w.mem, values)
	w.settle()
	return w
}

func openWithInfo[T any](r *rank, n int, info mpi.Info) *window[T] {
	w := &window[T]{r: r, bases: make([]int, r.size), step: 1}
	_, size := mpi.Must(mpi.TypeOf[T]()).Extent()
	var err error
	switch r.kind {
	case allocated:
		w.Win, w.mem, err = win.AllocateOf[T](n, info, r.world)
	case shared:
		w.Win, w.mem, err = win.AllocateSharedOf[T](n, info, r.world)
	case ordinary:
		w.mem = make([]T, n)
		w.Win, err = win.Create(mpi.Buf(w.mem), size, info, r.world)
	default:
		w.Win, err = win.CreateDynamic(info, r.world)
		w.mem, w.step = localMemory[T](r, n), size
		r.ok(err, w.Attach(mpi.Buf(w.mem)))
		w.bases = mpi.Must(mpi.AllgatherValue(r.world, mpi.Address(mpi.Buf(w.mem))))
	}
	r.ok(err)
	return w
}

// localMemory is memory to attach.
func localMemory[T any](r *rank, n int) []T {
	if r.kind == dynamicAllocated {
		return mpi.Must(mpi.AllocMem[T](r.world, n))
	}
	return make([]T, n)
}

// at is the displacement of a rank's element i.
func (w *window[T]) at(rank, i int) int { return w.bases[rank] + i*w.step }

// settle is collective. It orders all loads, stores and completed operations before all later ones.
func (w *window[T]) settle() { w.r.ok(w.Sync(), w.r.world.Barrier(), w.Sync()) }

// holds settles, and checks the owner's part.
func (w *window[T]) holds(owner int, want ...T) {
	w.settle()
	if w.r.me == owner {
		assertSame(w.r, want, w.mem)
	}
	w.settle()
}

// load and store are atomic, on a rank's element i.
func (w *window[T]) load(rank, i int) T { return mpi.Must(win.Load[T](w.Win, rank, w.at(rank, i))) }
func (w *window[T]) store(value T, rank, i int) {
	w.r.ok(win.Store(w.Win, value, rank, w.at(rank, i)))
}

func (w *window[T]) free() {
	w.r.ok(w.Free())
	if w.r.kind == dynamicAllocated {
		w.r.ok(mpi.FreeMem(w.r.world, w.mem))
	}
}

// synchronisation is a collective way to open an epoch in which each rank reaches the next, and to close it.
type synchronisation func(r *rank, w *win.Win, operations func())

var everySynchronisation = []synchronisation{byFence, byPostAndStart, byLock, byLockAll}

func byFence(r *rank, w *win.Win, operations func()) {
	r.ok(w.Fence())
	operations()
	r.ok(w.Fence(epoch.NoSucceed))
}

func byPostAndStart(r *rank, w *win.Win, operations func()) {
	r.ok(w.Post(r.group(r.previous())), w.Start(r.group(r.next())))
	operations()
	r.ok(w.Complete(), w.Wait())
}

func byLock(r *rank, w *win.Win, operations func()) {
	r.ok(w.Sync(), r.world.Barrier(), w.Lock(r.next(), epoch.Exclusive))
	operations()
	r.ok(w.Unlock(r.next()), r.world.Barrier(), w.Sync())
}

func byLockAll(r *rank, w *win.Win, operations func()) {
	r.ok(w.Sync(), r.world.Barrier(), w.LockAll())
	operations()
	r.ok(w.UnlockAll(), r.world.Barrier(), w.Sync())
}

// passesRound checks that a window works: each rank puts to the next.
func passesRound(w *window[int64]) {
	r := w.r
	byFence(r, w.Win, func() { r.ok(w.Put(scalar(int64(700+r.me)), r.next(), w.at(r.next(), 0))) })
	assert.EqualValues(r, 700+r.previous(), w.mem[0])
}

func scalar[T any](value T) mpi.Buffer { return mpi.Val(&value) }

func tabulate[T any](n int, f func(i int) T) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = f(i)
	}
	return values
}

// counting is first, first+1, ...
func counting[T int32 | int64 | float64](first, n int) []T {
	return tabulate(n, func(i int) T { return T(first + i) })
}

// assertSame names the first difference, and is quick on slices of millions.
func assertSame[T any](r *rank, want, got []T) {
	if !assert.Equal(r, len(want), len(got), "lengths") {
		return
	}
	if len(want) <= 256 {
		assert.Equal(r, want, got)
		return
	}
	for i := range want {
		if any(want[i]) != any(got[i]) {
			assert.Equal(r, want[i], got[i], "element %d of %d", i, len(want))
			return
		}
	}
}

// scaled is n, or less under the race detector, which is slow.
func scaled(n int) int {
	if race.Enabled {
		return n / 8
	}
	return n
}

// skipIfChecking is for a test that by design can't hold under ORIEL_CHECK.
func skipIfChecking(t *testing.T, reason string) {
	t.Helper()
	if on, _ := strconv.ParseBool(os.Getenv("ORIEL_CHECK")); on {
		t.Skip("ORIEL_CHECK " + reason)
	}
}

// until spins. It neither yields nor sleeps, so any progress is the library's doing.
func until(done func() bool) {
	for over := false; !over; {
		over = done()
	}
}
