package check_test

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

// Ranks 0 and 1 take turns at a lock and a counter on rank 2, whose process is stopped and so can answer no query.
func TestOperationsOnANodeNeedNoAnswerFromTheTarget(t *testing.T) {
	const turns = 20
	ranktest.Run(t, ranks, func(t *ranktest.T, world *mpi.Comm) {
		p := start(t, world, false)
		turn := func() {
			p.ok(p.Lock(2, epoch.Exclusive))
			p.ok(p.Put(values(1), 2, 0))
			p.ok(p.Unlock(2))
			p.ok(p.Lock(2, epoch.Shared))
			p.ok(p.Accumulate(values(1), 2, 1, mpi.Sum))
			p.ok(errorOf(win.FetchOp(p.Win, int64(1), 2, 1, mpi.Sum)))
			for disp := 2; disp < words; disp += 2 { // the two ranks' puts and atomics interleave, and nothing orders them
				p.ok(errorOf(win.FetchOp(p.Win, int64(1), 2, disp, mpi.Sum)))
				if disp/2%ranks == p.rank {
					p.ok(p.Put(values(1), 2, disp+1))
				}
			}
			p.ok(p.Unlock(2))
		}
		origins := mpi.Must(world.Split(p.rank/2, 0))
		turn() // the first asks where the shared memory is
		target := mpi.Must(mpi.AllgatherValue(world, os.Getpid()))[2]
		if p.ok(world.Barrier()); p.rank == 2 {
			p.ok(syscall.Kill(target, syscall.SIGSTOP))
		} else {
			for !strings.Contains(string(mpi.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", target)))), "(stopped)") {
				runtime.Gosched()
			}
			for range turns {
				turn()
			}
			if p.ok(origins.Barrier()); p.rank == 0 {
				p.ok(syscall.Kill(target, syscall.SIGCONT))
			}
		}
		if p.ok(world.Barrier()); p.rank == 2 {
			assert.EqualValues(t, 2*(ranks+2*turns), p.mem[1])
		}
		p.ok(p.Free())
	}, deadline, ranktest.Only(betweenProcesses))
}
