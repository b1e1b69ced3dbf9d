//go:build unix

package launch

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/errs"
)

const testTimeout = time.Minute

type result struct {
	status         int
	stdout, stderr string
}

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }

func environment(role string, more ...string) []string {
	return slices.Concat(os.Environ(), []string{"ORIEL_TEST_ROLE=" + role, "GORACE=atexit_sleep_ms=0"}, more)
}

func ranks(n int, role string, env ...string) Spec {
	return Spec{Ranks: n, Path: os.Args[0], Env: environment(role, env...)}
}

func shell(n int, script string) Spec {
	return Spec{Ranks: n, Path: "sh", Args: []string{"-c", script}}
}

func run(t *testing.T, s Spec) result {
	ctx, cancel := context.WithTimeout(context.Background(), testTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	if s.Stdout == nil {
		s.Stdout = &stdout
	}
	if s.Stderr == nil {
		s.Stderr = &stderr
	}
	status, err := Run(ctx, s)
	assert.NoError(t, err)
	return result{status, stdout.String(), stderr.String()}
}

func onEachTransport(t *testing.T, s Spec, test func(*testing.T, result)) {
	for name, overPort := range map[string]bool{"socket": false, "port": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := s
			s.overPort = overPort
			test(t, run(t, s))
		})
	}
}

func TestRanksMeet(t *testing.T) {
	onEachTransport(t, ranks(4, "gather", "PMI_FD=77", "PMI_RANK=9"), func(t *testing.T, r result) {
		assert.Equal(t, []string{"0\n", "1\n", "2\n", "3\n"}, sortedLines(r.stdout))
		assert.Equal(t, result{stdout: r.stdout}, r)
	})
}

func TestScriptRunsTwoProgramsInTurn(t *testing.T) {
	s := shell(2, `"$0" && "$0"`)
	s.Args, s.Env = append(s.Args, os.Args[0]), environment("gather")
	onEachTransport(t, s, func(t *testing.T, r result) {
		assert.Equal(t, []string{"0\n", "0\n", "1\n", "1\n"}, sortedLines(r.stdout))
		assert.Zero(t, r.status)
	})
}

func TestPlainPMI(t *testing.T) {
	r := run(t, shell(2, `
		ask() { echo "$1" >&3; read -r reply <&3; }
		ask "cmd=init pmi_version=1 pmi_subversion=1"
		ask "cmd=put kvsname=k key=k$PMI_RANK value=v$PMI_RANK"
		ask cmd=barrier_in
		ask "cmd=get kvsname=k key=k$((1-PMI_RANK))"; echo "$PMI_RANK $reply"
		ask cmd=finalize`))
	assert.Equal(t, []string{"0 cmd=get_result rc=0 value=v1\n", "1 cmd=get_result rc=0 value=v0\n"}, sortedLines(r.stdout))
	assert.Zero(t, r.status)
}

func TestFailureGivesOneLine(t *testing.T) {
	t.Parallel()
	for role, want := range map[string]verdict{
		"killed":           {137, "oriel: rank 1 was killed by SIGKILL (signal 9)\n"},
		"exit":             {5, "oriel: rank 1 exited with status 5\n"},
		"no finalize":      {1, "oriel: rank 1 exited without calling Finalize\n"},
		"never join":       {1, "oriel: rank 1 exited without calling Init, which other ranks called\n"},
		"abort":            {6, ""},
		"blame":            {8, "oriel: rank 1 exited with status 8\n"},
		"blame the living": {1, "oriel: rank 1 stopped answering rank 0\n"},
	} {
		t.Run(role, func(t *testing.T) {
			onEachTransport(t, ranks(3, role), func(t *testing.T, r result) {
				assert.Equal(t, want, verdict{r.status, r.stderr})
			})
		})
	}
}

