package gpu_test

import (
	_ "embed"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/gpu"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
)

//go:embed testdata/kernels.cu
var kernels string

var oneThread = gpu.Grid{Blocks: 1, Threads: 1}

func (r *rank) compile(name string) *gpu.Kernel { return mpi.Must(r.p.Compile(kernels, name+"<>")) }

func TestKernels(t *testing.T) {
	needGPU(t)
	ranktest.Run(t, 3, inTurn(false, queriesAreAnswered, blocksPutAndGet, threadsPutAndGet, signalsCarryDataRoundARing,
		kernelAtomicsAddUp, barriersHoldEveryBlock, hostsReachAFullGPU, deepStacksWaitForNoKernel))
}

func TestKernelsOfOnePE(t *testing.T) {
	needGPU(t)
	ranktest.Run(t, 1, inTurn(false, blocksPutAndGet, barriersHoldEveryBlock, hostsReachAFullGPU), ranktest.Only(automatic))
}

// More ranks than the driver has hardware queues by default.
func TestKernelsOfManyRanksRunAtOnce(t *testing.T) {
	needGPU(t)
	ranktest.Run(t, 16, inTurn(false, signalsCarryDataRoundARing, barriersHoldEveryBlock, hostsReachAFullGPU),
		ranktest.Only(automatic), ranktest.Only(ranktest.Goroutines))
}

func TestKernelMistakes(t *testing.T) {
	needGPU(t)
	ranktest.Run(t, 2, inTurn(false, compilerErrorsReachEveryPE, argumentsAreChecked, gridsThatCannotBeResidentAreRefused,
		aMistakeEndsTheKernel, aBarrierIsGivenUp), ranktest.Only(func(m ranktest.Mode) bool { return automatic(m) || m.Engine == backend.TCP }))
}

func queriesAreAnswered(r *rank) {
	out := malloc[int32](r, 13)
	r.ok(r.compile("queries").Launch(oneThread, out))
	here := []int{0, 1, 2}
	if r.Hosts > 1 {
		here = [][]int{{0, 1}, {0, 1}, {2}}[r.me]
	}
	mapped := 0
	if r.p.Engine(r.next()) == backend.Direct {
		mapped = 1
	}
	want := []int{r.me, 3, 2 - r.me, []int{0, -1, 1}[r.me], 2, 2, slices.Index(here, r.me), len(here), here[len(here)-1], 0, -1, mapped, 1}
	holds(r, out, tabulate(len(want), func(i int) int32 { return int32(want[i]) })...)
}

func blocksPutAndGet(r *rank) {
	const most = 300_007
	bytesOf := func(rank int) []byte { return tabulate(most, func(i int) byte { return byte(i%251 + rank + 1) }) }
	k, source := r.compile("by_block"), holding(r, bytesOf(r.me)...)
	for _, c := range []struct{ n, shift int }{{1, 0}, {17, 16}, {most, 0}, {most, 4}, {70_000, 1}} { // each width of copy
		dest, back := malloc[byte](r, c.shift+c.n+1), malloc[byte](r, c.n+1)
		r.ok(k.Launch(gpu.Grid{Blocks: 3, Threads: 96}, dest.Slice(c.shift, dest.Len()), source, back, c.n), r.p.BarrierAll())
		holds(r, dest, slices.Concat(make([]byte, c.shift), bytesOf(r.previous())[:c.n], []byte{0})...)
		holds(r, back, append(bytesOf(r.me)[:c.n], 0)...)
	}
}

func threadsPutAndGet(r *rank) {
	const blocks, threads, n = 2, 40, 4 * 2 * 40
	malloc[byte](r, 40<<20) // so that the objects lie in different segments
	dest, back := malloc[int32](r, 3<<20).Slice(0, n), malloc[int32](r, n)
	r.ok(r.compile("by_thread").Launch(gpu.Grid{Blocks: blocks, Threads: threads, SharedBytes: 60 << 10}, dest, back), r.p.BarrierAll())
	holds(r, dest, pattern(r.previous(), n)...)
	holds(r, back, pattern(r.me, n)...)
}

