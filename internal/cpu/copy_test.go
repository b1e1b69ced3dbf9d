package cpu_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/cpu"
)

// sameAsCopy moves size bytes within mem, which starts on a page, and looks at all of mem.
func sameAsCopy(t *testing.T, move func(dst, src []byte), mem []byte, to, from, size int) {
	t.Helper()
	_, _ = rand.NewChaCha8([32]byte{byte(to), byte(from), byte(size)}).Read(mem)
	want := slices.Clone(mem)
	copy(want[to:][:size], want[from:][:size])
	move(mem[to:][:size], mem[from:][:size])
	require.True(t, bytes.Equal(want, mem), "%d bytes from %d to %d", size, from, to)
}

func TestStream(t *testing.T) {
	mem := make([]byte, 64<<10)
	for _, size := range []int{0, 1, 63, 64, 65, 128, 8191, 8192} {
		for _, from := range []int{32 << 10, 32<<10 + 1, 32<<10 + 40} {
			sameAsCopy(t, cpu.Stream, mem, 64, from, size)
		}
	}
}

func TestCopyLarge(t *testing.T) {
	const far = cpu.Large + 4096
	mem := make([]byte, 2*far+4096)
	for _, size := range []int{cpu.Large, cpu.Large + 1, cpu.Large + 63} {
		for _, at := range [][2]int{{0, far}, {1, far}, {far + 63, 8}, {size, 0}, {size - 1, 0}, {8, 0}, {0, 8}, {5, 5}} {
			sameAsCopy(t, cpu.CopyLarge, mem, at[0], at[1], size)
		}
	}
	const larger = 4<<20 + 64 + 37 // for which half of the stores go round the cache
	mem = make([]byte, 2*larger+4096)
	sameAsCopy(t, cpu.CopyLarge, mem, 0, larger+3, larger)
	sameAsCopy(t, cpu.CopyLarge, mem, larger+1, 0, larger)
}
