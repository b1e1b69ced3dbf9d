package ranktest

import (
	"flag"
	"os"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/oriel-rma/oriel/mpi"
)

// Cases runs the cases in turn, in one job, because starting a job costs more than most cases do.
// A case is a function, named for what it shows, that every rank calls. Around gives each its
// argument, and may call it once for each of several variants, which it names with [T.In].
//
// A failure names its case, and -run selects one as if it were a subtest of the mode:
//
//	go test ./win -run 'TestPutAndGet/processes-tcp/derived'
func Cases[Func any](around func(t *T, world *mpi.Comm, run Func), cases ...Func) Body {
	return func(t *T, world *mpi.Comm) {
		for _, run := range cases {
			qualified := runtime.FuncForPC(reflect.ValueOf(run).Pointer()).Name()
			_, name, _ := strings.Cut(qualified[strings.LastIndex(qualified, "/")+1:], ".")
			t.Case(name, func() { around(t, world, run) })
		}
	}
}

// InTurn runs several bodies in one job.
func InTurn(bodies ...Body) Body {
	return func(t *T, world *mpi.Comm) {
		for _, body := range bodies {
			body(t, world)
		}
	}
}

// Case runs f as a case of that name, if it is selected.
func (t *T) Case(name string, f func()) {
	if t.selected.MatchString(name) {
		t.In(name, f)
	}
}

// In runs f, whose failures then have that name.
func (t *T) In(name string, f func()) {
	t.mu.Lock()
	outer := t.running
	t.running += name + ": "
	t.mu.Unlock()
	f()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running = outer
}

const casesVariable = "ORIEL_TEST_CASES"

// selectedCases is the part of -run that follows the levels of t's name. A rank that is a process is told of it.
func selectedCases(t *testing.T) string {
	if levels, depth := strings.Split(flag.Lookup("test.run").Value.String(), "/"), strings.Count(t.Name(), "/")+1; len(levels) > depth {
		return levels[depth]
	}
	return os.Getenv(casesVariable)
}

func newT(t *testing.T, mode Mode) *T {
	return &T{Mode: mode, selected: regexp.MustCompile(selectedCases(t))}
}
