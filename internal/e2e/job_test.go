//go:build linux

package e2e

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/ranktest"
)

const (
	deadline = 50 * time.Second // for anything; less than Oriel's own timeouts
	token    = "a-token-for-tests"

	// neverSpin is for jobs of many thousand waits, which run beside other tests:
	// on a busy machine each yield of a spinning rank costs it a whole time slice.
	neverSpin = "ORIEL_WAIT=sleep"

	// slack is what a busy machine may add to a time that Oriel promises.
	// BenchmarkEnding measures without it.
	slack = 2 * time.Second
)

// setup is a way to start a job.
type setup struct {
	engine     backend.Engine
	rendezvous bool // or else oriel run
	twoHosts   bool // the lower half of the ranks is on the first

	network *ranktest.Network // of the two hosts; nil makes one
	flags   []string          // for oriel run
	env     []string
	ulimit  string
	absent  []int // ranks that a rendezvous goes without
}

func (s setup) String() string {
	name := "run-" + s.engine.String()
	if s.rendezvous {
		name = "rendezvous-" + s.engine.String()
	}
	if s.twoHosts {
		name += "-hosts"
	}
	return name
}

// placements is every engine on one host, and two hosts.
func placements(rendezvous bool) []setup {
	var all []setup
	for _, mode := range ranktest.Modes() {
		if mode.Processes {
			all = append(all, setup{engine: mode.Engine, twoHosts: mode.Hosts > 1, rendezvous: rendezvous})
		}
	}
	return all
}

// longJobs is the two setups that between them use every engine of a default build.
var longJobs = []setup{{env: []string{neverSpin}}, {env: []string{neverSpin}, twoHosts: true}}

func allSetups() []setup { return append(placements(false), placements(true)...) }

func inParallel(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

// job is the processes that a test started, and all that they have printed.
type job struct {
	t       testing.TB
	cmds    []*exec.Cmd
	stdin   io.Closer // of the first
	running sync.WaitGroup

	mu      sync.Mutex
	output  strings.Builder
	printed chan struct{}
}

func newJob(t testing.TB) *job { return &job{t: t, printed: make(chan struct{}, 1)} }

// start runs one of the programs as n ranks.
func (s setup) start(t testing.TB, n int, program ...string) *job {
	if s.twoHosts && s.network == nil {
		s.network = ranktest.NewNetwork(t)
	}
	j := newJob(t)
	env := append([]string{programMarker + "=1", "ORIEL_ENGINE=" + s.engine.String()}, s.env...)
	command := append([]string{self}, program...)
	if s.twoHosts {
		command = append(s.network.Spread(n, "${PMI_RANK:-$ORIEL_RANK}"), command...)
	}
	var limit []string
	if s.ulimit != "" {
		limit = underUlimit(s.ulimit)
	}
	if !s.rendezvous {
		j.spawn(env, slices.Concat(limit, []string{built(t, "oriel"), "run", "-n", strconv.Itoa(n)}, s.flags, command)...)
		return j
	}
	address := "10.77.0.1:7400"
	if !s.twoHosts {
		address = freeAddress(t)
	}
	for rank := range n {
		if !slices.Contains(s.absent, rank) {
			j.spawn(append(rendezvous(rank, n, address), env...), slices.Concat(limit, command)...)
		}
	}
	return j
}

func underUlimit(limit string) []string {
	return []string{"sh", "-c", "ulimit " + limit + ` && exec "$@"`, "sh"}
}

func rendezvous(rank, size int, address string) []string {
	return []string{
		fmt.Sprint("ORIEL_RANK=", rank), fmt.Sprint("ORIEL_SIZE=", size), "ORIEL_ADDR=" + address, "ORIEL_TOKEN=" + token,
	}
}

var addresses atomic.Uint32

// freeAddress has a loopback address to itself, so that its port stays free until rank 0 takes it.
func freeAddress(t testing.TB) string {
	n := addresses.Add(1)
	l, err := net.Listen("tcp", fmt.Sprintf("127.%d.%d.%d:0", 1+os.Getpid()%250, n/250%250, 1+n%250))
	require.NoError(t, err)
	defer l.Close()
	return l.Addr().String()
}

// spawn starts a process, which ends with the test at the latest.
func (j *job) spawn(env []string, command ...string) {
	cmd := exec.CommandContext(j.t.Context(), command[0], command[1:]...)
	cmd.Env = slices.Concat(os.Environ(), []string{"GORACE=halt_on_error=1 atexit_sleep_ms=0"}, env)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = j, j, deadline
	if j.stdin == nil {
		var err error
		j.stdin, err = cmd.StdinPipe()
		require.NoError(j.t, err)
	}
	require.NoError(j.t, cmd.Start())
	j.cmds = append(j.cmds, cmd)
	j.running.Go(func() { _ = cmd.Wait() }) // wait reads the status
}

func (j *job) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	select {
	case j.printed <- struct{}{}:
	default:
	}
	return j.output.Write(p)
}

func (j *job) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.output.String()
}

// lines is those that match so far, each with its submatches.
func (j *job) lines(pattern string) [][]string {
	return regexp.MustCompile("(?m)^"+pattern+"$").FindAllStringSubmatch(j.String(), -1)
}

// await returns once n lines match.
func (j *job) await(n int, pattern string) [][]string {
	overdue := time.After(deadline)
	for {
		if lines := j.lines(pattern); len(lines) >= n {
			return lines
		}
		select {
		case <-j.printed:
		case <-overdue:
			require.FailNow(j.t, "too few lines", "%d of %q in:\n%s", n, pattern, j)
		}
	}
}

// pids waits until n ranks have announced themselves.
func (j *job) pids(n int) []int {
	pids := make([]int, n)
	for _, line := range j.await(n, `rank (\d+) is process (\d+)`) {
		pids[number(line[1])] = number(line[2])
	}
	return pids
}

// wait returns each process's status as a shell would, once nothing can print any more.
func (j *job) wait() (statuses []int) {
	ended := make(chan struct{})
	go func() {
		j.running.Wait()
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(deadline):
		for _, cmd := range j.cmds {
			_ = cmd.Process.Signal(syscall.SIGQUIT)
		}
		time.Sleep(time.Second) // for the ranks to say where
		require.FailNow(j.t, "the job hangs", "%s", j)
	}
	for _, cmd := range j.cmds {
		status := cmd.ProcessState.ExitCode()
		if how := cmd.ProcessState.Sys().(syscall.WaitStatus); how.Signaled() {
			status = 128 + int(how.Signal())
		}
		statuses = append(statuses, status)
	}
	return statuses
}

// succeeds closes the job's input and waits for a good end.
func (j *job) succeeds() {
	_ = j.stdin.Close()
	require.Zero(j.t, cmp.Or(j.wait()...), "%s", j)
}

// message is the job's only line from Oriel.
func (j *job) message() string {
	lines := j.lines("oriel: (.*)")
	require.Equal(j.t, 1, len(lines), "%s", j)
	return lines[0][1]
}
