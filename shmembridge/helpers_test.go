package shmembridge_test

import (
	"os"
	"reflect"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rank is one PE of a test's job.
type rank struct {
	*ranktest.T
	*shmem.PE
	world              *mpi.Comm
	me, n, left, right int
}

// run runs the cases in one job of n ranks in every mode, each with a PE of its own.
func run(t *testing.T, n int, cases []func(*rank), opts ...ranktest.Option) {
	t.Helper()
	ranktest.Run(t, n, ranktest.Cases(func(t *ranktest.T, world *mpi.Comm, run func(*rank)) {
		me := world.Rank()
		r := &rank{T: t, PE: mpi.Must(shmem.Open(world)), world: world, me: me, n: n, left: (me + n - 1) % n, right: (me + 1) % n}
		run(r)
		r.ok(r.Close())
	}, cases...), append(opts, ranktest.Deadline(time.Minute))...)
}

func (r *rank) ok(err error) {
	if err != nil {
		require.NoError(r, err)
	}
}

func (r *rank) barrier() { r.ok(r.BarrierAll()) }

func (r *rank) refused(class mpi.Class, err error) { assert.ErrorIs(r, err, class) }

func errorOf[T any](_ T, err error) error { return err }

func malloc[T any](r *rank, n int) []T { return mpi.Must(shmem.Malloc[T](r.PE, n)) }

func together(goroutines int, body func(g int)) {
	var wg sync.WaitGroup
	for g := range goroutines {
		wg.Go(func() { body(g) })
	}
	wg.Wait()
}

func checking() bool {
	on, _ := strconv.ParseBool(os.Getenv("ORIEL_CHECK"))
	return on
}

// scaled is n, or a tenth of it where every call is slow.
func scaled(n int) int {
	if race.Enabled || checking() {
		return n / 10
	}
	return n
}

func number[T shmem.Number](i int) (value T) {
	switch p := any(&value).(type) {
	case *mpi.Half:
		*p = mpi.HalfFrom(float32(i))
	case *mpi.BFloat:
		*p = mpi.BFloatFrom(float32(i))
	default:
		reflect.ValueOf(p).Elem().Set(reflect.ValueOf(i).Convert(reflect.TypeFor[T]()))
	}
	return value
}

func numbers[T shmem.Number](base int, offsets ...int) []T {
	values := make([]T, len(offsets))
	for i, offset := range offsets {
		values[i] = number[T](base + offset)
	}
	return values
}
