//go:build linux

package e2e

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

var everyFailure = flag.Bool("every-failure", false, "try each cause of failure at every moment, and not at one that varies")

// cause is a way for a rank to fail.
type cause struct {
	name    string
	strike  func(world *mpi.Comm) error
	status  int
	message string // after "rank N "
	mute    bool   // the process just ends, and only a launcher can know how
}

var errDisk = errors.New("the disk is full")

var causes = []cause{
	{"error", func(*mpi.Comm) error { return errDisk }, 1, "failed: the disk is full$", false},
	{"panic", func(*mpi.Comm) error { panic("out of ideas") }, 1, "failed: panic: out of ideas", false},
	{"abort", func(c *mpi.Comm) error { c.Abort(7); return nil }, 7, `failed: it called Abort\(7\)$`, false},
	{"fatal", func(c *mpi.Comm) error {
		c.SetErrhandler(mpi.ErrorsAreFatal)
		_ = c.Free()
		return nil
	}, 1, `failed: \S+/failure_test.go:\d+: mpi.Free: .*MPI_ERR_COMM`, false},
	{"kill", func(*mpi.Comm) error { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL); select {} }, 137, "was killed by SIGKILL", true},
	{"exit3", func(*mpi.Comm) error { os.Exit(3); return nil }, 3, "exited with status 3$", true},
	{"exit0", func(*mpi.Comm) error { os.Exit(0); return nil }, 1, "exited without calling Finalize$", true},
}

const muteMessage = "failed: (its process ended before Finalize|contact with it was lost)"

var moments = []string{"barrier", "lock", "transfer", "finalize"}

// approach brings the victim to the moment of its failure, and has the others wait for it there.
func approach(world *mpi.Comm, moment string, victim int) error {
	const size = 1 << 20
	w, err := win.Allocate(2*size*world.Size(), size, nil, world)
	if err != nil {
		return err
	}
	me, neighbour := world.Rank(), (victim+1)%world.Size()
	if moment == "lock" && me == victim {
		err = w.Lock(neighbour, epoch.Exclusive)
	}
	if err := cmp.Or(err, world.Barrier()); err != nil {
		return err
	}
	switch {
	case me == victim && moment == "transfer":
		err = w.LockAll()
		for i := range 3 * world.Size() {
			if rank := i % world.Size(); err == nil {
				_, err = w.Raccumulate(mpi.Buf(make([]byte, size)), rank, 2*me, mpi.Replace)
			}
		}
		return cmp.Or(err, w.Flush(neighbour))
	case me == victim:
		time.Sleep(10 * time.Millisecond) // so that the others are likely asleep; they need not be
		return err
	case moment == "lock":
		return w.Lock(neighbour, epoch.Shared)
	case moment == "finalize":
		return mpi.Finalize(world)
	case moment == "compute":
		select {}
	case moment == "transfer":
		out, in := mpi.Buf(make([]byte, size)), mpi.Buf(make([]byte, size))
		for err = w.LockAll(); err == nil; {
			err = cmp.Or(w.Put(out, victim, 2*me), w.Get(in, victim, 2*me+1), w.Flush(victim))
			if w.Engine(victim) == backend.Direct { // which waits for nobody
				return cmp.Or(err, world.Barrier())
			}
		}
		return err
	}
	return world.Barrier()
}

// fail takes a cause's index, a moment and the victim.
func fail(world *mpi.Comm, args []string) error {
	err := approach(world, args[1], number(args[2]))
	if world.Rank() == number(args[2]) && err == nil {
		fmt.Println("failing at", time.Now().UnixNano())
		return causes[number(args[0])].strike(world)
	}
	fmt.Println("survivor:", err)
	return err
}

// failAfterInit is fail in a program that deals with errors itself.
func failAfterInit(args []string) {
	if errors.Is(fail(mpi.Must(mpi.Init()), args), mpi.ErrProcFailed) {
		os.Exit(42)
	}
}

func failure(name, moment string, victim int) []string {
	for i, c := range causes {
		if c.name == name {
			return []string{strconv.Itoa(i), moment, strconv.Itoa(victim)}
		}
	}
	panic("no cause is called " + name)
}

func (s setup) startFailing(t testing.TB, cause, moment string, victim int) *job {
	return s.start(t, 4, append([]string{"fail"}, failure(cause, moment, victim)...)...)
}

