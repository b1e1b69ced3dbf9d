package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
)

// goSources splits a command line into what go build should build and the
// program's arguments. There are no sources if the program is not Go source.
func goSources(program string, args []string) (sources, rest []string) {
	if strings.HasSuffix(program, ".go") {
		sources = []string{program}
		for len(args) > 0 && strings.HasSuffix(args[0], ".go") { // as go run does
			sources, args = append(sources, args[0]), args[1:]
		}
		return sources, args
	}
	if _, err := exec.LookPath(program); err == nil || errors.Is(err, exec.ErrDot) {
		return nil, args
	}
	info, err := os.Stat(program)
	isLocal := filepath.IsAbs(program) || strings.HasPrefix(program, ".")
	switch {
	case err == nil && info.IsDir() && !isLocal:
		return []string{"./" + program}, args
	case err == nil && info.IsDir(),
		errors.Is(err, fs.ErrNotExist) && !isLocal && strings.Contains(program, "/"): // an import path
		return []string{program}, args
	}
	return nil, args
}

// build builds a program in the empty directory dir, where all its temporary files go too.
// A program for other hosts is static, unless the user has set CGO_ENABLED.
func build(sources []string, dir string, static bool) (path string, status int, err error) {
	bin := filepath.Join(dir, "bin") + string(filepath.Separator)
	cmd := exec.Command("go", append([]string{"build", "-o", bin, "--"}, sources...)...) // the user names what to build
	cmd.Env = append(os.Environ(), "GOTMPDIR="+dir)
	if static && os.Getenv("CGO_ENABLED") == "" {
		cmd.Env = append(cmd.Env, "CGO_ENABLED=0")
	}
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr

	signals := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	defer signal.Stop(signals)
	if err := cmd.Start(); err != nil {
		return "", statusFailed, fmt.Errorf("%s has to be built first, which needs the go command: %w", sources[0], err)
	}
	done := make(chan struct{})
	var buildErr error
	go func() {
		defer close(done)
		buildErr = cmd.Wait()
	}()
	select {
	case <-done:
	case sig := <-signals:
		_ = cmd.Process.Kill()
		<-done
		number, _ := sig.(syscall.Signal)
		return "", 128 + int(number), nil
	}
	if buildErr != nil {
		return "", statusFailed, fmt.Errorf("cannot build %s", sources[0])
	}
	programs, _ := os.ReadDir(bin)
	if len(programs) != 1 {
		return "", statusFailed, fmt.Errorf("%s holds %d main packages, and a job runs one", sources[0], len(programs))
	}
	return bin + programs[0].Name(), 0, nil
}
