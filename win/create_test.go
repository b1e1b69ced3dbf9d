package win_test

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/shmembridge"
	"github.com/oriel-rma/oriel/win"
)

func TestWindows(t *testing.T) {
	ranktest.Run(t, 3, ranktest.InTurn(
		onMemory([]memoryKind{allocated, ordinary, shared}, sizesAndUnitsDiffer, allPartsMayBeEmpty),
		onEveryMemory(describesItself, namesItsEngines, anyCommunicatorServes, windowsMayOverlap,
			freeWaitsForEveryRank, sliceOutlivesFree),
		once(createUsesHeapMemoryInPlace, createTakesAnyPointerFreeType, allocatedMemoryIsZeroedAgain, basesAreAligned),
		finalizeTakesWhatIsLeft,
	))
}

func TestOneRank(t *testing.T) {
	ranktest.Run(t, 1, ranktest.InTurn(onEveryMemory(operationsReachSelf), once(basesAreAligned)))
}

func TestOneRankWithNoLauncher(t *testing.T) {
	world, err := mpi.Init()
	require.NoError(t, err)
	require.Equal(t, 1, world.Size())
	for _, kind := range everyMemory {
		operationsReachSelf(&rank{TestingT: t, world: world, size: 1, kind: kind})
	}
	require.NoError(t, mpi.Finalize(world))
}

func TestAlignment(t *testing.T) {
	for _, n := range []int{2, 5} {
		t.Run(fmt.Sprint(n), func(t *testing.T) { ranktest.Run(t, n, once(basesAreAligned)) })
	}
}

// openBytes makes a window that is not dynamic, with any size and unit.
func openBytes(r *rank, size, unit int, info mpi.Info) (*win.Win, error) {
	switch r.kind {
	case allocated:
		return win.Allocate(size, unit, info, r.world)
	case shared:
		return win.AllocateShared(size, unit, info, r.world)
	}
	return win.Create(mpi.Buf(make([]byte, size)), unit, info, r.world)
}

func sizesAndUnitsDiffer(r *rank) {
	sizes, units := []int{0, 16, 40}, []int{1, 3, 8}
	w := mpi.Must(openBytes(r, sizes[r.me], units[r.me], nil))
	assert.Equal(r, units[r.me], w.DispUnit())
	assert.Equal(r, sizes, tabulate(r.size, w.Size))
	byFence(r, w, func() {
		for target := 1; target < r.size; target++ {
			r.ok(w.Put(scalar(byte(10+r.me)), target, 2+r.me))
		}
		r.refused(w.Put(scalar[byte](1), 0, 0), mpi.ErrRMARange, "rank 0's window of 0 bytes")
	})
	want := make([]byte, sizes[r.me])
	for origin := 0; r.me > 0 && origin < r.size; origin++ {
		want[(2+origin)*units[r.me]] = byte(10 + origin)
	}
	assert.True(r, slices.Equal(want, w.Memory()), "want %v, got %v", want, w.Memory())
	r.ok(w.Free())
}

func allPartsMayBeEmpty(r *rank) {
	w := openWindow[int64](r, 0)
	assert.Empty(r, w.Memory())
	for _, during := range everySynchronisation {
		during(r, w.Win, func() { r.ok(w.Put(mpi.Buffer{}, r.next(), 0)) })
	}
	w.free()
}

func describesItself(r *rank) {
	w := openWindow[int32](r, 5)
	flavor := map[memoryKind]win.Flavor{allocated: win.FlavorAllocate, ordinary: win.FlavorCreate, shared: win.FlavorShared}[r.kind]
	size, unit := 20, 4
	if r.kind.dynamic() {
		flavor, size, unit = win.FlavorDynamic, 0, 1
	} else {
		assert.Same(r, &w.mem[0], &mpi.View[int32](w.Memory())[0])
	}
	assert.Equal(r, flavor, w.Flavor())
	assert.Equal(r, win.Unified, w.Model())
	assert.Equal(r, unit, w.DispUnit())
	assert.Len(r, w.Memory(), size)
	assert.Equal(r, []int{size, 0, 0}, []int{w.Size(r.next()), w.Size(r.size), w.Size(mpi.ProcNull)})
	assert.Equal(r, []int{r.me, r.size}, []int{w.Group().Rank(), w.Group().Size()})
	assert.Empty(r, w.Name())
	w.SetName("halo")
	assert.Equal(r, "halo", w.Name())
	w.free()
}

