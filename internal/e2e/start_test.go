//go:build linux

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// dawdle is hold, but the rank that it is given joins only after SIGCONT.
func dawdle(args []string) {
	resumed := make(chan os.Signal, 1)
	signal.Notify(resumed, syscall.SIGCONT)
	rank := cmp.Or(os.Getenv("PMI_RANK"), os.Getenv("ORIEL_RANK"))
	fmt.Printf("rank %s is process %d\n", rank, os.Getpid())
	if rank == args[0] {
		<-resumed
		time.Sleep(100 * time.Millisecond) // in which a timeout that counted the stop would end the job
	}
	managed(hold)(nil)
}

func TestTimeSpentStoppedIsNoSilence(t *testing.T) {
	t.Parallel()
	const timeout = 3 * time.Second
	env := []string{fmt.Sprint("ORIEL_START_TIMEOUT=", timeout)}
	jobs := map[string]*job{}
	stopped := map[string][]int{}
	suspend := func(name string, j *job) {
		pids := j.pids(3)
		time.Sleep(100 * time.Millisecond) // so that the others are likely waiting; they need not be
		for _, cmd := range j.cmds {
			if !slices.Contains(pids, cmd.Process.Pid) {
				pids = append(pids, cmd.Process.Pid)
			}
		}
		if name == "run" { // which stops its ranks itself
			j.signal(syscall.SIGTSTP)
		} else {
			signalAll(t, pids, syscall.SIGSTOP)
		}
		awaitStopped(t, true, pids...)
		jobs[name], stopped[name] = j, pids
	}
	suspend("run", setup{env: env}.start(t, 3, "dawdle", "2"))
	suspend("rendezvous", setup{env: env, rendezvous: true}.start(t, 3, "dawdle", "2"))
	suspend("without rank 0", setup{env: env, rendezvous: true}.start(t, 3, "dawdle", "0"))
	t.Run("mpich", func(sub *testing.T) {
		j := newJob(t)
		j.spawn(append(env, programMarker+"=1"), findLauncher(sub, "mpich"), "-n", "3", self, "dawdle", "2")
		suspend("mpich", j)
	})

	time.Sleep(timeout + 1200*time.Millisecond) // a rank gives its launcher a second more
	for name, j := range jobs {
		if name == "run" {
			j.signal(syscall.SIGCONT)
		} else {
			signalAll(t, stopped[name], syscall.SIGCONT)
		}
		j.succeeds()
	}
}

func signalAll(t *testing.T, pids []int, sig syscall.Signal) {
	for _, pid := range pids {
		require.NoError(t, syscall.Kill(pid, sig))
	}
}

func TestTorchrunsVariablesGiveOneJobOrARefusal(t *testing.T) {
	t.Parallel()
	start := func(env ...string) *job {
		j := newJob(t)
		for rank := range 2 {
			j.spawn(slices.Concat(env, []string{
				programMarker + "=1", fmt.Sprint("RANK=", rank), "WORLD_SIZE=2", "MASTER_ADDR=127.0.0.1", "TORCHELASTIC_RUN_ID=none",
			}), self, "hold")
		}
		return j
	}
	j := start()
	assert.Equal(t, []int{1, 1}, j.wait())
	assert.Len(t, j.lines("oriel: .*torchrun started this process .* set ORIEL_ADDR .* and ORIEL_TOKEN .*"), 2, "%s", j)

	j = start("ORIEL_ADDR="+freeAddress(t), "ORIEL_TOKEN="+token)
	j.succeeds()
	assert.Len(t, j.lines("rank 1 is process .*"), 1, "%s", j)
}