func (j *job) sinceFailure() time.Duration {
	return time.Since(time.Unix(0, int64(number(j.await(1, `failing at (\d+)`)[0][1]))))
}

func checkEnding(t *testing.T, s setup, c cause, moment string, victim int) *job {
	j := s.startFailing(t, c.name, moment, victim)
	statuses := j.wait()
	assert.Less(t, j.sinceFailure(), time.Second+slack)
	if c.mute && s.rendezvous {
		c.status, c.message, statuses[victim] = 1, muteMessage, 1
	}
	assert.Regexp(t, fmt.Sprintf("^rank %d %s", victim, c.message), j.message())
	for _, status := range statuses {
		assert.Equal(t, c.status, status, "%s", j)
	}
	return j
}

func TestFailureEndsTheJob(t *testing.T) {
	t.Parallel()
	for i, s := range allSetups() {
		for k, c := range causes {
			for m, moment := range moments {
				if victim := (i + 2*k + m/2) % 4; *everyFailure || m == (i+k)%len(moments) {
					inParallel(t, fmt.Sprintf("%v/%s/%s", s, c.name, moment), func(t *testing.T) {
						j := checkEnding(t, s, c, moment, victim)
						survivors := j.lines("survivor: .*")
						assert.NotEmpty(t, survivors, "%s", j)
						for _, line := range survivors {
							assert.Regexp(t, fmt.Sprintf(`rank %d of the job has failed: .*PROC_FAILED`, victim), line[0])
						}
					})
				}
			}
		}
	}
}

func TestFailureEndsRanksThatMakeNoCalls(t *testing.T) {
	t.Parallel()
	for _, s := range []setup{{}, {rendezvous: true}, {rendezvous: true, twoHosts: true}} {
		for _, c := range []cause{causes[0], causes[4]} {
			inParallel(t, fmt.Sprintf("%v/%s", s, c.name), func(t *testing.T) { checkEnding(t, s, c, "compute", 3) })
		}
	}
}

// With Init and no launcher nothing ends the survivors, so each one's call must return.
func TestEveryWaitingCallReturnsErrProcFailed(t *testing.T) {
	t.Parallel()
	for _, s := range placements(true) {
		for victim, moment := range moments {
			inParallel(t, fmt.Sprintf("%v/%s", s, moment), func(t *testing.T) {
				j := s.start(t, 4, append([]string{"fail-init"}, failure("kill", moment, victim)...)...)
				assert.ElementsMatch(t, []int{137, 42, 42, 42}, j.wait(), "%s", j)
			})
		}
	}
}

func TestRunReturnsTheFirstFailure(t *testing.T) {
	t.Parallel()
	ranktest.Each(t, 4, func(t *testing.T, mode ranktest.Mode) {
		for victim, c := range causes[:4] {
			for _, moment := range moments {
				survivors := make([]error, 4)
				err := ranktest.Job(t, mode, 4, func(world *mpi.Comm) error {
					if err := approach(world, moment, victim); err != nil || world.Rank() != victim {
						survivors[world.Rank()] = err
						return err
					}
					return c.strike(world)
				}, ranktest.Deadline(deadline)).Err
				require.Error(t, err)
				assert.Regexp(t, fmt.Sprintf("^rank %d %s", victim, c.message), err.Error(), moment)
				assert.Equal(t, c.name == "error", errors.Is(err, errDisk))
				for rank, err := range survivors {
					assert.Equal(t, rank != victim, errors.Is(err, mpi.ErrProcFailed), "%s in %s: rank %d: %v", c.name, moment, rank, err)
				}
			}
		}
	}, ranktest.Only(ranktest.Goroutines))
}

// Whichever ranks go together, one of the rest speaks.
func TestSeveralDeathsGiveOneMessage(t *testing.T) {
	t.Parallel()
	for _, s := range []setup{{rendezvous: true}, {rendezvous: true, twoHosts: true}} {
		inParallel(t, s.String(), func(t *testing.T) {
			j := s.start(t, 4, "hold")
			pids := j.pids(4)
			for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
				require.NoError(t, cmp.Or(syscall.Kill(pids[0], signal), syscall.Kill(pids[1], signal)))
			}
			assert.Equal(t, []int{137, 137, 1, 1}, j.wait())
			assert.Regexp(t, "^rank [01] "+muteMessage, j.message())
		})
	}
}

