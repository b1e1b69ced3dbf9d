//go:build linux

package e2e

import (
	"bufio"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

const (
	checkout      = "../.."
	programMarker = "ORIEL_TEST_PROGRAM"

	// unoptimised is for builds in a temporary folder, where no package of Oriel's is found in the cache.
	// A flag that reached Go's own packages, such as -trimpath, would have those built again too.
	unoptimised = "-gcflags=github.com/oriel-rma/oriel/...=-N -l"
)

// programs is what a process can be, by its first argument. Each gets the others.
var programs = map[string]func(args []string){
	"hold":          managed(hold),
	"fail":          managed(fail),
	"fail-init":     failAfterInit,
	"global-exit":   globalExit,
	"chatter":       managed(chatter),
	"hang":          managed(hang),
	"await-timer":   awaitTimer,
	"late":          late,
	"fail-all":      managed(failAll),
	"run-twice":     runTwice,
	"dawdle":        dawdle,
	"leave":         managed(leave),
	"placement":     managed(placement),
	"absurd":        managed(absurd),
	"plenty":        managed(plenty),
	"resident":      managed(resident),
	"churn-windows": managed(churnWindows),
	"churn-jobs":    churnJobs,
}

func managed(body func(world *mpi.Comm, args []string) error) func([]string) {
	return func(args []string) { mpi.Main(func(world *mpi.Comm) error { return body(world, args) }) }
}

var self, binaries string

func TestMain(m *testing.M) {
	if os.Getenv(programMarker) != "" {
		programs[os.Args[1]](os.Args[2:])
		return
	}
	_ = flag.Set("test.parallel", "6") // these tests mostly wait; the command line still wins
	self, binaries = mpi.Must(os.Executable()), mpi.Must(os.MkdirTemp("", "oriel-e2e-"))
	defer os.RemoveAll(binaries)
	m.Run()
}

var build = sync.OnceValues(func() ([]byte, error) {
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", binaries, "./cmd/oriel", "./examples/mpi3_rma", "./"+mixedSource)
	cmd.Dir = checkout
	return cmd.CombinedOutput()
})

// built is the path of oriel, mpi3_rma or mixed.
func built(t testing.TB, name string) string {
	output, err := build()
	require.NoError(t, err, "%s", output)
	return filepath.Join(binaries, name)
}

// hold is a job that waits for the end of its input, and then has every rank write to every other.
func hold(world *mpi.Comm, _ []string) error {
	world.SetErrhandler(mpi.ErrorsAreFatal)
	w, mine, _ := win.AllocateOf[int](1, nil, world)
	announce(world)
	if world.Rank() == 0 {
		_, _ = bufio.NewReader(os.Stdin).ReadString('\n')
	}
	_ = w.Fence()
	for rank := range world.Size() {
		_ = w.Accumulate(mpi.Val(new(1)), rank, 0, mpi.Sum)
	}
	_ = w.Fence()
	if mine[0] != world.Size() {
		return fmt.Errorf("%d ranks wrote here", mine[0])
	}
	return w.Free()
}

// announce is what job.pids waits for.
func announce(world *mpi.Comm) { fmt.Printf("rank %d is process %d\n", world.Rank(), os.Getpid()) }

func number(text string) int { return mpi.Must(strconv.Atoi(text)) }
