package remote

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oriel-rma/oriel/internal/awake"
)

// thisHost is the one name that is reached without ssh.
const thisHost = "localhost"

// exitTime is how long ssh has to exit once its input has ended.
const exitTime = 2 * time.Second

// script starts the agent, whose binary has that size. The file loses its name before
// a byte is written, so nothing is left behind wherever the launcher is killed. It
// goes in the first directory that allows programs to run.
//
// The user's login shell reads the script as one word in single quotes. So that csh
// and fish do too, it has no newline, exclamation mark or backslash.
func script(size int64) string {
	const file = "/proc/self/fd/4"
	return "exec sh -c '" + strings.Join([]string{
		`echo`, // ends any line that a login script left open
		`echo ` + hostMark + ` $(uname -sm)`,
		`for d in "${TMPDIR:-/tmp}" /tmp /dev/shm "$HOME"`,
		`do f=$(mktemp "$d/oriel.XXXXXX" 2>/dev/null) || continue`,
		`exec 3>"$f" 4<"$f"`,
		`rm -f "$f"`,
		`chmod 700 ` + file + ` && test -x ` + file + ` || continue`,
		fmt.Sprintf(`head -c %d >&3 && test $(wc -c <%s) = %[1]d || exit`, size, file),
		`exec 3>&-`,
		`exec ` + file + ` ` + AgentCommand,
		`done`,
		`echo "no directory there can hold a program: set TMPDIR in its login script" >&2`,
	}, "; ") + "'"
}

// shell is the process through which a host is reached.
type shell struct {
	input, output *os.File
	in            *bufio.Reader // of output
	kill          context.CancelFunc

	exited     chan struct{}
	complaints tail  // complete once exited is closed
	err        error // likewise
}

// command runs the agent on a host.
func (c *Config) command(h Host, agent *os.File, size int64) []string {
	if h.Name == thisHost && h.Port == 0 {
		return []string{agent.Name(), AgentCommand}
	}
	// Of two values for an option ssh takes the first, so the user's win.
	const probes = 4
	interval := int(min(c.PeerTimeout/probes/time.Second+1, 3600))
	options := []string{
		"-T", "-o", "BatchMode=yes",
		"-o", "ServerAliveInterval=" + strconv.Itoa(interval), "-o", "ServerAliveCountMax=" + strconv.Itoa(probes-1),
	}
	if h.Port != 0 {
		options = append(options, "-p", strconv.Itoa(h.Port))
	}
	return slices.Concat(c.SSH, options, []string{"--", h.Name, script(size)})
}

func startShell(command []string) (*shell, error) {
	theirInput, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirInput.Close()
	output, theirOutput, err := os.Pipe()
	if err != nil {
		_ = input.Close()
		return nil, err
	}
	defer theirOutput.Close()

	alive, kill := context.WithCancel(context.Background())
	s := &shell{input: input, output: output, in: bufio.NewReader(output), kill: kill, exited: make(chan struct{})}
	cmd := exec.CommandContext(alive, command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirInput, theirOutput, &s.complaints
	cmd.SysProcAttr = shellAttributes()
	cmd.WaitDelay = 100 * time.Millisecond // a master connection that persists may keep its errors open
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // for the parent-death signal
		defer runtime.UnlockOSThread()
		defer close(s.exited)
		defer kill()
		err := cmd.Start()
		if started <- err; err == nil {
			s.err = cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		s.hangUp()
		return nil, err
	}
	return s, nil
}

// hangUp ends any read or write, and makes the agent leave.
func (s *shell) hangUp() {
	_ = s.input.Close()
	_ = s.output.Close()
}

// end hangs up, and returns the process's last words once it has gone.
func (s *shell) end() string {
	s.hangUp()
	defer awake.AfterFunc(exitTime, s.kill)()
	<-s.exited
	return cmp.Or(s.complaints.String(), fmt.Sprint(cmp.Or(s.err, errors.New("the connection was closed"))))
}

// await skips what login scripts print, and returns the rest of the line that starts with mark.
func (s *shell) await(mark string) (string, error) {
	for {
		line, err := s.in.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", err
		}
		if rest, found := strings.CutPrefix(string(line), mark); found {
			return strings.TrimSpace(rest), nil
		}
	}
}

// sendAgent plays the launcher's part in script.
func (s *shell) sendAgent(name string, agent io.Reader) error {
	system, err := s.await(hostMark)
	if err != nil {
		return fmt.Errorf("cannot reach host %s: %s", name, s.end())
	}
	if system != thisSystem() {
		return fmt.Errorf("host %s is %.40q and this one %q: a job's hosts must have one system and architecture", name, system, thisSystem())
	}
	if _, err := io.Copy(s.input, agent); err != nil {
		return fmt.Errorf("cannot copy oriel to host %s: %s", name, s.end())
	}
	return nil
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const most = 2 << 10
	*t = append(*t, p...)
	*t = (*t)[max(len(*t)-most, 0):]
	return len(p), nil
}

// String is the last few lines, as one.
func (t *tail) String() string {
	const most = 3
	lines := strings.FieldsFunc(string(*t), func(r rune) bool { return r == '\n' || r == '\r' })
	return strings.Join(lines[max(len(lines)-most, 0):], "; ")
}
