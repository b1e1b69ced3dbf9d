package backend

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/backend/internal/direct"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/wait"
	"github.com/oriel-rma/oriel/internal/wait/waittest"
)

// Among busy cores a yield costs a time slice, so only a call that a program may be
// polling with can afford one. Whenever a call yields it also reports a failed job, which counts the yields here.
func TestOnlyPollsYield(t *testing.T) {
	const calls = 256
	for name, c := range map[string]struct {
		op      kernel.Op
		operand func(i uint64) uint64
		isPoll  bool
	}{
		"adding":          {kernel.Sum, func(uint64) uint64 { return 1 }, false},
		"replacing":       {kernel.Replace, func(i uint64) uint64 { return i + 1 }, false},
		"flipping bits":   {kernel.Bxor, func(uint64) uint64 { return 1 }, false},
		"adding nothing":  {kernel.Sum, func(uint64) uint64 { return 0 }, true},
		"test-and-set":    {kernel.Replace, func(uint64) uint64 { return 1 }, true},
		"setting one bit": {kernel.Bor, func(uint64) uint64 { return 1 }, true},
		"clearing it":     {kernel.Band, func(uint64) uint64 { return 0 }, true},
	} {
		for _, k := range []kernel.Kind{kernel.Uint16, kernel.Uint64} { // without and with an atomic instruction
			job, mem := new(waittest.Job), layout.BytesOf(make([]uint64, 1))
			a := &memory.AtomicContext{Waiter: waittest.Start(t, wait.Config{Job: job, Crowded: true}, waittest.Silence{})}
			owner, guards := wait.NewDoor(new(wait.Doorbell), false), memory.Guards{new(memory.Guard)}
			target := newTarget(direct.NewPort(&direct.Batch{Atomics: a}, owner, guards, func() ([]byte, error) { return mem, nil }))
			job.Fail(errors.New("yielded"))
			yields := func(result layout.Data) (n int) {
				clear(mem)
				for i := range uint64(calls) {
					operand := layout.BytesData(layout.BytesOf([]uint64{c.operand(i)}))
					if _, err := target.Atomic(0, c.op, k, operand.Ptr, 0, result.Ptr); err != nil {
						n++
					}
				}
				return n
			}
			assert.Zero(t, yields(layout.Data{}), "%s on %v, with no result", name, k)
			assert.Equal(t, c.isPoll, yields(layout.BytesData(make([]byte, 8))) > 0, "%s on %v", name, k)
		}
	}
}
