package gpu_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"

	"github.com/oriel-rma/oriel/gpu"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Starting CUDA costs more than most cases do, so a test is a list of cases that share a job and a PE.

// rank is one rank's view of a case. Testify takes it for a testing.T.
type rank struct {
	*ranktest.T
	world     *mpi.Comm
	p         *gpu.PE
	me, size  int
	simulated bool
}

func needGPU(t testing.TB) {
	t.Helper()
	if err := gpu.Available(); err != nil {
		t.Skip("this needs a GPU: ", err)
	}
}

func opener(simulated bool) func(*mpi.Comm) (*gpu.PE, error) {
	if simulated {
		return gpu.OpenSimulated
	}
	return gpu.Open
}

// onBothDevices runs a test on the simulated GPU and on the real one.
func onBothDevices(t *testing.T, test func(t *testing.T, simulated bool)) {
	t.Run("simulated", func(t *testing.T) { test(t, true) })
	t.Run("gpu", func(t *testing.T) {
		needGPU(t)
		test(t, false)
	})
}

// everywhere runs the cases on both devices, in every mode.
func everywhere(t *testing.T, n int, cases ...func(*rank)) {
	onBothDevices(t, func(t *testing.T, simulated bool) { ranktest.Run(t, n, inTurn(simulated, cases...)) })
}

func inTurn(simulated bool, cases ...func(*rank)) ranktest.Body {
	return func(t *ranktest.T, world *mpi.Comm) {
		r := &rank{T: t, world: world, me: world.Rank(), size: world.Size(), simulated: simulated}
		var err error
		r.p, err = opener(simulated)(world)
		r.ok(err)
		ranktest.Cases(func(_ *ranktest.T, _ *mpi.Comm, run func(*rank)) {
			run(r)
			r.barrier()
		}, cases...)(t, world)
		r.ok(r.p.Close())
	}
}

func (r *rank) next() int     { return (r.me + 1) % r.size }
func (r *rank) previous() int { return (r.me + r.size - 1) % r.size }
func (r *rank) barrier()      { r.ok(r.p.BarrierAll()) }

func (r *rank) ok(errs ...error) { ranktest.OK(r, errs...) }

func (r *rank) refused(err error, class mpi.Class, words ...string) {
	ranktest.Refused(r, err, class, words...)
}

func malloc[T any](r *rank, n int) gpu.Slice[T] { return mpi.Must(gpu.Malloc[T](r.p, n)) }

// holding is collective. It returns an object with this rank's contents, which all can see on return.
func holding[T any](r *rank, values ...T) gpu.Slice[T] {
	s := malloc[T](r, len(values))
	r.ok(s.CopyFrom(values))
	r.barrier()
	return s
}

// contents reads this PE's copy back, by an explicit copy.
func contents[T any](r *rank, s gpu.Slice[T]) []T {
	host := make([]T, s.Len())
	r.ok(s.CopyTo(host))
	return host
}

// same shows the first difference, and is quick on slices of millions.
func same[T comparable](r *rank, want, got []T) {
	first := 0
	for first < min(len(want), len(got)) && want[first] == got[first] {
		first++
	}
	around := func(s []T) []T { return s[first:min(first+8, len(s))] }
	assert.Empty(r, cmp.Diff(around(want), around(got), cmp.Comparer(func(a, b T) bool { return a == b })), "from element %d on", first)
}

func holds[T comparable](r *rank, s gpu.Slice[T], want ...T) { same(r, want, contents(r, s)) }

func tabulate[T any](n int, f func(i int) T) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = f(i)
	}
	return values
}

// pattern differs between ranks, and between elements.
func pattern(rank, n int) []int32 {
	return tabulate(n, func(i int) int32 { return int32(rank<<26 + i + 1) })
}
