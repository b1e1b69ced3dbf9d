//go:build linux

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

const hangRanks = 6

// hang blocks five ranks in five ways. Rank 5, which holds the lock on rank 4, is busy.
func hang(world *mpi.Comm, _ []string) error {
	world.SetErrhandler(mpi.ErrorsAreFatal)
	me, busy := world.Rank(), mpi.Must(world.Group().Incl(5))
	color := mpi.Undefined
	if me == 1 || me == 5 {
		color = 0
	}
	pair, w := mpi.Must(world.Split(color, 0)), mpi.Must(win.Allocate(8, 1, nil, world))
	if me == 5 {
		_ = w.Lock(4, epoch.Exclusive)
	}
	_ = world.Barrier()
	announce(world)
	switch me {
	case 0:
		_, _ = world.Recv(mpi.Buffer{}, 1, 0) // hangs 0
	case 1:
		_ = pair.Barrier() // hangs 1
	case 2:
		_ = w.Lock(4, epoch.Shared) // hangs 2
	case 3:
		_ = w.Post(busy)
		_ = w.Wait() // hangs 3
	case 4:
		_ = mpi.Finalize(world) // hangs 4
	}
	time.Sleep(deadline)
	return nil
}

// explanations is what each rank of hang should say.
func explanations() []string {
	source := string(mpi.Must(os.ReadFile("hang_test.go")))
	blocked := func(rank int, call, waits string) string {
		before, _, _ := strings.Cut(source, "// hangs "+strconv.Itoa(rank))
		return fmt.Sprintf(`oriel: rank %d: blocked in %s at \S*/hang_test.go:%d: waits for %s`, rank, call, strings.Count(before, "\n")+1, waits)
	}
	return []string{
		blocked(0, "mpi.Recv", "a message.* rank 1"),
		blocked(1, "mpi.Barrier", ".* rank 5"),
		blocked(2, "win.Lock", ".*lock.* rank 4.*"),
		blocked(3, "win.Wait", "a Complete.* rank 5"),
		blocked(4, "mpi.Finalize", "every rank to call Finalize.* rank [0-35]"),
		"oriel: rank 5: not blocked in any call.*",
	}
}

func (j *job) explainsItself() {
	for _, pattern := range explanations() {
		assert.Len(j.t, j.lines(pattern), 1, "%s in:\n%s", pattern, j)
	}
}

// awaitSleep returns once no thread of the processes has run for several looks in a row.
func awaitSleep(t *testing.T, pids []int) {
	quiet := 0
	require.Eventually(t, func() bool {
		quiet++
		for _, pid := range pids {
			for _, thread := range mpi.Must(os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))) {
				if strings.Contains(procFile(pid, "task/"+thread.Name()+"/stat"), ") R ") {
					quiet = 0
				}
			}
		}
		return quiet >= 3
	}, deadline, 10*time.Millisecond)
}

func TestSIGQUITExplainsAHang(t *testing.T) {
	t.Parallel()
	for _, s := range append(placements(false), setup{rendezvous: true}) {
		inParallel(t, s.String(), func(t *testing.T) {
			j := s.start(t, hangRanks, "hang")
			awaitSleep(t, j.pids(hangRanks))
			for _, cmd := range j.cmds {
				require.NoError(t, cmd.Process.Signal(syscall.SIGQUIT))
			}
			assert.Contains(t, j.wait(), 128+int(syscall.SIGQUIT))
			j.explainsItself()
		})
	}
}

func TestTimeoutExplainsAHang(t *testing.T) {
	t.Parallel()
	j := setup{flags: []string{"--timeout", "3"}}.start(t, hangRanks, "hang")
	assert.Equal(t, []int{124}, j.wait())
	j.explainsItself()
	assert.Len(t, j.lines("oriel: the job was stopped at its timeout of 3s"), 1)
}

func TestTimeoutExplainsAStartThatHangs(t *testing.T) {
	t.Parallel()
	j := setup{flags: []string{"--timeout", "2"}}.start(t, 3, "late")
	assert.Equal(t, []int{124}, j.wait())
	assert.Len(t, j.lines(`oriel: rank [01]: blocked in mpi.Main at \S*/main_test.go:\d+: waits for every rank to start`), 2, "%s", j)
}

