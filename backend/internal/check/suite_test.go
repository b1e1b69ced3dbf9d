package check_test

// The suite is pairs of small programs: a racy one, and a clean twin. The verdicts are model-labelled: each pair is a way to
// synchronise, done wrongly or rightly, between two accesses that conflict. A job runs all of them, each on bytes of its own.

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
	"github.com/oriel-rma/oriel/win"
)

// The settings are variables and not flags, so that they reach the processes of a job.
var (
	suiteRuns = setting("ORIEL_TEST_RUNS", 1)                     // how often a job runs the suite
	programs  = setting("ORIEL_TEST_PROGRAMS", 40)                // how many are generated, with the seeds from 0 on
	only      = regexp.MustCompile(os.Getenv("ORIEL_TEST_PAIRS")) // the names of those to run
)

func setting(name string, byDefault int) int {
	return mpi.Must(strconv.Atoi(cmp.Or(os.Getenv(name), strconv.Itoa(byDefault))))
}

// pair is a racy program and its clean twin. Each rank runs body.
type pair struct {
	name string
	body func(*trial)
	// plain says that one access is a load or a store, which only the race detector sees.
	plain bool
	// clean says that there is no racy program.
	clean bool
}

// owner is the rank whose memory is accessed. Ranks 0 and 1 are origins.
const owner = 2

// A trial has this many words on each rank, all zero at first: four for data, and then its flags.
const trialWords, flagWord = 16, 4

// stage is what a job's trials share.
type stage struct {
	world   *mpi.Comm
	rank    int
	pe      *shmem.PE
	mutex   *win.Mutex
	windows [3]*win.Win // allocated, created, and created over the same memory as the second
	memory  [3][]int64
	sym     []int64
	without [ranks]*mpi.Comm // by the rank that is set apart from the others
	trials  int
}

func newStage(world *mpi.Comm, trials int) *stage {
	s := &stage{world: world, rank: world.Rank(), pe: mpi.Must(shmem.Open(world)), mutex: mpi.Must(win.NewMutex(world))}
	s.sym = mpi.Must(shmem.Malloc[int64](s.pe, trials*trialWords))
	s.windows[0] = mpi.Must(win.Allocate(8*len(s.sym), 1, nil, world))
	s.memory[0], s.memory[1] = mpi.View[int64](s.windows[0].Memory()), make([]int64, len(s.sym))
	s.memory[2] = s.memory[1]
	for i := 1; i < len(s.windows); i++ {
		s.windows[i] = mpi.Must(win.Create(mpi.Buf(s.memory[i]), 1, nil, world))
	}
	for apart := range s.without {
		s.without[apart] = mpi.Must(world.Split(min((s.rank+ranks-apart)%ranks, 1), 0))
	}
	return s
}

// trial is one rank's run of one program.
type trial struct {
	*stage
	*win.Win
	racy     bool
	base     int     // the displacement of its first word
	mem, sym []int64 // its words in the window, and in symmetric memory
	errs     chan error
}

// do takes the outcome of any call.
func (t *trial) do(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		t.errs <- err
	}
}

func errorOf[T any](_ T, err error) error { return err }

// at is the displacement of a word.
func (t *trial) at(word int) int { return t.base + 8*word }

// on runs steps on one rank.
func (t *trial) on(rank int, steps ...func()) {
	for _, step := range steps {
		if t.rank == rank {
			step()
		}
	}
}

// either is for the one thing in which the two programs differ.
func either[T any](t *trial, racy, clean T) T {
	if t.racy {
		return racy
	}
	return clean
}

// run reports whether any rank has had a report.
func (s *stage) run(p pair, racy bool, window int) (reported bool, err error) {
	first := s.trials * trialWords
	s.trials++
	t := &trial{
		stage: s, Win: s.windows[window], racy: racy, base: 8 * first, errs: make(chan error, 1<<10),
		mem: s.memory[window][first:][:trialWords], sym: s.sym[first:][:trialWords],
	}
	before := race.Reports()
	p.body(t)
	t.do(s.pe.BarrierAll())
	close(t.errs)
	reported = race.Reports() != before
	for report := range t.errs {
		if reported = true; !errors.Is(report, mpi.ErrRMAConflict) {
			return false, fmt.Errorf("%s: %w", p.name, report)
		} else if !racy {
			fmt.Println(p.name, report)
		}
	}
	return mpi.AllreduceValue(s.world, reported, mpi.Lor)
}

