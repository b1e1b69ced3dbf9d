package assumptions

import (
	"context"
	"go/build"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/wait"
	"github.com/oriel-rma/oriel/internal/wait/waittest"
)

func goBuild(t *testing.T, arch string, args ...string) (output string, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "go", append([]string{"build", "-o", os.DevNull}, args...)...)
	cmd.Env = append(os.Environ(), "GOOS=linux", "GOARCH="+arch, "GOFLAGS=")
	text, err := cmd.CombinedOutput()
	return string(text), err
}

func TestBytesAreLittleEndianAtAnyAlignment(t *testing.T) {
	mem := []byte{0, 1, 2, 3, 4, 5, 6, 7, 8}
	assert.Equal(t, kernel.Word{Lo: 0x0807060504030201}, kernel.Load(layout.BytesData(mem[1:]).Ptr, 8))
	assert.Equal(t, kernel.Word{Lo: 0x0201}, layout.ToWord([2]byte{1, 2}))
}

func TestOtherCPUsAreRefused(t *testing.T) {
	for arch, refused := range map[string]bool{
		"amd64": false, "arm64": false, "ppc64le": false, "riscv64": false,
		"386": true, "arm": true, "mipsle": true, "mips64": true, "ppc64": true, "s390x": true,
	} {
		target := build.Default
		target.GOARCH = arch
		included, err := target.MatchFile("../cpu", "unsupported.go")
		require.NoError(t, err)
		assert.Equal(t, refused, included, arch)
	}
	output, err := goBuild(t, "s390x", "../cpu/unsupported.go")
	require.Error(t, err)
	assert.Contains(t, output, "needs_a_little_endian_CPU_of_64_bits")
}

func TestSleepInAFutexIsASystemCall(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has futexes")
	}
	waittest.Start(t, wait.Config{Door: wait.NewDoor(new(wait.Doorbell), true)}, waittest.Silence{})
	inSyscall := regexp.MustCompile(`\[syscall[^\n]*\n([^\n]+\n)*[^\n]*blockInFutex`)
	stacks := make([]byte, 1<<20)
	// Taking every stack stops the world, which would never finish if the sleeper had kept its P.
	waittest.Eventually(t, "the progress goroutine to sleep", func() bool { return inSyscall.Match(stacks[:runtime.Stack(stacks, true)]) })
}

func TestPlainStoreReleasesWhatCameBefore(t *testing.T) {
	const rounds = 1 << 20
	var data [2]atomic.Uint32
	var flag atomic.Uint64
	var stop atomic.Bool
	go func() {
		for i := uint32(1); i <= rounds && !stop.Load(); i++ {
			cpu.StoreRelease(&data[0], i)
			cpu.StoreRelease(&data[1], i)
			cpu.StoreRelease64(&flag, uint64(i))
		}
	}()
	defer stop.Store(true)
	overtaken := waittest.Go(func() bool {
		for seen := uint64(0); seen < rounds && !stop.Load(); {
			seen = flag.Load()
			if second, first := data[1].Load(), data[0].Load(); uint64(second) < seen || first < second {
				return true
			}
		}
		return false
	})
	assert.False(t, waittest.Receive(t, "the last store", overtaken))
}

func TestOperandsOfKernelsStayOnTheStack(t *testing.T) {
	var last byte
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		var sum, operand [256]byte
		sum[255], operand[255] = 1, 2
		kernel.Apply(kernel.Sum, kernel.Uint8, sum[:], operand[:])
		last = sum[255]
	}))
	assert.EqualValues(t, 3, last)
}

func TestHeapObjectsDoNotMove(t *testing.T) {
	var kept []layout.Buffer
	var addresses []int
	for i := range 10_000 {
		// Most objects die, which leaves a collector that compacts something to gain.
		if b := layout.SliceOf(make([]byte, 64)); b.Address() != 0 && i%100 == 0 {
			kept, addresses = append(kept, b), append(addresses, b.Address())
		}
	}
	runtime.GC()
	runtime.GC()
	for i, b := range kept {
		require.Equal(t, addresses[i], b.Address())
	}
}

func TestFirstWordOfAnInterfaceTellsTypesApart(t *testing.T) {
	type (
		three [3]byte
		five  [5]byte
	)
	for range 2 { // the second look-up finds what the first has hashed
		assert.Equal(t, []int{3, 5, 8}, []int{layout.Of[three]().Size(), layout.Of[five]().Size(), layout.Of[int64]().Size()})
	}
}

func TestFastPathsInline(t *testing.T) {
	for pkg, functions := range map[string]string{
		"cpu":     "Fence StoreRelease StoreRelease64",
		"errs":    "(*Reporter).Fail",
		"kernel":  "Move Supports CanAtomic",
		"layout":  "lookUp Buffer.Dense Buffer.Element Data.Contiguous",
		"pattern": "Dissemination Tree.Up Tree.Down",
		"profile": "(*Meter).Count (*Recorder).Called Span.End",
		"wait":    "(*Waiter).Completed (*Waiter).CompletedAtomic (*Waiter).Polled (*Door).WakeWatchers (*Door).WakeIdleProgress",
	} {
		output, err := goBuild(t, "amd64", "-gcflags=-m", "../"+pkg)
		require.NoError(t, err, output)
		for function := range strings.FieldsSeq(functions) {
			assert.True(t, strings.Contains(output, ": can inline "+function+"\n"), "%s.%s does not inline", pkg, function)
		}
	}
}