func TestDeadlineExplainsAHangUnderRun(t *testing.T) {
	const marker = "ORIEL_TEST_HANG"
	if os.Getenv(marker) != "" {
		require.NoError(t, mpi.Run(hangRanks, func(world *mpi.Comm) error { return hang(world, nil) }))
	}
	t.Parallel()
	j := newJob(t)
	j.spawn([]string{marker + "=1", "TMPDIR=" + t.TempDir()}, self, "-test.run=^"+t.Name()+"$", "-test.timeout=3s")
	assert.NotContains(t, j.wait(), 0)
	j.explainsItself()
}

// needs is calls that can't end without the rank gone, which goes straight to Finalize.
var needs = map[string]func(c *mpi.Comm, w *win.Win, gone int) error{
	"Barrier": func(c *mpi.Comm, _ *win.Win, _ int) error { return c.Barrier() },
	"Ibarrier": func(c *mpi.Comm, _ *win.Win, _ int) error {
		r, err := c.Ibarrier()
		return cmp.Or(err, r.Wait())
	},
	"Bcast": func(c *mpi.Comm, _ *win.Win, gone int) error { return c.Bcast(mpi.Val(new(0)), gone) },
	"Allreduce": func(c *mpi.Comm, _ *win.Win, _ int) error {
		return c.Allreduce(mpi.InPlace(), mpi.Val(new(0)), mpi.Sum)
	},
	"Allocate": func(c *mpi.Comm, _ *win.Win, _ int) error { return errorOf(win.Allocate(8, 1, nil, c)) },
	"Recv":     func(c *mpi.Comm, _ *win.Win, gone int) error { return errorOf(c.Recv(mpi.Buffer{}, gone, 0)) },
	"Probe":    func(c *mpi.Comm, _ *win.Win, gone int) error { return errorOf(c.Probe(gone, 0)) },
	"Send":     func(c *mpi.Comm, _ *win.Win, gone int) error { return c.Send(mpi.Buf(make([]byte, 1<<20)), gone, 0) },
	"Fence":    func(_ *mpi.Comm, w *win.Win, _ int) error { return w.Fence() },
	"Free":     func(_ *mpi.Comm, w *win.Win, _ int) error { return w.Free() },
	"Wait": func(c *mpi.Comm, w *win.Win, gone int) error {
		return cmp.Or(w.Post(mpi.Must(c.Group().Incl(gone))), w.Wait())
	},
	"Complete": func(c *mpi.Comm, w *win.Win, gone int) error {
		return cmp.Or(w.Start(mpi.Must(c.Group().Incl(gone))), w.Put(mpi.Val(new(0)), gone, 0), w.Complete())
	},
}

func errorOf[T any](_ T, err error) error { return err }

// leave takes a name in needs, and the rank that leaves.
func leave(world *mpi.Comm, args []string) error {
	w, err := win.Allocate(8, 1, nil, world)
	if err != nil || world.Rank() == number(args[1]) {
		return err
	}
	return needs[args[0]](world, w, number(args[1]))
}

func TestEarlyFinalizeIsAnError(t *testing.T) {
	t.Parallel()
	for i, mode := range ranktest.Modes() {
		for call := range needs {
			gone := (i + len(call)) % 3
			args, want := []string{call, strconv.Itoa(gone)}, fmt.Sprintf(`rank %d of the job has called Finalize.*PROC_FAILED`, gone)
			inParallel(t, fmt.Sprintf("%v/%s", mode, call), func(t *testing.T) {
				if !mode.Processes {
					err := ranktest.Job(t, mode, 3, func(world *mpi.Comm) error { return leave(world, args) }, ranktest.Deadline(deadline)).Err
					require.ErrorIs(t, err, mpi.ErrProcFailed)
					assert.Regexp(t, want, err.Error())
					return
				}
				j := setup{engine: mode.Engine, twoHosts: mode.Hosts > 1}.start(t, 3, append([]string{"leave"}, args...)...)
				assert.Equal(t, []int{1}, j.wait())
				// Both other ranks fail, and each host reports its first.
				messages := j.lines("oriel: .*")
				assert.Contains(t, []int{1, mode.Hosts}, len(messages), "%s", j)
				for _, message := range messages {
					assert.Regexp(t, want, message[0])
				}
			})
		}
	}
}