func signalsCarryDataRoundARing(r *rank) {
	const blocks, part, laps = 4, 10_000, 5
	inbox, signals := malloc[int32](r, blocks*part), malloc[uint64](r, blocks)
	r.ok(r.compile("ring").Launch(gpu.Grid{Blocks: blocks, Threads: 256}, inbox, signals, part, laps), r.p.BarrierAll())
	if r.me == 0 {
		holds(r, inbox, slices.Repeat([]int32{int32(laps * r.size)}, blocks*part)...)
	}
	holds(r, signals, laps, laps, laps, laps)
}

// The hosts add to the first counter too, while the kernels run.
func kernelAtomicsAddUp(r *rank) {
	const blocks, threads, each, byHost = 2, 16, 2 * 16, 4
	wide, bits, bytes := malloc[int64](r, 5), holding[uint32](r, 0, 1<<20-1, 0), malloc[uint8](r, 12)
	single, twice, halves, brains := malloc[float32](r, 1), malloc[float64](r, 1), malloc[mpi.Half](r, 2), malloc[mpi.BFloat](r, 2)
	drawn, k := malloc[int64](r, each), r.compile("atomics")
	var mine []int64
	var host sync.WaitGroup
	host.Go(func() {
		for range byHost {
			old, err := gpu.AtomicFetchAdd(r.p, wide.At(0), 1, 0)
			assert.NoError(r, err)
			mine = append(mine, old)
		}
	})
	r.ok(k.Launch(gpu.Grid{Blocks: blocks, Threads: threads}, wide, bits, bytes, single, twice, halves, brains, drawn))
	host.Wait()
	all := make([]int64, r.size*(each+byHost))
	r.ok(r.world.Allgather(mpi.Buf(append(mine, contents(r, drawn)...)), mpi.Buf(all)))
	slices.Sort(all)
	same(r, tabulate(len(all), func(i int) int64 { return int64(i) }), all)
	if r.me == 0 {
		const total = 3 * each
		holds(r, wide, int64(len(all)), 5, 1, total-1, 1)
		holds(r, bits, 1<<32-1, 0xe0001, 0)
		holds(r, bytes, total/4, total/4, total/4, total/4, 9, 9, 9, 9, 9, 9, 9, 9)
		holds(r, single, total*0.5)
		holds(r, twice, total*0.25)
		holds(r, halves, mpi.HalfFrom(total/2), mpi.HalfFrom(total/2))
		holds(r, brains, mpi.BFloatFrom(total/2), mpi.BFloatFrom(total/2))
	}
}

// The PEs' grids differ, and PE 0's is the largest allowed.
func barriersHoldEveryBlock(r *rank) {
	const rounds = 10
	k := r.compile("barriers")
	for _, stride := range []int{1, 2, 1} {
		inbox, mistakes := malloc[int32](r, 1), malloc[int32](r, 1)
		if r.me%stride == 0 {
			r.ok(k.Launch(gpu.Grid{Blocks: max(r.p.MaxBlocks()>>r.me, 1), Threads: 33}, inbox, mistakes, rounds, stride))
			holds(r, inbox, rounds)
		}
		holds(r, mistakes, 0)
	}
}

// Every block fills a multiprocessor and waits, and the atomic that ends the wait needs one too.
func hostsReachAFullGPU(r *rank) {
	started, counter, reply := malloc[int32](r, 1), malloc[float32](r, 1), malloc[int32](r, 2)
	k, blocks := r.compile("answer"), r.p.MaxBlocks()
	var kernel sync.WaitGroup
	kernel.Go(func() {
		assert.NoError(r, k.Launch(gpu.Grid{Blocks: blocks, Threads: 1024, SharedBytes: 64 << 10}, started, counter, 2.5, reply))
	})
	mpi.Must(gpu.WaitUntil(r.p, started, shmem.CmpEQ, int32(blocks)))
	r.barrier()
	mpi.Must(gpu.AtomicFetchAdd(r.p, counter, 3, r.next()))
	kernel.Wait()
	holds(r, reply, 1, int32(blocks))
}