// verdicts runs the pairs in one job, and returns a line for each program. A report of the race detector's would
// fail the test whose process it is in, so even goroutine ranks run in another. Without the detector, only the
// clean twin of a plain pair runs.
func verdicts(t *testing.T, mode ranktest.Mode, pairs []pair, runs int) []verdict {
	t.Setenv("GORACE", "atexit_sleep_ms=0 exitcode=0 suppress_equal_stacks=0 suppress_equal_addresses=0")
	output := inOtherProcesses(t, mode, func(world *mpi.Comm) error {
		s := newStage(world, 2*len(pairs)*runs)
		for run := range runs {
			for i, p := range pairs {
				for _, racy := range []bool{false, true} {
					if racy && (p.clean || p.plain && !race.Enabled) || !only.MatchString(p.name) {
						continue
					}
					reported, err := s.run(p, racy, (i+run)%2)
					if err != nil {
						return err
					}
					if s.rank == 0 {
						fmt.Printf("verdict %d %t %t %q\n", run, racy, reported, p.name)
					}
				}
			}
		}
		return s.pe.Close()
	})
	var all []verdict
	for lines := bufio.NewScanner(strings.NewReader(output)); lines.Scan(); {
		var v verdict
		if _, err := fmt.Sscanf(lines.Text(), "verdict %d %t %t %q", &v.run, &v.racy, &v.reported, &v.name); err == nil {
			all = append(all, v)
		}
	}
	require.NotEmpty(t, all, output)
	var falseAlarms []string
	for _, v := range all {
		if v.reported && !v.racy {
			falseAlarms = append(falseAlarms, v.name)
		}
	}
	reports := regexp.MustCompile(`(?m)^verdict .*\n`).ReplaceAllString(output, "")
	require.Empty(t, falseAlarms, "these clean programs are reported; ORIEL_TEST_PAIRS runs one alone\n%.10000s", reports)
	return all
}

type verdict struct {
	run            int
	racy, reported bool
	name           string
}

const goroutinesMarker = "ORIEL_TEST_GOROUTINES_OF"

// inOtherProcesses runs a job that must succeed, and returns its output.
func inOtherProcesses(t *testing.T, mode ranktest.Mode, body func(*mpi.Comm) error) string {
	if mode.Processes || os.Getenv(goroutinesMarker) == t.Name() {
		result := ranktest.Job(t, mode, ranks, body, ranktest.Deadline(time.Duration(2+suiteRuns)*time.Minute))
		if !mode.Processes && result.Err == nil {
			os.Exit(0)
		}
		require.NoError(t, result.Err)
		require.Zero(t, result.Status, "%s", result.Output[max(len(result.Output)-5000, 0):])
		return result.Output
	}
	require.Empty(t, os.Getenv(goroutinesMarker), "this process is to run another test")
	command := append(strings.Fields(os.Getenv("ORIEL_TEST_EXEC")), os.Args[0], "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Env = append(os.Environ(), goroutinesMarker+"="+t.Name())
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output[max(len(output)-5000, 0):])
	return string(output)
}

// requireFound holds each run to the share of the racy programs that must be reported. Only the race detector may miss one.
func requireFound(t *testing.T, pairs []pair, all []verdict, runs int, share float64) {
	for run := range runs {
		var racy int
		var missed []string
		for _, v := range all {
			if v.run != run || !v.racy {
				continue
			}
			if racy++; !v.reported {
				missed = append(missed, v.name)
				assert.True(t, pairs[slices.IndexFunc(pairs, func(p pair) bool { return p.name == v.name })].plain, "%q is missed", v.name)
			}
		}
		t.Logf("run %d: %d of %d racy programs are found, and none of %d clean ones; missed: %q", run, racy-len(missed), racy, len(all)/runs-racy, missed)
		assert.GreaterOrEqual(t, float64(racy-len(missed)), share*float64(racy))
	}
}

// eachWayToTalk leaves out modes that differ from these only in their engines. Race builds use no engine to move bytes.
func eachWayToTalk(m ranktest.Mode) bool {
	return m.Engine == backend.Auto || m.Engine == backend.TCP && m.Processes && !race.Enabled
}

func TestSuiteOfRaces(t *testing.T) {
	pairs := slices.Concat(windowPairs(), bridgePairs(), bufferPairs(), atomicPairs(), otherPairs)
	require.GreaterOrEqual(t, len(pairs), 150)
	ranktest.Each(t, ranks, func(t *testing.T, mode ranktest.Mode) {
		jobs := 1
		if race.Enabled && !mode.Processes { // it is the cheapest way to see how chance affects the detector
			jobs = 5
		}
		for range jobs {
			requireFound(t, pairs, verdicts(t, mode, pairs, suiteRuns), suiteRuns, 0.97)
		}
	}, ranktest.Only(eachWayToTalk))
}
