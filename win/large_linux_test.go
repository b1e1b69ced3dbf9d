package win_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

const gibibyte = 1 << 30

// TestBeyond32Bits moves more than 2 GiB each way in one call, to a displacement above 4 GiB.
func TestBeyond32Bits(t *testing.T) {
	skipIfChecking(t, "would keep a copy of 2 GiB")
	if race.Enabled || testing.Short() {
		t.Skip("it touches more than 4 GiB of memory")
	}
	const size, disp, step = 2*gibibyte + 4099, 4*gibibyte + 1, 1<<26 + 1
	ranktest.Run(t, 2, once(func(r *rank) {
		mem := sparse(r, []int{size, disp + size + 1}[r.me])
		w := mpi.Must(win.Create(mpi.Buf(mem), 1, nil, r.world))
		marks := func(visit func(at int, value byte)) {
			for i := 0; i*step < size; i++ {
				visit(size-1-i*step, byte(1+i))
			}
		}
		if r.me == 0 {
			marks(func(at int, value byte) { mem[at] = value })
			r.ok(w.Lock(1, epoch.Exclusive), w.Put(mpi.Buf(mem), 1, disp), w.Flush(1))
			marks(func(at int, _ byte) { mem[at] = 0 })
			r.ok(w.Get(mpi.Buf(mem), 1, disp), w.Flush(1))
			r.ok(errorOf(win.FetchOp[byte](w, 99, 1, disp+size, mpi.Sum)), w.Unlock(1))
		}
		r.ok(w.Sync(), r.world.Barrier(), w.Sync())
		marks(func(at int, value byte) { assert.Equal(r, value, mem[r.me*disp+at], "byte %d", at) })
		assert.Equal(r, []byte{1, 99}[r.me], mem[len(mem)-1])
		r.ok(w.Free(), unix.Munmap(mem))
	}), ranktest.Only(ranktest.Goroutines))
}

// sparse is memory that costs nothing until it is touched, and little then where the system has huge pages.
func sparse(r *rank, size int) []byte {
	mem := mpi.Must(unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE))
	if err := unix.Madvise(mem, unix.MADV_HUGEPAGE); !errors.Is(err, unix.EINVAL) {
		r.ok(err)
	}
	return mem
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
