package memory_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/wait"
	"github.com/oriel-rma/oriel/internal/wait/waittest"
)

var one = kernel.Word{Lo: 1}

func wordsData(words []uint64) layout.Data {
	return layout.Data{Ptr: layout.BytesData(layout.BytesOf(words)).Ptr, Shape: layout.Shape{Type: layout.Basic(kernel.Uint64), Count: len(words)}}
}

// A rank that dies inside an accumulate holds the guard for good, and in a failed
// job whoever would wait gets an error. So who excludes whom shows with no luck needed.
func TestGuardKeepsBulkAndSingleApart(t *testing.T) {
	type access func(a *memory.AtomicContext, gs memory.Guards, target layout.Data) error
	src := wordsData([]uint64{1, 1})
	accesses := map[string]access{
		"single": func(a *memory.AtomicContext, gs memory.Guards, target layout.Data) error {
			_, err := a.Update(gs, target.Ptr, kernel.Sum, kernel.Uint64, one, 0)
			return err
		},
		"wide": func(a *memory.AtomicContext, gs memory.Guards, target layout.Data) error {
			_, err := a.Update(gs, target.Ptr, kernel.Replace, kernel.Complex128, one, 0)
			return err
		},
		"bulk": func(a *memory.AtomicContext, gs memory.Guards, target layout.Data) error {
			return a.Accumulate(gs, target, kernel.Sum, src, layout.Data{})
		},
		"piece": func(a *memory.AtomicContext, gs memory.Guards, target layout.Data) error {
			return a.AccumulatePiece(gs, target, 0, kernel.Sum, layout.BytesOf([]uint64{1, 1}), nil)
		},
	}
	job, died := new(waittest.Job), errors.New("a rank died")
	job.Fail(died)
	waiter := waittest.New(wait.Config{Job: job})
	for _, first := range []string{"single", "bulk", "piece"} {
		for second, access := range accesses {
			for stripe := range uint(9) {
				spanning, mem := memory.Guards{new(memory.Guard), new(memory.Guard)}, make([]uint64, 2)
				guards, survivor := spanning[1:], &memory.AtomicContext{Waiter: waiter, Stripe: stripe + 1}
				require.Panics(t, func() {
					_ = accesses[first](&memory.AtomicContext{Waiter: waiter, Stripe: stripe}, guards, layout.Data{Shape: src.Shape})
				})
				require.ErrorIs(t, access(survivor, spanning, wordsData(mem)), died, "%s over two guards during %s", second, first)
				require.NoError(t, access(survivor, spanning[:1], wordsData(make([]uint64, 2))), "the other guard was given back")
				if err := access(survivor, guards, wordsData(mem)); first == "single" && second == "single" {
					assert.NoError(t, err, "hardware atomics need not take turns")
				} else {
					assert.ErrorIs(t, err, died, "%s during %s", second, first)
					assert.Zero(t, mem[0])
				}
			}
		}
	}
}
