package launch

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// launcher is a process that runs Self.
type launcher struct {
	*exec.Cmd
	stdout *bufio.Reader
	stderr bytes.Buffer
	pids   []int
}

func selfCommand(t *testing.T, n int, role string, env ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, os.Args[0])
	cmd.Env = environment(role, append(env, "ORIEL_TEST_RANKS="+strconv.Itoa(n))...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// startLauncher returns once each of two ranks has printed its process id.
func startLauncher(t *testing.T, role string) *launcher {
	l := &launcher{Cmd: selfCommand(t, 2, role), pids: make([]int, 2)}
	l.Stderr = &l.stderr
	stdout, err := l.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, l.Start())
	l.stdout = bufio.NewReader(stdout)
	for i := range l.pids {
		_, err := fmt.Fscanln(l.stdout, &l.pids[i])
		require.NoError(t, err)
	}
	return l
}

// signal signals the launcher's whole process group, as a terminal does.
func (l *launcher) signal(t *testing.T, sig syscall.Signal) {
	require.NoError(t, syscall.Kill(-l.Process.Pid, sig))
}

func (l *launcher) wait(t *testing.T) result {
	stdout, err := io.ReadAll(l.stdout)
	require.NoError(t, err)
	_ = l.Wait()
	for _, pid := range l.pids {
		requireState(t, pid, "ZX")
	}
	return result{l.ProcessState.ExitCode(), string(stdout), l.stderr.String()}
}

// requireState waits for a process to reach one of the states of proc(5). X is for one that is gone.
func requireState(t *testing.T, pid int, states string) {
	require.Eventually(t, func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if err != nil {
			return strings.Contains(states, "X")
		}
		return strings.IndexByte(states, stat[bytes.LastIndexByte(stat, ')')+2]) >= 0
	}, testTimeout, 5*time.Millisecond, "process %d should be in state %s", pid, states)
}

func TestSignals(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		role string
		sig  syscall.Signal
		want result
	}{
		{"hang", syscall.SIGTERM, result{status: 143}},
		{"hang", syscall.SIGKILL, result{status: -1}},
		{"count signals", syscall.SIGUSR1, result{stdout: "signals: 1\nsignals: 1\n"}},
		{"deaf", syscall.SIGQUIT, result{131, "quit\nquit\n", "oriel: the job was stopped by SIGQUIT\n"}},
	} {
		t.Run(c.sig.String(), func(t *testing.T) {
			l := startLauncher(t, c.role)
			l.signal(t, c.sig)
			assert.Equal(t, c.want, l.wait(t))
		})
	}
}

func TestSecondSignalKills(t *testing.T) {
	t.Parallel()
	l := startLauncher(t, "deaf")
	l.signal(t, syscall.SIGTERM)
	for range l.pids {
		_, err := l.stdout.ReadString('\n')
		require.NoError(t, err)
	}
	time.Sleep(echoTime)
	l.signal(t, syscall.SIGTERM)
	assert.Equal(t, result{143, "", "oriel: the job was killed on a second signal, SIGTERM (signal 15)\n"}, l.wait(t))
}

func TestSuspendAndResume(t *testing.T) {
	l := startLauncher(t, "hang")
	all := append([]int{l.Process.Pid}, l.pids...)
	l.signal(t, syscall.SIGTSTP)
	for _, pid := range all {
		requireState(t, pid, "T")
	}
	l.signal(t, syscall.SIGCONT)
	for _, pid := range all {
		requireState(t, pid, "S")
	}
	l.signal(t, syscall.SIGTERM)
	assert.Equal(t, 143, l.wait(t).status)
}

func TestWrappedRanksLearnThatTheLauncherDied(t *testing.T) {
	l := startLauncher(t, "wrapped orphan")
	l.signal(t, syscall.SIGKILL)
	assert.Equal(t, -1, l.wait(t).status)
}

func TestFailureEndsTheRanksChildren(t *testing.T) {
	t.Parallel()
	r := run(t, shell(1, "sleep 1000 & echo $!; exit 3"))
	assert.Equal(t, 3, r.status)
	pid, err := strconv.Atoi(strings.TrimSpace(r.stdout))
	require.NoError(t, err)
	requireState(t, pid, "ZX")
}

func TestSuccessDoesNotWaitForTheRanksChildren(t *testing.T) {
	t.Parallel()
	r := run(t, shell(1, "sleep 1000 & echo $!"))
	assert.Zero(t, r.status)
	pid, err := strconv.Atoi(strings.TrimSpace(r.stdout))
	require.NoError(t, err)
	assert.NoError(t, syscall.Kill(pid, syscall.SIGKILL), "it was left running")
}

func TestClosedOutputEndsTheJob(t *testing.T) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	require.NoError(t, r.Close())
	defer w.Close()
	cmd := selfCommand(t, 2, "hang")
	cmd.Stdout = w
	_ = cmd.Run()
	assert.Equal(t, 141, cmd.ProcessState.ExitCode())
}

func TestRankZeroReadsTheTerminal(t *testing.T) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skip("no pseudo-terminals here:", err)
	}
	defer keyboard.Close()
	require.NoError(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer tty.Close()
	_, err = keyboard.WriteString("typed\n\x04")
	require.NoError(t, err)

	cmd := selfCommand(t, 2, "cat")
	cmd.Stdin, cmd.SysProcAttr = tty, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	out, err := cmd.CombinedOutput()
	require.NoError(t, err)
	assert.Equal(t, "typed\n", string(out))
}

func TestManyRanksUnderALowFileLimit(t *testing.T) {
	out, err := selfCommand(t, 256, "gather", "ORIEL_TEST_FILES=1024").CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Len(t, strings.Fields(string(out)), 256)

	out, err = selfCommand(t, 400, "gather", "ORIEL_TEST_FILES=1024").CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(out), "ulimit -n allows 1024: raise it, or run at most 330 ranks")
}
