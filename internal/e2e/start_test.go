//go:build linux

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/mpi"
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

func runTwice([]string) {
	for range 2 {
		_ = mpi.Run(2, func(*mpi.Comm) error { return nil })
	}
}

func TestMistypedVariableGivesOneWarning(t *testing.T) {
	t.Parallel()
	env := []string{programMarker + "=1", "ORIEL_CHEK=1", "oriel_np=2"}
	alone := func(command ...string) *job {
		j := newJob(t)
		j.spawn(env, command...)
		return j
	}
	for name, j := range map[string]*job{
		"one rank":   alone(self, "hold"),
		"own copies": alone("env", "ORIEL_NP=2", self, "hold"),
		"mpi.Run":    alone(self, "run-twice"),
		"oriel run":  setup{env: env}.start(t, 2, "hold"),
		"rendezvous": setup{env: env, rendezvous: true}.start(t, 2, "hold"),
	} {
		j.succeeds()
		assert.Len(t, j.lines("oriel: .*"), 2, "%s: %s", name, j)
		assert.Len(t, j.lines("oriel: warning: (ORIEL_CHEK .* ORIEL_CHECK|oriel_np .* ORIEL_NP)"), 2, name)
	}
}

// A shell from srun --pty is such a task.
func TestLoneTaskSaysHowToGetMoreRanks(t *testing.T) {
	t.Parallel()
	start := func(command ...string) *job {
		j := newJob(t)
		j.spawn([]string{programMarker + "=1", "ORIEL_NP=4"}, slices.Concat([]string{findLauncher(t, "mpich"), "-n", "1"}, command, []string{self, "hold"})...)
		j.succeeds()
		return j
	}
	j := start()
	assert.Len(t, j.lines("rank . is process .*"), 1)
	assert.Regexp(t, "^warning: ORIEL_NP=4 is ignored.* use oriel run -n 4 ", j.message())

	j = start(built(t, "oriel"), "run", "-n", "4")
	assert.Len(t, j.lines("rank . is process .*"), 4)
	assert.Empty(t, j.lines("oriel: .*"))
}

// failAll has every rank fail by itself, with a message longer than a line of PMI.
func failAll(world *mpi.Comm, _ []string) error {
	_ = world.Barrier()
	return fmt.Errorf("disk %d is full\n%s", world.Rank(), strings.Repeat("x", 5000))
}

func TestHostsThatFailAtOnceGiveOneMessage(t *testing.T) {
	t.Parallel()
	for _, s := range []setup{{twoHosts: true}, {twoHosts: true, rendezvous: true}} {
		inParallel(t, s.String(), func(t *testing.T) {
			j := s.start(t, 2, "fail-all")
			assert.NotContains(t, j.wait(), 0)
			assert.Regexp(t, "^rank (0 failed: disk 0|1 failed: disk 1) is full$", j.message())
			assert.Contains(t, j.String(), "full\n"+strings.Repeat("x", 5000)+"\n")
		})
	}
}
