package memory_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/wait/waittest"
)

func span(offset int, k kernel.Kind, n int) engine.Span {
	return engine.Span{Offset: offset, Shape: layout.Shape{Type: layout.Basic(k), Count: n}}
}

func TestTableAgreesWithAMapOfBytes(t *testing.T) {
	const space, margin = 200, 64
	random := rand.New(rand.NewPCG(3, 4))
	mem, owners, guards := make([]byte, space+margin), make([]*memory.Attachment, space+margin), new([3]memory.Guard)
	var table memory.Table
	located := 0
	for range 3000 {
		start, size := random.IntN(space), 1+random.IntN(12)
		if a := owners[start]; a != nil && random.IntN(20) == 0 {
			if start != a.Start {
				require.Nil(t, table.Remove(start))
			}
			require.Same(t, a, table.Remove(a.Start))
			clear(owners[a.Start:a.End])
		} else {
			a := &memory.Attachment{Start: start, End: start + size, Mem: mem[start:][:size], Guards: memory.Guards{&guards[size%3]}}
			if other := table.Add(a); other != nil {
				require.True(t, slices.Contains(owners[a.Start:a.End], other))
			} else {
				require.Equal(t, make([]*memory.Attachment, size), owners[a.Start:a.End], "an overlap was let in")
				copy(owners[start:], slices.Repeat([]*memory.Attachment{a}, size))
			}
		}

		// Two runs, of which the bytes between need not be attached.
		start, run, gap := random.IntN(space), 1+random.IntN(5), random.IntN(20)
		runs, err := layout.Basic(kernel.Uint8).Vector(2, run, run+gap)
		require.NoError(t, err)
		touched := slices.Concat(owners[start:][:run], owners[start+run+gap:][:run])
		require.True(t, owners[start] == table.Find(start))
		data, got := table.Locate(engine.Span{Offset: start, Shape: layout.Shape{Type: runs, Count: 1}})
		require.Equal(t, !slices.Contains(touched, nil), got != nil)
		if got != nil {
			located++
			require.Same(t, &mem[start], (*byte)(data.Ptr))
			for _, a := range touched {
				require.True(t, slices.Contains(got, a.Guards[0]), "a guard is missing")
			}
			inOrder := slices.DeleteFunc(memory.Guards{&guards[0], &guards[1], &guards[2]},
				func(g *memory.Guard) bool { return !slices.Contains(got, g) })
			require.True(t, slices.Equal(inOrder, got), "guards are taken once each, in one order")
		}
	}
	assert.Greater(t, located, 300)
	table.Clear()
	for offset := range space {
		require.Nil(t, table.Find(offset))
	}
}

func TestLocateRefusesWildSpans(t *testing.T) {
	var table memory.Table
	table.Add(&memory.Attachment{End: 64, Mem: make([]byte, 64), Guards: memory.Guards{new(memory.Guard)}})
	for _, bad := range [][2]int{{-1, 1}, {57, 1}, {0, 9}, {0, 0}, {8, -1}, {math.MaxInt, 1}, {8, 1 << 61}, {8, math.MaxInt / 8}} {
		_, guards := table.Locate(span(bad[0], kernel.Uint64, bad[1]))
		assert.Nil(t, guards, "%d words at %d", bad[1], bad[0])
	}
}

// A tree that rising addresses turned into a list would not finish.
func TestReadersKeepFindingWhileTheTableGrows(t *testing.T) {
	var table memory.Table
	first := &memory.Attachment{End: 64}
	table.Add(first)
	grown := waittest.Go(func() bool {
		for i := 1; i <= 20_000; i++ {
			table.Add(&memory.Attachment{Start: 64 * i, End: 64*i + 64})
		}
		return true
	})
	waittest.Eventually(t, "the table to grow", func() bool {
		for range 1000 {
			if table.Find(63) != first {
				t.Fatal("an attachment was out of sight")
			}
		}
		return len(grown) > 0
	})
}
