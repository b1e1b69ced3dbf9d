// Package examples_test runs every program in this folder as a user would.
package examples_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/gpu"
)

const deadline = time.Minute

// mpi3RMA is what mpi4py prints for the program that mpi3_rma follows.
const mpi3RMA = `rank 0 put [1 1] to rank 1
rank 0 put [2 2] to rank 2
rank 0 put [3 3] to rank 3
rank 0 Get_accumulate [10 10] to rank 1, and get result [1 1]
rank 1 get [11 11]
rank 2 get [2 2]
rank 3 get [3 3]
rank 0 put [1 1] to rank 1
rank 0 put [2 2] to rank 2
rank 0 put [3 3] to rank 3
rank 3 get [3 3]
rank 1 get [1 1]
rank 2 get [2 2]
`

// anySize is the output of the examples that take any number of ranks.
var anySize = map[string]string{
	"gather_matmul": `^the product is right; fused: \S+s, gathering first: \S+s\n$`,
	"halo":          `^20 steps on a grid of \[\d+ \d+ \d+\] ranks match a serial run\n$`,
	"hash_table":    `^\d+0 keys were inserted and found\n$`,
	"shared_table":  `^below 10000, 6171 takes the most steps: 261\n$`,
	"work_stealing": `^9592 primes; \d+ of 200 tasks were stolen\n$`,
}

// environment is this process's, with only the given settings for Oriel.
func environment(settings ...string) []string {
	return append(slices.DeleteFunc(os.Environ(), func(s string) bool { return strings.HasPrefix(s, "ORIEL_") }), settings...)
}

func run(t *testing.T, program string, settings ...string) (output string, err error) {
	return runWith(t, []string{program}, settings...)
}

func runWith(t *testing.T, command []string, settings ...string) (output string, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), deadline)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env, cmd.WaitDelay = environment(settings...), time.Second
	printed, err := cmd.CombinedOutput()
	return string(printed), err
}

// check needs no more than success from an example that it doesn't know, since each checks its own results.
func check(t *testing.T, name, program string, settings ...string) {
	t.Run(strings.Join(settings, ","), func(t *testing.T) {
		output, err := run(t, program, settings...)
		require.NoError(t, err, output)
		if name == "mpi3_rma" {
			assert.ElementsMatch(t, strings.Split(mpi3RMA, "\n"), strings.Split(output, "\n"))
		} else {
			assert.Regexp(t, anySize[name], output)
			assert.NotEmpty(t, output)
		}
	})
}

func TestExamples(t *testing.T) {
	if os.Getenv("ORIEL_TEST_EXEC") != "" {
		t.Skip("the examples start copies of themselves, which an emulator can't follow")
	}
	mains, err := filepath.Glob("*/main.go")
	require.NoError(t, err)
	require.Greater(t, len(mains), len(anySize))
	bin := t.TempDir()
	ctx, cancel := context.WithTimeout(t.Context(), 5*deadline)
	defer cancel()
	output, err := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", bin, "./...").CombinedOutput()
	require.NoError(t, err, "%s", output)

	for _, main := range mains {
		name := filepath.Dir(main)
		program := filepath.Join(bin, name)
		t.Run(name, func(t *testing.T) {
			if name == "kv_store" {
				testService(t, program)
				return
			}
			if name == "gpu_matmul" && gpu.Available() != nil {
				output, err := run(t, program)
				require.Error(t, err, output)
				assert.Equal(t, 1, strings.Count(output, "gpu.Open"), output)
				t.Skip("the rest needs a GPU: ", gpu.Available())
			}
			for _, engine := range []string{"ORIEL_ENGINE=auto", "ORIEL_ENGINE=tcp"} {
				check(t, name, program, engine)
				check(t, name, program, engine, "ORIEL_CHECK=1")
			}
			if pattern, ok := anySize[name]; ok {
				for _, ranks := range []int{1, 7} {
					check(t, name, program, fmt.Sprint("ORIEL_NP=", ranks))
				}
				t.Run("two hosts", func(t *testing.T) { assert.Regexp(t, pattern, runOnTwoHosts(t, program)) })
			}
		})
	}
	t.Run("halo restarts", func(t *testing.T) { haloRestarts(t, filepath.Join(bin, "halo")) })
	t.Run("mpi3_rma needs 4 ranks", func(t *testing.T) {
		output, err := run(t, filepath.Join(bin, "mpi3_rma"), "ORIEL_NP=3")
		var exit *exec.ExitError
		require.ErrorAs(t, err, &exit, output)
		assert.Equal(t, 1, exit.ExitCode())
		assert.Equal(t, 1, strings.Count(output, "this example needs 4 ranks, and has 3"), output)
	})
}

func haloRestarts(t *testing.T, program string) {
	file := filepath.Join(t.TempDir(), "heat.dat")
	for i, grid := range [][3]int{{2, 2, 2}, {5, 1, 1}, {3, 2, 1}} {
		output, err := runWith(t, []string{program, file}, fmt.Sprint("ORIEL_NP=", grid[0]*grid[1]*grid[2]))
		require.NoError(t, err, output)
		assert.Equal(t, fmt.Sprintf("%d steps on a grid of %v ranks match a serial run\n", 20*(i+1), grid), output)
	}
	whole, err := os.ReadFile(file)
	require.NoError(t, err)
	for complaint, contents := range map[string]string{
		"unexpected EOF":      string(whole[:len(whole)-1]),
		"is not a checkpoint": "somebody's notes, which must not be lost",
	} {
		require.NoError(t, os.WriteFile(file, []byte(contents), 0o600))
		output, err := runWith(t, []string{program, file})
		assert.Error(t, err)
		assert.Contains(t, output, complaint)
		kept, err := os.ReadFile(file)
		assert.True(t, err == nil && string(kept) == contents, "the file is left alone")
	}
}
