package gpu

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/gpu/internal/cuda"
	"github.com/oriel-rma/oriel/gpu/internal/symmetric"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	shmem "github.com/oriel-rma/oriel/shmembridge"
)

// These need NVRTC, but no GPU.

const hopper = 90

func needCompiler(t *testing.T) {
	t.Helper()
	if err := cuda.LoadCompiler(); err != nil {
		t.Skip("this needs NVRTC: ", err)
	}
}

func TestEveryKernelCompiles(t *testing.T) {
	needCompiler(t)
	const oldestOfCUDA13 = 75
	_, err := compileTaskKernel(oldestOfCUDA13)
	require.NoError(t, err)
	for file, name := range map[string]string{"testdata/kernels.cu": "arguments<double>", "../examples/gpu_matmul/kernel.cu": "gather_and_multiply"} {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		all := strings.Replace(string(source), "template <int = 0> ", "", 1)
		_, err = compileKernel(all, name, oldestOfCUDA13, []string{"-DTILE=32"})
		require.NoError(t, err, file)
	}
}

func TestCompilerErrors(t *testing.T) {
	needCompiler(t)
	const empty = "__global__ void k() {}"
	for _, c := range []struct{ source, name, option, want string }{
		{"__global__ void k() {\n  nonsense();\n}", "k", "-w", `kernel.cu(2): error: identifier "nonsense" is undefined`},
		{empty, "other", "-w", `the kernel's name(1): error: identifier "other" is undefined`},
		{"__device__ void k() {}", "k", "-w", "__global__"},
		{empty, "k", "--nonsense", "--nonsense"},
		{"k", empty, "-w", "the source comes first"},
		{empty, "k)> x; //", "-w", "not the name of a function"},
		{empty + "\x00", "k", "-w", "NUL"},
		{"__global__ void k(float* x) { oriel::atomic_fetch_or(x, 1, 0); }", "k", "-w", "the bitwise atomics take integers"},
		{"__global__ void k(short* x) { oriel::signal_op(x, 1, oriel::SIGNAL_SET, 0); }", "k", "-w", "a signal is an integer of 4 or 8 bytes"},
	} {
		_, err := compileKernel(c.source, c.name, hopper, []string{c.option})
		assert.ErrorIs(t, err, errs.Arg, c.want)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestSourceAsEditorsSaveIt(t *testing.T) {
	needCompiler(t)
	_, err := compileKernel("\ufeff#include <oriel.cuh>\r\nextern \"C\" __global__ void k(REAL* x) { x[N] = oriel::my_pe(); } // é\\", " k ", hopper,
		[]string{"-DREAL=float", "-DN=2"})
	assert.NoError(t, err)
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

// The Go and C++ twins must have the same fields, at the same offsets, and the same constants.
func TestTwinsAgree(t *testing.T) {
	needCompiler(t)
	var checks strings.Builder
	equal := func(expression string, value any) {
		fmt.Fprintf(&checks, "static_assert(%s == %d, %[1]q);\n", expression, value)
	}
	renamed := map[string]string{"op": "operation", "kind": "element"}
	for name, twin := range map[string]reflect.Type{
		"report": reflect.TypeFor[report](), "slot": reflect.TypeFor[slot](), "control": reflect.TypeFor[control](),
		"peer": reflect.TypeFor[peer](), "launch_state": reflect.TypeFor[launchState](), "segment": reflect.TypeFor[symmetric.Extent](),
		"task": reflect.TypeFor[symmetric.Task](), "run": reflect.TypeFor[symmetric.Run](),
	} {
		equal("sizeof("+name+")", twin.Size())
		for field := range twin.Fields() {
			if c := strings.ToLower(wordStart.ReplaceAllString(field.Name, "${1}_$2")); c != "_" {
				if other := renamed[c]; other != "" {
					c = other
				}
				equal(fmt.Sprintf("__INTADDR__(&((%s*)0)->%s)", name, c), field.Offset)
				equal(fmt.Sprintf("sizeof(%s::%s)", name, c), field.Type.Size())
			}
		}
	}
	for expression, value := range map[string]any{
		"max_segments": symmetric.MaxSegments, "lock_bytes": symmetric.LockBytes, "sizeof(describe<int>)": unsafe.Sizeof(parameter{}),
		"sum": kernel.Sum, "band": kernel.Band, "min_loc": kernel.MinLoc, "compare_swap": kernel.CompareSwap,
		"kind_of<const int>": kernel.Int32, "kind_of<size_t>": kernel.Uint64, "kind_of<oriel::bfloat16>": kernel.BFloat16, "k_first_pair": kernel.PairInt8,
		"wait_timed_out": waitTimedOut, "aborted": aborted, "oriel::CMP_GE": shmem.CmpGE, "oriel::CMP_LE": shmem.CmpLE, "oriel::SIGNAL_ADD": shmem.SignalAdd,
		"describe<const float*>": *(*uint32)(unsafe.Pointer(&parameter{kernel.Float32, true, 8})),
	} {
		equal(expression, value)
	}
	_, err := compileKernel(included("task.cu").Text+checks.String(), "run_task", hopper, nil)
	assert.NoError(t, err)
}