func TestStartTimeoutNamesTheRank(t *testing.T) {
	t.Parallel()
	r := run(t, ranks(2, "late", "ORIEL_START_TIMEOUT=500ms"))
	assert.Contains(t, r.stdout, "rank 1 of 2 did not arrive at start-up within 500ms")
	assert.Equal(t, 99, r.status)
}

func TestTimeoutAsksRanksToExplain(t *testing.T) {
	t.Parallel()
	s := shell(2, `trap 'echo blocked' QUIT; while :; do read -r _ <&3; done`)
	s.Timeout = 500 * time.Millisecond
	assert.Equal(t, result{124, "blocked\nblocked\n", "oriel: the job was stopped at its timeout of 500ms\n"}, run(t, s))
}

// A survivor can still write after the time at which it would have been killed.
func TestGracePeriod(t *testing.T) {
	t.Parallel()
	screen, output := io.Pipe()
	stdin, keyboard := io.Pipe()
	s := shell(2, `[ $PMI_RANK = 1 ] && exit 3; sleep 1000 & read -r _; sleep 0.2; echo saved`)
	s.Stdin, s.Stdout, s.Stderr, s.Env = stdin, output, output, append(os.Environ(), "ORIEL_GRACE=1h")
	go func() {
		defer output.Close()
		assert.Equal(t, 3, run(t, s).status)
	}()
	lines := bufio.NewReader(screen)
	first, err := lines.ReadString('\n')
	require.NoError(t, err)
	assert.Equal(t, "oriel: rank 1 exited with status 3\n", first, "the message does not wait for the survivors")
	require.NoError(t, keyboard.Close())
	rest, err := io.ReadAll(lines)
	require.NoError(t, err)
	assert.Equal(t, "saved\n", string(rest))
}

func TestGracePeriodEnds(t *testing.T) {
	t.Parallel()
	for grace, timeout := range map[string]time.Duration{"100ms": 0, "1h": time.Second} {
		s := shell(2, `[ $PMI_RANK = 1 ] && exit 3; exec sleep 1000`)
		s.Env, s.Timeout = append(os.Environ(), "ORIEL_GRACE="+grace), timeout
		assert.Equal(t, result{3, "", "oriel: rank 1 exited with status 3\n"}, run(t, s), grace)
	}
}

func TestCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := shell(2, "sleep 1000")
	s.Started = cancel
	status, err := Run(ctx, s)
	require.ErrorIs(t, err, context.Canceled)
	assert.NotZero(t, status)
}

func TestBadInputIsRefused(t *testing.T) {
	for _, n := range []int{0, -1, 1 << 40} {
		_, err := Run(t.Context(), shell(n, "true"))
		require.ErrorIs(t, err, errs.Arg)
	}
	rubbish := filepath.Join(t.TempDir(), "rubbish")
	require.NoError(t, os.WriteFile(rubbish, []byte{0, 1}, 0o700))
	for path, want := range map[string]int{"oriel-no-such-program": 127, rubbish + "2": 127, rubbish: 126, t.TempDir(): 126} {
		status, err := Run(t.Context(), Spec{Ranks: 2, Path: path})
		require.ErrorContains(t, err, "cannot run "+path)
		assert.Equal(t, want, status, path)
	}
}

func TestInputGoesToRankZero(t *testing.T) {
	s := shell(3, `echo "$(cat)."`)
	s.Stdin, s.TagOutput = strings.NewReader("a\nb"), true
	assert.Equal(t, []string{"[0] a\n", "[0] b.\n", "[1] .\n", "[2] .\n"}, sortedLines(run(t, s).stdout))
}

