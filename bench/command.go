package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

var errTimedOut = errors.New("timed out")

type command struct {
	args, env []string
	isolated  bool // in a network namespace that holds only loopback
}

// run returns what the command printed and how long it took.
func (c command) run(ctx context.Context) (string, time.Duration, error) {
	args := c.args
	if c.isolated {
		flag := "-rn"
		if os.Geteuid() == 0 {
			flag = "-n"
		}
		args = append([]string{"unshare", flag, "sh", "-c", `ip link set lo up && exec "$@" 3>&-`, "sh"}, args...)
	}
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = append(os.Environ(), c.env...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	// A launcher that is asked to stop takes its ranks with it; one that is killed may not.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second

	began, err := c.start(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	took := time.Since(began)
	if err != nil {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = errTimedOut
		}
		err = fmt.Errorf("%s: %w%s", filepath.Base(c.args[0]), err, excerpt(stderr.String()))
	}
	return stdout.String(), took, err
}

// start returns when the command proper began. Making a namespace is not the
// peer's cost, so the clock starts when the shell closes descriptor 3.
func (c command) start(cmd *exec.Cmd) (time.Time, error) {
	if !c.isolated {
		return time.Now(), cmd.Start()
	}
	ready, held, err := os.Pipe()
	if err != nil {
		return time.Time{}, err
	}
	defer ready.Close()
	cmd.ExtraFiles = []*os.File{held}
	err = cmd.Start()
	held.Close()
	ready.Read(make([]byte, 1))
	return time.Now(), err
}

// excerpt is the start of a failed command's complaint, to follow an error's first line.
func excerpt(stderr string) string {
	const most = 12
	if stderr = strings.TrimSpace(stderr); stderr == "" {
		return ""
	}
	lines := strings.Split(stderr, "\n")
	return "\n" + strings.Join(lines[:min(len(lines), most)], "\n")
}

func output(ctx context.Context, program string, args ...string) (string, error) {
	text, _, err := command{args: append([]string{program}, args...)}.run(ctx)
	return text, err
}
