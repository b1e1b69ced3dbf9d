package launch

import (
	"context"
	"os"
	"slices"
	"syscall"

	"github.com/oriel-rma/oriel/internal/errs"
)

// asStarted is this process before its program could change anything. Its copies
// run that program from the top, so they must not start with its changes made.
var asStarted = func() Spec {
	dir, _ := syscall.Getwd() // if the directory has no name, the copies start in the current one
	return Spec{
		argv: slices.Clone(os.Args), Env: os.Environ(), dir: dir,
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, ForwardSignals: true,
	}
}()

// Self runs n copies of this program, with the arguments, environment, directory
// and standard streams that it started with. Writable is as in Spec.
func Self(n int, writable ...string) (status int, err error) {
	s := asStarted
	if s.Path, err = os.Executable(); err != nil {
		return statusFailed, errs.New(errs.Other, "cannot find this program's file to start %d copies of it: %v", n, err)
	}
	if dir, _ := syscall.Getwd(); dir == s.dir {
		s.dir = "" // a user may inherit a directory whose path it has no right to follow
	}
	s.Ranks, s.Writable = n, writable
	return Run(context.Background(), s)
}