// engineTo is how the mode reaches the case's memory on a peer.
func engineTo(r *rank, peer int) backend.Engine {
	lowerHalf := func(rank int) bool { return rank < (r.size+1)/2 }
	switch {
	case peer == r.me:
		return backend.Direct
	case r.Engine != backend.Auto:
		return r.Engine
	case r.Hosts > 1 && lowerHalf(peer) != lowerHalf(r.me) && ranktest.Rig() != "":
		return backend.Fabric
	case r.Hosts > 1 && lowerHalf(peer) != lowerHalf(r.me):
		return backend.TCP
	case r.Processes && (r.kind == ordinary || r.kind == dynamicOrdinary):
		return backend.Copy
	}
	return backend.Direct
}

func namesItsEngines(r *rank) {
	w := openWindow[int64](r, 1)
	for peer := range r.size {
		assert.Equal(r, engineTo(r, peer).String(), w.Engine(peer).String(), "to rank %d", peer)
	}
	assert.Equal(r, backend.Auto, w.Engine(r.size))
	w.free()
	assert.Equal(r, backend.Auto, w.Engine(0))
}

func anyCommunicatorServes(r *rank) {
	self := openWindow[int64](r.over(r.world.Self()), 1)
	passesRound(self)
	self.free()

	color := []int{0, mpi.Undefined, 0}[r.me]
	for _, c := range []*mpi.Comm{mpi.Must(r.world.Split(0, -r.me)), mpi.Must(r.world.Split(color, r.me))} {
		if c == nil {
			continue
		}
		sub := r.over(c)
		w := openWindow[int64](sub, 1)
		next, previous := sub.group(sub.next()), sub.group(sub.previous())
		assert.Equal(r, sub.me, w.Group().Rank())
		r.ok(c.Free())

		passesRound(w)
		r.ok(w.Post(previous), w.Start(next))
		r.ok(w.Accumulate(scalar[int64](50), sub.next(), w.at(sub.next(), 0), mpi.Sum))
		r.ok(w.Complete(), w.Wait())
		assert.EqualValues(r, 750+sub.previous(), w.mem[0])
		w.r = r
		w.free()
	}
}

func windowsMayOverlap(r *rank) {
	whole := openWindow[int64](r, 4)
	tail := mpi.Must(win.Create(mpi.Buf(whole.mem[2:]), 8, nil, r.world))
	byFence(r, tail, func() { r.ok(tail.Put(mpi.Buf([]int64{5, 6}), r.next(), 0)) })
	got := make([]int64, 4)
	byFence(r, whole.Win, func() { r.ok(whole.Get(mpi.Buf(got), r.next(), whole.at(r.next(), 0))) })
	assert.Equal(r, []int64{0, 0, 5, 6}, got)
	r.ok(tail.Free())
	whole.holds(r.me, 0, 0, 5, 6)
	whole.free()
}

func freeWaitsForEveryRank(r *rank) {
	w, entered := openHolding[int64](r, 42), openWindow[int64](r, 1)
	r.ok(entered.LockAll())
	if r.me == 0 {
		time.Sleep(time.Millisecond) // time enough for a Free that does not wait to show it
		r.ok(w.Lock(1, epoch.Shared))
		assert.EqualValues(r, 42, w.load(1, 0))
		r.ok(w.Unlock(1))
		entered.store(1, 0, 0)
	}
	w.free()
	assert.EqualValues(r, 1, entered.load(0, 0))
	r.ok(entered.UnlockAll())
	entered.free()
}

func sliceOutlivesFree(r *rank) {
	w := openWindow[int64](r, 16<<10)
	w.free()
	r.barrier()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	assert.NotPanics(r, func() { runtime.KeepAlive(slices.Max(w.mem)) })
	r.barrier()
}

