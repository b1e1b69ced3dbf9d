package gpu_test

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/gpu"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func TestAccumulates(t *testing.T) { everywhere(t, 3, everyOpGivesTheCPUsBits, accumulatesAreAtomic) }

// Random bits have subnormals and NaNs among them. The offsets 1 and 4 misalign elements, which then take a lock.
func everyOpGivesTheCPUsBits(r *rank) {
	const size = 4096
	s := malloc[byte](r, size+16)
	w := windowOver(r, s)
	random := rand.New(rand.NewPCG(1, 2))
	r.ok(w.LockAll())
	for k := kernel.Bool; k < kernel.NumKinds && r.me == 0; k++ {
		as := func(b []byte) mpi.Buffer {
			return mpi.Buf(b).As(size/k.Size(), mpi.Datatype(layout.Wrap(layout.Basic(k))))
		}
		for op := kernel.Sum; op <= kernel.NoOp; op++ {
			if !kernel.Supports(op, k) {
				continue
			}
			for _, offset := range []int{0, []int{1, 4}[op%2]} {
				before, operand := elements(random, k, size), elements(random, k, size)
				want, old, after := slices.Clone(before), make([]byte, size), make([]byte, size)
				kernel.Apply(op, k, want, operand)
				r.ok(w.Put(mpi.Buf(before), 2, offset), w.Flush(2))
				r.ok(w.GetAccumulate(as(operand), as(old), 2, offset, mpi.Op(op)), w.Flush(2))
				r.ok(w.Get(mpi.Buf(after), 2, offset), w.Flush(2))
				same(r, before, old)
				if op == kernel.Sum || op == kernel.Prod {
					oneNaN(k, want)
					oneNaN(k, after)
				}
				if !slices.Equal(want, after) {
					r.Errorf("%v on %v at offset %d differs", op, k, offset)
					same(r, want, after)
				}
			}
		}
	}
	r.ok(w.UnlockAll(), w.Free())
}

// elements is random, with many ties and zeros of both signs.
func elements(random *rand.Rand, k kernel.Kind, size int) []byte {
	bytes := tabulate(size, func(int) byte { return byte(random.Uint32()) })
	for element := range slices.Chunk(bytes, k.Size()) {
		value := element
		if k >= kernel.PairInt8 {
			value = element[:(k - kernel.PairInt8 + kernel.Int8).Size()]
		}
		switch choice := random.IntN(8); {
		case k == kernel.Bool:
			element[0] &= 1
		case choice < 3:
			clear(value)
			value[len(value)-1] = byte(choice%2) << 7
		}
	}
	return bytes
}

// oneNaN makes all NaNs alike, since which one arithmetic yields is not specified.
func oneNaN(k kernel.Kind, bytes []byte) {
	size, infinity := 0, uint64(0)
	switch k {
	case kernel.Float16:
		size, infinity = 2, 0x7c00
	case kernel.BFloat16:
		size, infinity = 2, 0x7f80
	case kernel.Float32, kernel.Complex64:
		size, infinity = 4, 0x7f80_0000
	case kernel.Float64, kernel.Complex128:
		size, infinity = 8, math.Float64bits(math.Inf(1))
	default:
		return
	}
	for number := range slices.Chunk(bytes, size) {
		var padded [8]byte
		if copy(padded[:], number); binary.LittleEndian.Uint64(padded[:])&^(1<<(8*size-1)) > infinity {
			copy(number, "\xff\xff\xff\xff\xff\xff\xff\xff")
		}
	}
}

// Every rank's goroutines add to the same elements, in bulk and one by one.
func accumulatesAreAtomic(r *rank) {
	sumsAddUp[uint8](r, 0)
	sumsAddUp[float32](r, 0)
	sumsAddUp[int64](r, 3)
	sumsAddUp[complex128](r, 0)
}

func sumsAddUp[T uint8 | int64 | float32 | complex128](r *rank, offset int) {
	const n, goroutines, each = 2000, 3, 4
	ones := tabulate(n, func(int) T { return 1 })
	s := malloc[byte](r, offset+len(layout.BytesOf(ones)))
	w := windowOver(r, s)
	byLockAll(r, w, func() {
		var group sync.WaitGroup
		for range goroutines {
			group.Go(func() {
				for range each {
					assert.NoError(r, w.Accumulate(mpi.Buf(ones), 0, offset, mpi.Sum))
					_, err := win.FetchOp(w, T(1), 0, offset, mpi.Sum)
					assert.NoError(r, err)
				}
			})
		}
		group.Wait()
	})
	if r.me == 0 {
		var total T
		for range r.size * goroutines * each {
			total++
		}
		want, got := tabulate(n, func(int) T { return total }), make([]T, n)
		want[0] *= 2
		copy(layout.BytesOf(got), contents(r, s)[offset:])
		same(r, want, got)
	}
	r.ok(w.Free(), gpu.Free(r.p, s))
}