func deepStacksWaitForNoKernel(r *rank) {
	out := malloc[int32](r, 1)
	r.ok(r.compile("deep_stack").Launch(gpu.Grid{Blocks: 1, Threads: 1, Timeout: 5 * time.Second}, out, 7))
	holds(r, out, 1)
}

func compilerErrorsReachEveryPE(r *rank) {
	_, err := r.p.Compile([]string{"__global__ void k() {}", "__global__ void k() {\n  nonsense();\n}"}[r.me], "k")
	r.refused(err, mpi.ErrArg, "gpu.Compile", "does not compile", `kernel.cu(2): error: identifier "nonsense" is undefined`)
	r.ok(mpi.Must(r.p.Compile("__global__ void k() { static_assert(N == 3); }", "k", "-DN=3")).Launch(oneThread))
}

func argumentsAreChecked(r *rank) {
	type point struct {
		x float32
		y int32
	}
	out, k := malloc[float64](r, 1), mpi.Must(r.p.Compile(kernels, "arguments<double>"))
	good := []any{out, -1, 1 << 31, int64(1) << 40, 0.5, 2, true, mpi.HalfFrom(0.25), point{0.125, 16}, nil}
	with := func(i int, arg any) error {
		return k.Launch(oneThread, slices.Replace(slices.Clone(good), i, i+1, arg)...)
	}
	r.refused(with(0, []float64{0}), mpi.ErrBuffer, "arguments<double>: argument 1", "host memory")
	r.refused(with(0, malloc[float32](r, 2)), mpi.ErrType, "pointer to float64", "slice of float32")
	r.refused(with(3, out), mpi.ErrBuffer, "argument 4", "not a pointer to device memory")
	r.refused(with(2, -1), mpi.ErrArg, "-1 does not fit", "uint32")
	r.refused(k.Launch(oneThread, out), mpi.ErrArg, "takes 10 arguments")
	holds(r, out, 0)
	r.ok(k.Launch(oneThread, good...))
	holds(r, out, -1+1<<31+1<<40+0.5+2+1+0.25+0.125+16+1)
	r.ok(gpu.Free(r.p, out))
	r.refused(k.Launch(oneThread, good...), mpi.ErrBuffer, "freed")
}

func gridsThatCannotBeResidentAreRefused(r *rank) {
	k := mpi.Must(r.p.Compile("__global__ void __launch_bounds__(64) k() { oriel::barrier_all(); }", "k"))
	r.refused(k.Launch(gpu.Grid{Blocks: r.p.MaxBlocks() + 1, Threads: 1}), mpi.ErrSize, "could not all be resident", "MaxBlocks")
	r.refused(k.Launch(gpu.Grid{Blocks: 1, Threads: 65}), mpi.ErrSize, "allow 64")
	r.refused(k.Launch(gpu.Grid{Blocks: 1, Threads: 1, SharedBytes: 1 << 20}), mpi.ErrSize, "shared memory")
	r.refused(k.Launch(gpu.Grid{Threads: 1}), mpi.ErrArg, "at least one block")
	r.ok(k.Launch(gpu.Grid{Blocks: r.p.MaxBlocks(), Threads: 64}))
}

