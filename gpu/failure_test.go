package gpu_test

import (
	"errors"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/gpu"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
	"github.com/oriel-rma/oriel/win"
)

func automatic(m ranktest.Mode) bool { return m.Engine == backend.Auto && m.Hosts == 1 }

// Where there is a GPU, the variable hides it.
func TestWithoutAGPU(t *testing.T) {
	ranktest.Run(t, 2, func(t *ranktest.T, world *mpi.Comm) {
		_, err := gpu.Open(world)
		assert.ErrorIs(t, err, mpi.ErrUnsupported)
		assert.ErrorIs(t, gpu.Available(), mpi.ErrUnsupported)
		assert.Regexp(t, `^gpu.Open: rank \d: the CUDA driver (can't be loaded .*install NVIDIA's driver|has no GPU to offer.*nvidia-smi)`, err)
		assert.NoError(t, world.Barrier())
	}, ranktest.Only(ranktest.Processes), ranktest.Only(automatic), ranktest.Env("CUDA_VISIBLE_DEVICES="))
}

func TestOneRankWithoutAGPUFailsAll(t *testing.T) {
	ranktest.Run(t, 3, func(t *ranktest.T, world *mpi.Comm) {
		open := gpu.OpenSimulated
		if world.Rank() == 1 {
			open = gpu.OpenWithout
		}
		_, err := open(world)
		assert.ErrorIs(t, err, mpi.ErrUnsupported)
		assert.ErrorContains(t, err, "has no GPU")
	})
}

func TestDeviceMemoryRunsOut(t *testing.T) {
	onBothDevices(t, func(t *testing.T, simulated bool) {
		ranktest.Run(t, 2, inTurn(simulated, fillTheDevice), ranktest.Only(automatic))
	})
}

func fillTheDevice(r *rank) {
	step := 3 << 30
	if r.simulated {
		step = gpu.SimulatedBytes / 8
	}
	kept := holding[int32](r, 1, 2, 3)
	fill := func() int {
		var objects []gpu.Slice[byte]
		s, err := gpu.Malloc[byte](r.p, step)
		for ; err == nil; s, err = gpu.Malloc[byte](r.p, step) {
			objects = append(objects, s)
		}
		r.refused(err, mpi.ErrNoMem, "gpu.Malloc", "no room for")
		require.NotEmpty(r, objects)
		last := objects[len(objects)-1].At(step - 1)
		r.ok(gpu.Put(r.p, last, []byte{7}, r.next()), r.p.BarrierAll())
		holds(r, last, 7)
		for _, s := range objects {
			r.ok(gpu.Free(r.p, s))
		}
		r.barrier()
		return len(objects)
	}
	assert.Equal(r, fill(), fill(), "all is given back")
	holds(r, kept, 1, 2, 3)
}

var errDeliberate = errors.New("a deliberate failure")

// failedBy checks that a job has ended with the error of rank 1.
func failedBy(t *testing.T, mode ranktest.Mode, result ranktest.Result) {
	if mode.Processes {
		assert.Equal(t, 1, result.Status)
		assert.Contains(t, result.Output, "rank 1 failed: "+errDeliberate.Error())
	} else {
		assert.ErrorIs(t, result.Err, errDeliberate)
	}
}

// Rank 0 waits for a signal, and rank 2 polls rank 1, which fails.
func TestFailureEndsWaitsAndPolls(t *testing.T) {
	onBothDevices(t, func(t *testing.T, simulated bool) {
		ranktest.Each(t, 3, func(t *testing.T, mode ranktest.Mode) {
			failedBy(t, mode, ranktest.Job(t, mode, 3, func(world *mpi.Comm) (err error) {
				p := mpi.Must(opener(simulated)(world))
				word := mpi.Must(gpu.Malloc[int64](p, 1))
				switch world.Rank() {
				case 0:
					_, err = gpu.WaitUntil(p, word, shmem.CmpLT, 0)
				case 1:
					mpi.Must(gpu.WaitUntil(p, word, shmem.CmpGT, 3))
					return errDeliberate
				default:
					for err == nil {
						_, err = gpu.AtomicFetchAdd(p, word, 1, 1)
					}
				}
				assert.ErrorIs(t, err, mpi.ErrProcFailed)
				return err
			}))
			assert.Zero(t, gpu.SimulatedAllocations())
		})
	})
}

// The target goes straight to Finalize, and frees nothing.
func TestTargetInFinalizeStillServes(t *testing.T) {
	onBothDevices(t, func(t *testing.T, simulated bool) {
		ranktest.Run(t, 2, func(t *ranktest.T, world *mpi.Comm) {
			s := mpi.Must(gpu.Malloc[int32](mpi.Must(opener(simulated)(world)), 1<<18))
			w := mpi.Must(win.Create(s.Buf(), 4, nil, world))
			if world.Rank() == 0 {
				_, err := world.Recv(mpi.Buffer{}, 1, 0)
				assert.ErrorIs(t, err, mpi.ErrProcFailed, "that shows that rank 1 is in Finalize")
				got := make([]int32, s.Len())
				require.NoError(t, errors.Join(w.Lock(1, epoch.Shared), w.Put(mpi.Buf(pattern(5, s.Len())), 1, 0), w.Flush(1),
					w.Get(mpi.Buf(got), 1, 0), w.Unlock(1)))
				assert.Equal(t, pattern(5, s.Len()), got)
			}
		})
		assert.Zero(t, gpu.SimulatedAllocations())
	})
}

// A program that does not import gpu must stay a static binary that loads nothing.
func TestOtherPackagesDoNotDependOnIt(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("this needs the go command")
	}
	const module = "github.com/oriel-rma/oriel/"
	dependencies, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+"win", module+"shmembridge", module+"cmd/oriel").Output()
	require.NoError(t, err)
	assert.Contains(t, string(dependencies), module+"backend")
	assert.NotRegexp(t, "purego|"+module+"gpu", string(dependencies))
}
