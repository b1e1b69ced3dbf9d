package ranktest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Rig is the folder of the programs that .ci/verbs has built, if this is the first guest of .ci/rig. The two hosts of a job are then the guests.
func Rig() string { return os.Getenv("ORIEL_TEST_RIG") }

// OnGuests is the command that starts a job with the lower half of n ranks on this guest, and the rest on the other.
func OnGuests(ctx context.Context, n int, env []string, command ...string) *exec.Cmd {
	args := []string{"run", "--no-copy", "--hosts", fmt.Sprintf("localhost:%d,guest1:%d", (n+1)/2, n/2)}
	for _, setting := range append(slices.Clip(env), "LD_LIBRARY_PATH="+os.Getenv("LD_LIBRARY_PATH")) {
		args = append(args, "-x", setting)
	}
	cmd := exec.CommandContext(ctx, Rig()+"/oriel", append(args, command...)...)
	cmd.WaitDelay = time.Second
	return cmd
}

func runOnGuests(t *testing.T, n int, deadline time.Duration, env, command []string) Result {
	t.Helper()
	cmd := OnGuests(t.Context(), n, env, append([]string{"--timeout", deadline.String(), "--"}, command...)...)
	output, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		require.NoError(t, err)
	}
	require.NotContains(t, string(output), "use TCP", "the job would pass without the card")
	return Result{Status: cmd.ProcessState.ExitCode(), Output: string(output)}
}
