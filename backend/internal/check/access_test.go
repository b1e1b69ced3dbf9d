package check

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
)

func TestAccessSetAgreesWithComparingEveryPair(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var l accessSet
		var held []*access
		for id := range uint64(60) {
			a := &access{Mode: rapid.SampledFrom([]mode{read, write, atomicRead, atomicWrite}).Draw(t, "mode"), id: id}
			for end := 0; len(a.Runs) < 3; {
				start := end + rapid.IntRange(1, 400).Draw(t, "gap")
				end = start + rapid.IntRange(1, 12).Draw(t, "length")
				a.Runs = append(a.Runs, run{start, end})
			}
			conflicts := func(b *access) bool { return a.Mode.conflictsWith(b.Mode) && overlap(a.Runs, b.Runs) }
			other, both := l.conflict(a)
			require.Equal(t, slices.ContainsFunc(held, conflicts), other != nil)
			if other != nil {
				require.Contains(t, held, other)
				require.True(t, conflicts(other) && overlap(a.Runs, []run{both}) && overlap(other.Runs, []run{both}))
			}
			l.add(a)
			if held = append(held, a); rapid.Bool().Draw(t, "remove") {
				i := rapid.IntRange(0, len(held)-1).Draw(t, "which")
				l.remove(held[i])
				held = slices.Delete(held, i, i+1)
			}
		}
	})
}

func TestRunsOfDenseDataAreOne(t *testing.T) {
	shape := layout.Shape{Type: layout.Basic(kernel.Int32), Count: 10}
	require.Equal(t, []run{{100, 112}}, runsOf(100, shape, 12))
}
