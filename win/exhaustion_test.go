package win_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

const heapLimit = 2 << 20

func limitedTo(bytes int) ranktest.Option {
	return ranktest.Env(fmt.Sprint("ORIEL_HEAP_LIMIT=", bytes))
}

func TestWindowAboveTheHeapLimit(t *testing.T) {
	ranktest.Run(t, 2, onMemory([]memoryKind{allocated, shared}, tooMuchFailsOnEveryRank), limitedTo(64<<20))
}

func TestWindowsUpToTheHeapLimit(t *testing.T) {
	for _, n := range []int{1, 2} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			ranktest.Run(t, n, onMemory([]memoryKind{allocated, shared}, windowsRunOutAndComeBack, freedMemoryIsThereAtOnce), limitedTo(heapLimit))
		})
	}
}

func tooMuchFailsOnEveryRank(r *rank) {
	r.refused(errorOf(openBytes(r, []int{128 << 20, 0}[r.me], 1, nil)), mpi.ErrNoMem, "ORIEL_HEAP_LIMIT", fmt.Sprint(64<<20))
	w := openWindow[int64](r, 1<<20/8)
	passesRound(w)
	w.free()
}

func windowsRunOutAndComeBack(r *rank) {
	first := openWindow[int64](r, 1)
	var windows []*win.Win
	for size := heapLimit / 4; size >= 8; { // large ones first, so that few are needed
		w, err := openBytes(r, size, 1, nil)
		if err != nil {
			r.refused(err, mpi.ErrNoMem, "ORIEL_HEAP_LIMIT")
			size /= 8
			continue
		}
		windows = append(windows, w)
		require.Less(r, len(windows), 70_000, "the limit is never reached")
	}
	counts := mpi.Must(mpi.AllgatherValue(r.world, len(windows)))
	assert.Equal(r, counts[0], counts[r.size-1], "a failure is one on every rank")
	passesRound(first)
	for _, w := range windows {
		r.ok(w.Free())
	}
	first.free()

	again := openWindow[int64](r, heapLimit/4/8)
	passesRound(again)
	again.free()
}

// The ranks take turns to ask for most of what there is, with no barrier after Free or after a failure.
func freedMemoryIsThereAtOnce(r *rank) {
	const most = heapLimit * 5 / 8
	for turn := range 10 {
		if r.size > r.Hosts {
			r.refused(errorOf(openBytes(r, most, 1, nil)), mpi.ErrNoMem)
		}
		for owner := range r.size {
			w, err := openBytes(r, map[bool]int{true: most}[r.me == (owner+turn)%r.size], 1, nil)
			r.ok(err)
			r.ok(w.Free())
		}
	}
}