// But for the last, a mistake must end the other threads' waits, whose timeout is beyond the test's deadline.
func aMistakeEndsTheKernel(r *rank) {
	word, k := malloc[int32](r, 1), r.compile("mistake")
	for which, want := range []struct {
		class mpi.Class
		text  string
	}{
		{mpi.ErrBuffer, "not symmetric"}, {mpi.ErrRMARange, "past the end"}, {mpi.ErrRank, "named PE 2"},
		{mpi.ErrArg, "signal operation 2"}, {mpi.ErrArg, "comparison 6"}, {mpi.ErrOther, "timeout of 50ms"},
	} {
		grid := gpu.Grid{Blocks: 2, Threads: 64, Timeout: time.Hour}
		if want.class == mpi.ErrOther {
			grid.Timeout = 50 * time.Millisecond
		}
		r.refused(k.Launch(grid, word, which), want.class, "thread 2 of block 1 of mistake", want.text)
	}
	r.barrier()
	holds(r, word, 0)
	barriersHoldEveryBlock(r)
}

func aBarrierIsGivenUp(r *rank) {
	inbox, mistakes, k := malloc[int32](r, 1), malloc[int32](r, 1), r.compile("barriers")
	ofPE0 := mpi.Must(r.p.Compile("__global__ void k() { oriel::barrier(oriel::team_split_strided(oriel::team_world(), 0, 1, 1)); }", "k"))
	grid := gpu.Grid{Blocks: 2, Threads: 2, Timeout: 500 * time.Millisecond}
	if r.me == 0 {
		r.refused(k.Launch(grid, inbox, mistakes, 1, 1), mpi.ErrOther, "in a barrier, for PE 1")
		r.refused(k.Launch(grid, inbox, mistakes, 1, 1), mpi.ErrRMASync, "out of step")
	} else {
		r.refused(ofPE0.Launch(grid), mpi.ErrComm, "not in")
	}
}

// Rank 1 fails while the others' kernels wait for it, with a timeout beyond the test's deadline.
func TestFailureEndsKernels(t *testing.T) {
	needGPU(t)
	ranktest.Each(t, 3, func(t *testing.T, mode ranktest.Mode) {
		failedBy(t, mode, ranktest.Job(t, mode, 3, func(world *mpi.Comm) error {
			p := mpi.Must(gpu.Open(world))
			k := mpi.Must(p.Compile(`__global__ void k(int* started) {
				oriel::signal_op(started, 1, oriel::SIGNAL_ADD, 1);
				oriel::barrier_all();
			}`, "k"))
			started := mpi.Must(gpu.Malloc[int32](p, 1))
			if p.MyPE() == 1 {
				mpi.Must(gpu.WaitUntil(p, started, shmem.CmpEQ, 2))
				return errDeliberate
			}
			err := k.Launch(gpu.Grid{Blocks: 1, Threads: 1, Timeout: time.Hour}, started)
			assert.ErrorIs(t, err, mpi.ErrProcFailed)
			return err
		}))
	})
}

// A fault breaks CUDA for its whole process, so only processes may try one.
func TestAFaultIsAnError(t *testing.T) {
	needGPU(t)
	ranktest.Run(t, 2, func(t *ranktest.T, world *mpi.Comm) {
		p := mpi.Must(gpu.Open(world))
		k := mpi.Must(p.Compile("__global__ void k(int* null) { *null = 1; }", "k"))
		mpi.Must(gpu.Malloc[byte](p, 8<<20)) // a second segment
		if p.MyPE() == 1 {
			assert.ErrorContains(t, k.Launch(oneThread, nil), "the kernel k failed: cuStreamSynchronize gave CUDA_ERROR_ILLEGAL_ADDRESS")
		}
		_, err := gpu.Malloc[byte](p, 16<<20)
		assert.ErrorContains(t, err, "CUDA_ERROR_ILLEGAL_ADDRESS", "on every PE")
		assert.ErrorContains(t, p.Close(), "CUDA_ERROR_ILLEGAL_ADDRESS", "on every PE")
		assert.ErrorIs(t, p.BarrierAll(), mpi.ErrComm)
	}, ranktest.Only(automatic), ranktest.Only(ranktest.Processes))
}
