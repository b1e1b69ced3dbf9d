package win_test

import (
	"bytes"
	"runtime"
	"slices"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func TestGarbageCollector(t *testing.T) {
	ranktest.Run(t, 2, ranktest.InTurn(
		onMemory([]memoryKind{ordinary}, droppedBuffersLiveUntilComplete),
		once(windowsKeepTheirMemoryAlive),
	))
}

// churn collects, and then scribbles over memory of the size that may have been freed.
func churn(size int) {
	runtime.GC()
	for range 4 {
		runtime.KeepAlive(bytes.Repeat([]byte{0xee}, size))
	}
}

func collected[T any](p weak.Pointer[T]) bool { return p.Value() == nil }

func droppedBuffersLiveUntilComplete(r *rank) {
	const pieces = 64
	size := scaled(256 << 10) // together they are more than any ring or socket holds
	w := openWindow[byte](r, r.me*pieces*size)
	for round, during := range []synchronisation{byFence, byLock, byPostAndStart} {
		var buffers []weak.Pointer[byte]
		during(r, w.Win, func() {
			for i := 0; r.me == 0 && i < pieces; i++ {
				buffer := bytes.Repeat([]byte{byte(1 + round*pieces + i)}, size)
				buffers = append(buffers, weak.Make(&buffer[0]))
				r.ok(w.Put(mpi.Buf(buffer), 1, i*size))
			}
			churn(size)
		})
		for i, piece := range slices.Collect(slices.Chunk(w.mem, size)) {
			assert.Equal(r, size, bytes.Count(piece, []byte{byte(1 + round*pieces + i)}), "round %d, piece %d", round, i)
		}
		r.barrier()
		runtime.GC()
		assert.Empty(r, slices.DeleteFunc(buffers, collected), "buffers still held after round %d", round)
	}
	w.free()
}

func windowsKeepTheirMemoryAlive(r *rank) {
	const n = 1000
	created, attached := counting[int64](1, n), counting[int64](2, n)
	held := []weak.Pointer[int64]{weak.Make(&created[0]), weak.Make(&attached[0])}
	windows := []*win.Win{mpi.Must(win.Create(mpi.Buf(created), 8, nil, r.world)), mpi.Must(win.CreateDynamic(nil, r.world))}
	r.ok(windows[1].Attach(mpi.Buf(attached)))
	disps := []int{0, mpi.Must(mpi.AllgatherValue(r.world, mpi.Address(mpi.Buf(attached))))[r.next()]}

	churn(8 * n)
	assert.False(r, slices.ContainsFunc(held, collected))
	for i, w := range windows {
		got := make([]int64, n)
		byFence(r, w, func() { r.ok(w.Get(mpi.Buf(got), r.next(), disps[i])) })
		assertSame(r, counting[int64](1+i, n), got)
		r.ok(w.Free())
	}
}
