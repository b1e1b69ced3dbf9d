package win_test

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

const gibibyte = 1 << 30

// TestBeyond32Bits moves more than 2 GiB from rank 0 to rank 1, by one put and then by
// one get, at a displacement above 4 GiB. First touch is what costs most, so the source
// is blank but for some marks, and the destination has memory of its own only around those.
func TestBeyond32Bits(t *testing.T) {
	skipIfChecking(t, "would keep a copy of 2 GiB")
	if race.Enabled || testing.Short() {
		t.Skip("it touches more than 2 GiB of addresses")
	}
	const size, disp, step = 2*gibibyte + 4099, 4*gibibyte + 1, 1<<26 + 1
	parts := [][]byte{sparse(t, disp+size), sparse(t, disp+size)}
	for end := disp + size - 1; end > disp; end -= step {
		overlay(t, parts[1], max(end-step+1, disp), end)
	}
	ranktest.Run(t, 2, once(func(r *rank) {
		w, data := mpi.Must(win.Create(mpi.Buf(parts[r.me]), 1, nil, r.world)), parts[r.me][disp:]
		for origin, move := range []func(mpi.Buffer, int, int, ...win.Layout) error{w.Put, w.Get} {
			for i := 0; i*step < size; i++ {
				data[size-1-i*step] = []byte{byte(1 + i), 0}[r.me]
			}
			byFence(r, w, func() {
				if r.me == origin {
					r.ok(move(mpi.Buf(data), r.next(), disp))
				}
			})
			for i := 0; i*step < size; i++ {
				assert.EqualValues(r, 1+i, data[size-1-i*step], "mark %d from the end, moved by rank %d", i, origin)
			}
		}
		r.ok(w.Free())
	}), ranktest.Only(ranktest.Goroutines))
}

// sparse is memory that costs nothing until it is touched, and little then where the system has huge pages.
func sparse(t *testing.T, size int) []byte {
	t.Helper()
	mem := mpi.Must(unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE))
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(mem)) })
	_ = unix.Madvise(mem, unix.MADV_HUGEPAGE) // it is only a hint
	return mem
}

// overlay maps one small file again and again over most of mem[from:to].
func overlay(t *testing.T, mem []byte, from, to int) {
	t.Helper()
	const piece = 2 << 20
	fd := mpi.Must(unix.MemfdCreate("overlay", unix.MFD_CLOEXEC))
	defer unix.Close(fd)
	require.NoError(t, unix.Ftruncate(fd, piece))
	for at := from/piece*piece + piece; at+piece <= to; at += piece {
		mpi.Must(unix.MmapPtr(fd, 0, unsafe.Pointer(&mem[at]), piece, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_FIXED|unix.MAP_POPULATE))
	}
}

func TestSparseAllocatedWindow(t *testing.T) {
	skipIfChecking(t, "may keep a copy of a window")
	if race.Enabled || testing.Short() {
		t.Skip("it reserves more than 4 GiB of memory")
	}
	const disp = 4*gibibyte/8 + 1
	ranktest.Run(t, 2, once(func(r *rank) {
		w := openWindow[int64](r, r.me*(disp+2))
		if r.me == 0 {
			got := make([]int64, 2)
			ends := win.As(1, mpi.Must(mpi.Int64.Vector(2, 1, disp)))
			r.ok(w.Lock(1, epoch.Exclusive), w.Put(mpi.Buf([]int64{5, 6}), 1, disp), w.Flush(1))
			r.ok(w.Accumulate(mpi.Buf([]int64{1, 1}), 1, 1, mpi.Sum, ends), w.Flush(1))
			r.ok(w.Get(mpi.Buf(got), 1, 0, ends), w.Unlock(1))
			assert.Equal(r, []int64{0, 5}, got)
		}
		w.settle()
		if r.me == 1 {
			assert.Equal(r, []int64{0, 1, 0, 5, 7}, append(w.mem[:3:3], w.mem[disp:]...))
		}
		w.free()
	}), ranktest.Only(ranktest.Processes))
}
