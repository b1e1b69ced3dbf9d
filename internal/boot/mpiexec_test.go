package boot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// actAsRank is what this test binary does when a launcher runs it.
func actAsRank(role string) error {
	job, err := join()
	if role == "child" {
		if job != nil {
			return errors.New("a rank's child took itself for a rank")
		}
		return err
	}
	if err != nil {
		return err
	}
	if err := exchange(job); err != nil {
		return err
	}
	if role == "abort" {
		if job.Rank() == 1 {
			fmt.Fprintln(os.Stderr, "rank 1 gives up")
			job.Abort(7)
			os.Exit(7)
		}
		time.Sleep(time.Hour)
	}
	child := exec.Command(os.Args[0])
	child.Env = append(os.Environ(), "ORIEL_TEST_ROLE=child")
	if out, err := child.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	fmt.Printf("rank %d of %d\n", job.Rank(), job.Size())
	return job.Close()
}

// findLauncher looks for an MPI's mpiexec under its Debian name, and in the user's cache.
func findLauncher(t *testing.T, mpi string) string {
	cache, _ := os.UserCacheDir()
	for _, name := range []string{filepath.Join(cache, "oriel-peers", mpi, "bin", "mpiexec"), "mpiexec." + mpi} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	require.NotEqual(t, "true", os.Getenv("CI"), "%s is not installed", mpi)
	t.Skipf("%s is not installed", mpi)
	return ""
}

func TestRealLaunchers(t *testing.T) {
	for _, command := range []string{
		"mpich",
		"mpich -pmi-port -hosts 127.0.0.1",
		"openmpi --allow-run-as-root --oversubscribe",
	} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			words := strings.Fields(command)
			launcher := findLauncher(t, words[0])
			run := func(role string) (output string, status int) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				cmd := exec.CommandContext(ctx, launcher, append(words[1:], "-n", "3", os.Args[0])...)
				cmd.Env = append(os.Environ(), "ORIEL_TEST_ROLE="+role, "GORACE=atexit_sleep_ms=0")
				cmd.WaitDelay = time.Second
				out, _ := cmd.CombinedOutput()
				return string(out), cmd.ProcessState.ExitCode()
			}
			output, status := run("exchange")
			require.Zero(t, status, output)
			for rank := range 3 {
				assert.Contains(t, output, fmt.Sprintf("rank %d of 3\n", rank))
			}
			output, status = run("abort")
			assert.Equal(t, 7, status, output)
			assert.Contains(t, output, "rank 1 gives up")
		})
	}
}