func createUsesHeapMemoryInPlace(r *rank) {
	pe := mpi.Must(shmembridge.Open(r.world))
	local, symmetric := mpi.Must(mpi.AllocMem[int64](r.world, 4)), mpi.Must(shmembridge.Malloc[int64](pe, 4))
	for _, mem := range [][]int64{local, symmetric} {
		w := mpi.Must(win.Create(mpi.Buf(mem[1:3]), 8, nil, r.world))
		assert.Equal(r, engineTo(r, r.next()), w.Engine(r.next()), "as for an allocated window")
		byFence(r, w, func() { r.ok(w.Put(mpi.Buf([]int64{5, 6}), r.next(), 0)) })
		assert.Equal(r, []int64{0, 5, 6, 0}, mem)
		r.ok(w.Free())
	}
	r.ok(mpi.FreeMem(r.world, local), shmembridge.Free(pe, symmetric), pe.Close())
}

func createTakesAnyPointerFreeType(r *rank) {
	type metres float32
	type particle struct {
		Alive    bool
		Position [3]metres
		ID       int64
	}
	owner := &struct { // the pointers beside the window are no obstacle
		name      *string
		particles []particle
		single    particle
	}{name: new("cell"), particles: make([]particle, 2)}
	sent := particle{true, [3]metres{1, 2, 3}, 4}
	for _, mem := range []mpi.Buffer{mpi.Buf(owner.particles[1:]), mpi.Val(&owner.single)} {
		w := mpi.Must(win.Create(mem, 1, nil, r.world))
		var got particle
		byFence(r, w, func() { r.ok(w.Put(mpi.Val(&sent), r.next(), 0)) })
		byFence(r, w, func() { r.ok(w.Get(mpi.Val(&got), r.next(), 0)) })
		assert.Equal(r, sent, got)
		r.ok(w.Free())
	}
	assert.Equal(r, []particle{{}, sent}, owner.particles)
	assert.Equal(r, sent, owner.single)
	assert.Equal(r, "cell", *owner.name)
}

func allocatedMemoryIsZeroedAgain(r *rank) {
	for _, size := range []int{100, 100, 70_000, 70_000, 5000} {
		w := openWindow[byte](r, size)
		assert.Zero(r, slices.Max(w.mem), "of %d bytes", size)
		copy(w.mem, slices.Repeat([]byte{0xff}, size))
		w.free()
	}
}

func basesAreAligned(r *rank) {
	apart := mpi.Info{"alloc_shared_noncontig": "true"}
	for _, size := range []int{1, 24, 4104} {
		windows := []*win.Win{mpi.Must(win.Allocate(size, 1, nil, r.world))}
		if r.Hosts == 1 {
			windows = append(windows, mpi.Must(win.AllocateShared(size, 1, apart, r.world)))
		}
		for _, w := range windows {
			assert.Zero(r, mpi.Address(mpi.Buf(w.Memory()))%64, "of %d bytes", size)
			if size >= 16 {
				byFence(r, w, func() { r.ok(w.Accumulate(scalar(1+2i), 0, 0, mpi.Sum)) })
				if r.me == 0 {
					assert.Equal(r, complex(float64(r.size), 0)*(1+2i), mpi.View[complex128](w.Memory())[0])
				}
			}
			r.ok(w.Free())
		}
	}
}

func finalizeTakesWhatIsLeft(t *ranktest.T, world *mpi.Comm) {
	var left []*window[int64]
	onEveryMemory(func(r *rank) {
		w := openWindow[int64](r, 1000)
		r.ok(w.Lock(r.next(), epoch.Exclusive), w.Put(scalar[int64](1), r.next(), w.at(r.next(), 0)))
		left = append(left, w)
	})(t, world)
	assert.NoError(t, mpi.Finalize(world))
	for _, w := range left {
		w.r.refused(w.Fence(), mpi.ErrWin, "Finalize")
		w.mem[999] = 7 // a fault would end the job
		assert.EqualValues(t, 7, w.mem[999])
	}
}

func operationsReachSelf(r *rank) {
	for _, during := range everySynchronisation {
		w := openWindow[int64](r, 1)
		var got, fetched int64
		during(r, w.Win, func() { r.ok(w.Put(scalar[int64](5), 0, w.at(0, 0))) })
		during(r, w.Win, func() { r.ok(w.FetchAndOp(scalar[int64](2), mpi.Val(&fetched), 0, w.at(0, 0), mpi.Sum)) })
		during(r, w.Win, func() { r.ok(w.Get(mpi.Val(&got), 0, w.at(0, 0))) })
		assert.Equal(r, []int64{5, 7, 7}, []int64{fetched, got, w.mem[0]})
		w.free()
	}
}