func TestLinesStayWhole(t *testing.T) {
	t.Parallel()
	const length = 1_000_000
	var both bytes.Buffer
	s := shell(4, `
		printf a; sleep 0.1; echo b
		head -c 1000000 /dev/zero | tr '\0' $PMI_RANK; echo
		printf end`)
	s.Stdout, s.Stderr = &both, &both
	require.Zero(t, run(t, s).status)
	counts := map[string]int{}
	for line := range strings.SplitSeq(both.String(), "\n") {
		if len(line) == length && strings.Count(line, line[:1]) == length {
			line = "long " + line[:1]
		}
		counts[line[:min(len(line), 20)]]++
	}
	assert.Equal(t, map[string]int{"ab": 4, "end": 4, "long 0": 1, "long 1": 1, "long 2": 1, "long 3": 1}, counts)
}

// If rank 1 had to wait for rank 0's line, the hold would run out and cut it.
func TestLineStaysOpenAcrossABarrierWhileAnotherRankLogs(t *testing.T) {
	t.Parallel()
	r := run(t, shell(2, `
		barrier() { echo cmd=barrier_in >&3; read -r _ <&3; }
		for step in 0 1 2 3 4 5 6 7 8 9; do
			[ $PMI_RANK = 0 ] && printf 'step... ' && sleep 0.1
			barrier
			[ $PMI_RANK = 1 ] && yes 012345678 | head -c 200000
			barrier
			[ $PMI_RANK = 1 ] || echo done
		done`))
	assert.Equal(t, result{stdout: r.stdout}, r)
	assert.Equal(t, 10, strings.Count(r.stdout, "step... done\n"))
	assert.Equal(t, 200000, strings.Count(r.stdout, "012345678\n"))
}

func TestPromptShows(t *testing.T) {
	t.Parallel()
	screen, stdout := io.Pipe()
	stdin, keyboard := io.Pipe()
	s := shell(1, `printf 'name:'; read -r name; echo " $name"`)
	s.Stdin, s.Stdout = stdin, stdout
	go func() {
		defer stdout.Close()
		run(t, s)
	}()
	prompt, err := bufio.NewReader(screen).ReadString(':')
	require.NoError(t, err)
	assert.Equal(t, "name:", prompt)
	_, err = io.WriteString(keyboard, "Ada\n")
	require.NoError(t, err)
	require.NoError(t, keyboard.Close())
	rest, err := io.ReadAll(screen)
	require.NoError(t, err)
	assert.Equal(t, " Ada\n", string(rest))
}

type slowWriter struct{ bytes.Buffer }

func (w *slowWriter) Write(p []byte) (int, error) {
	time.Sleep(lingerTime)
	return w.Buffer.Write(p)
}

func TestSlowReaderLosesNothing(t *testing.T) {
	t.Parallel()
	var out slowWriter
	s := shell(1, "yes | head -c 50000")
	s.Stdout = &out
	assert.Zero(t, run(t, s).status)
	assert.Equal(t, 50000, out.Len())
}

func TestTimeoutEndsAJobWhoseOutputIsStuck(t *testing.T) {
	t.Parallel()
	unread, stdout := io.Pipe()
	defer unread.Close()
	s := shell(2, "trap '' QUIT; yes")
	s.Stdout, s.Stderr, s.Timeout = stdout, io.Discard, 100*time.Millisecond
	assert.Equal(t, 124, run(t, s).status)
}

func TestCheckedRanksGetALongerRaceHistory(t *testing.T) {
	for _, c := range []struct {
		env  []string
		want string
	}{
		{[]string{"ORIEL_CHECK=1"}, "history_size=128"},
		{[]string{"ORIEL_CHECK=1", "GORACE=halt_on_error=1"}, "halt_on_error=1 history_size=128"},
		{[]string{"ORIEL_CHECK=1", "GORACE=history_size=2 exitcode=1"}, "history_size=2 exitcode=1"},
		{[]string{"ORIEL_CHECK=0", "GORACE=halt_on_error=1"}, "halt_on_error=1"},
		{[]string{}, "unset"},
	} {
		s := shell(1, `echo "${GORACE-unset}"`)
		s.Env = c.env
		assert.Equal(t, result{stdout: c.want + "\n"}, run(t, s), c.env)
	}
}
