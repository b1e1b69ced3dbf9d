//go:build linux

package e2e

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/oriel-rma/oriel/internal/mpi/comm"
	"github.com/oriel-rma/oriel/mpi"
)

func init() { programs["bound"] = bound }

// bound starts again on one core, as under srun, and says whether it counts as crowded. It takes the number of cores to use.
func bound(args []string) {
	if len(args) == 1 {
		var allowed, own unix.CPUSet
		runtime.LockOSThread()
		_ = unix.SchedGetaffinity(0, &allowed)
		for cpu, skip := 0, number(os.Getenv("PMI_RANK"))%number(args[0]); own.Count() == 0; cpu++ {
			if allowed.IsSet(cpu) {
				if skip--; skip < 0 {
					own.Set(cpu)
				}
			}
		}
		_ = unix.SchedSetaffinity(0, &own)
		panic(syscall.Exec(os.Args[0], append(os.Args, "again"), os.Environ()))
	}
	mpi.Main(func(world *mpi.Comm) error {
		fmt.Printf("%d CPU, crowded: %t\n", runtime.NumCPU(), (*comm.Comm)(world).Rank().Runtime.Waiter().Crowded)
		return nil
	})
}

func TestRanksBoundToCoresOfTheirOwnAreNotCrowded(t *testing.T) {
	if runtime.NumCPU() < 2 {
		t.Skip("it takes two cores")
	}
	t.Parallel()
	for cores, crowded := range map[string]bool{"1": true, "2": false} {
		j := setup{}.start(t, 2, "bound", cores)
		j.succeeds()
		assert.Len(t, j.lines(fmt.Sprint("1 CPU, crowded: ", crowded)), 2, "%s", j)
	}
}
