package check_test

import (
	"errors"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

// Each wrong window is misused by several calls of one rank, and the first of them by both ranks on Direct.
func TestArithmeticOnTheWrongKindOfNumberGetsOneWarning(t *testing.T) {
	ranktest.Each(t, 2, func(t *testing.T, mode ranktest.Mode) {
		result := ranktest.Job(t, mode, 2, func(world *mpi.Comm) error {
			world.SetErrhandler(mpi.ErrorsAreFatal)
			floats, _, _ := win.AllocateOf[float64](1, nil, world)
			var mine mpi.Buffer
			if world.Rank() == 1 {
				mine = mpi.Buf(make([]int32, 2))
			}
			integers, typed := mpi.Must(win.Create(mine, 4, nil, world)), mpi.Must(win.New[float32](1, nil, world))
			innocent, bytes := mpi.Must(win.New[float64](2, nil, world)), mpi.Must(win.New[byte](8, nil, world))
			windows := []*win.Win{floats, integers, typed.Win, innocent.Win, bytes.Win}
			for _, w := range windows {
				_ = w.LockAll()
			}
			for range 2 {
				if world.Rank() == 0 || floats.Engine(0) == backend.Direct {
					mpi.Must(win.FetchOp(floats, 1, 1, 0, mpi.Sum))
				}
				if world.Rank() == 0 {
					_ = errors.Join(integers.Accumulate(mpi.Buf([]float32{1, 2}), 1, 0, mpi.Max), typed.Win.Accumulate(mpi.Buf([]int32{1}), 1, 0, mpi.Prod))
				}
				mpi.Must(win.FetchOp(innocent.Win, 1, 1, 0, mpi.Bor))
				mpi.Must(win.CompareSwap(innocent.Win, 0, 1, 1, 0))
				mpi.Must(innocent.FetchOp(1, 1, 1, mpi.Sum))
				mpi.Must(win.FetchOp(bytes.Win, 0.5, 1, 0, mpi.Sum))
			}
			for _, w := range windows {
				_ = errors.Join(w.UnlockAll(), w.Free())
			}
			return nil
		}, deadline)
		require.Zero(t, result.Status, result.Output)
		var found []string
		warning := regexp.MustCompile(`oriel: warning: win\.(\w+) by rank \d at \S+arithmetic_test.go:\d+ takes the (.*);`)
		for _, match := range warning.FindAllStringSubmatch(result.Output, -1) {
			found = append(found, match[1]+": "+match[2])
		}
		assert.ElementsMatch(t, []string{
			"FetchOp: Sum of int64 values in rank 1's window, whose elements are float64",
			"Accumulate: Max of float32 values in rank 1's window, whose elements are int32",
			"Accumulate: Prod of int32 values in rank 1's window, whose elements are float32",
		}, found, result.Output)
	}, ranktest.Only(ranktest.Processes)) // only their output is captured
}