func TestSilentHostIsNoticed(t *testing.T) {
	t.Parallel()
	const timeout = 2 * time.Second
	for _, rendezvous := range []bool{false, true} {
		s := setup{rendezvous: rendezvous, twoHosts: true, env: []string{fmt.Sprint("ORIEL_PEER_TIMEOUT=", timeout)}}
		inParallel(t, s.String(), func(t *testing.T) {
			s.network = ranktest.NewNetwork(t)
			j := s.start(t, 4, "hold")
			j.pids(4)
			s.network.Shell(t, 1, "ip link set eth0 down")
			cut := time.Now()
			assert.NotContains(t, j.wait(), 0)
			assert.Less(t, time.Since(cut), timeout+time.Second+slack)
			if !rendezvous {
				assert.Regexp(t, `^rank ([01] failed: contact .* rank [23] reports|[23] failed: contact .* rank [01] reports): the TCP connection .* has ended: `, j.message())
				return
			}
			for _, otherHost := range []string{"[01]", "[23]"} {
				assert.Len(t, j.lines("oriel: rank "+otherHost+" failed: contact with it was lost: .*"), 1, "%s", j)
			}
		})
	}
}

// late is hold, but rank 2 of a launcher's never calls Main.
func late(args []string) {
	if os.Getenv("PMI_RANK") == "2" {
		time.Sleep(deadline)
	}
	managed(hold)(args)
}

func TestStartTimeoutNamesTheAbsentRank(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]setup{
		"run":            {absent: []int{2}},
		"rendezvous":     {absent: []int{2}, rendezvous: true},
		"without rank 0": {absent: []int{0}, rendezvous: true},
	} {
		inParallel(t, name, func(t *testing.T) {
			s.env = []string{"ORIEL_START_TIMEOUT=1.5"}
			j := s.start(t, 3, "late")
			started := time.Now()
			assert.NotContains(t, j.wait(), 0)
			assert.Less(t, time.Since(started), 2*time.Second+slack)
			assert.Regexp(t, fmt.Sprintf(`rank %d .*within 1.5s \(ORIEL_START_TIMEOUT\)`, s.absent[0]), j.String())
			if !s.rendezvous {
				j.message()
			}
		})
	}
}

func TestEndedLauncherLeavesNothing(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
		for _, launcher := range []string{"oriel run", "own copies"} {
			inParallel(t, fmt.Sprintf("%s/%v", launcher, signal), func(t *testing.T) {
				dir := t.TempDir()
				j, command := newJob(t), []string{self, "hold"}
				if launcher == "oriel run" {
					command = append([]string{built(t, "oriel"), "run"}, command...)
				}
				j.spawn([]string{programMarker + "=1", "ORIEL_NP=3", "ORIEL_ENGINE=tcp", "TMPDIR=" + dir}, command...)
				pids := j.pids(3)
				for _, pid := range pids {
					// Sockets and memory with no name go with their last process.
					for _, file := range descriptors(pid) {
						assert.NotRegexp(t, "^/(tmp|run|var|dev/shm)/", file)
					}
					assert.Empty(t, socketFiles(pid))
				}
				require.NoError(t, j.cmds[0].Process.Signal(signal))
				assert.Equal(t, []int{128 + int(signal)}, j.wait(), "%s", j)
				assert.Empty(t, j.lines("oriel: .*"))
				for _, pid := range pids {
					assert.Eventually(t, func() bool { return !alive(pid) }, time.Second+slack, 5*time.Millisecond)
				}
				assert.Empty(t, mpi.Must(os.ReadDir(dir)))
			})
		}
	}
}

const chatterLines, chatterPieces = 50, 40

// chatter writes each of its lines in many pieces.
func chatter(world *mpi.Comm, _ []string) error {
	for line := range chatterLines {
		stream := []*os.File{os.Stdout, os.Stderr}[line%2]
		for range chatterPieces {
			fmt.Fprint(stream, strings.Repeat(strconv.Itoa(world.Rank()), 200))
		}
		fmt.Fprintln(stream)
	}
	return nil
}

func TestLinesNeverInterleave(t *testing.T) {
	t.Parallel()
	j := setup{}.start(t, 4, "chatter")
	j.succeeds()
	counts := map[string]int{}
	for line := range strings.Lines(j.String()) {
		counts[line]++
	}
	for rank := range 4 {
		assert.Equal(t, chatterLines, counts[strings.Repeat(strconv.Itoa(rank), 200*chatterPieces)+"\n"])
	}
}
