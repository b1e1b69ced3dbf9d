package profile_test

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/shmembridge"
	"github.com/oriel-rma/oriel/win"
)

// work is how long a planted problem lasts. It dwarfs what a busy machine adds. Ranks sleep for it, which costs no CPU.
const work = 240 * time.Millisecond

func workOn(world *mpi.Comm, rank int, d time.Duration) {
	if world.Rank() == rank {
		time.Sleep(d)
	}
}

func repeatFor(d time.Duration, calls func()) {
	for began := time.Now(); time.Since(began) < d; {
		for range 200 {
			calls()
		}
	}
}

// plant checks the first finding of program. In want, @ is the line with the test's name as its mark, and ~ is a time.
func plant(t *testing.T, n int, want string, program func(*mpi.Comm), opts ...ranktest.Option) {
	pattern := "^" + strings.NewReplacer("@", line(t, "findings_test.go", t.Name()), "~", `[\d.]+ m?s`).Replace(want)
	profiled(t, n, program, func(t *testing.T, _ ranktest.Mode, p profile) {
		require.NotEmpty(t, p.Findings, p.summary)
		assert.Regexp(t, pattern, p.Findings[0].Problem, p.summary)
		first := "1. " + p.Findings[0].Problem + " " + p.Findings[0].Advice
		assert.Regexp(t, "^"+regexp.QuoteMeta(first), strings.Join(strings.Fields(p.summary), " "))
	}, opts...)
}

// auto leaves out the forced engines, for a problem that has nothing to do with engines. Two hosts still use TCP.
var auto = ranktest.Only(func(m ranktest.Mode) bool { return m.Engine == backend.Auto })

func TestLateForAFence(t *testing.T) {
	plant(t, 4, "ranks waited ~ for rank 2 in Fence at @$", func(world *mpi.Comm) {
		w := mpi.Must(win.Allocate(8, 8, nil, world))
		for range 4 {
			workOn(world, 2, work/4)
			_ = w.Fence() // TestLateForAFence
		}
	})
}

func TestLateOnAnotherLine(t *testing.T) {
	plant(t, 3, "ranks waited ~ for rank 1 in Barrier at @$", func(world *mpi.Comm) {
		if world.Rank() == 1 {
			time.Sleep(work)
			_ = world.Barrier()
		} else {
			_ = world.Barrier() // TestLateOnAnotherLine
		}
	}, auto)
}

func TestLateMessage(t *testing.T) {
	plant(t, 3, "ranks waited ~ for rank 2 in Recv at @$", func(world *mpi.Comm) {
		workOn(world, 1, work/3)
		if workOn(world, 2, work); world.Rank() == 2 {
			_, _ = world.Send(mpi.Val(new(0)), 0, 0), world.Send(mpi.Val(new(0)), 1, 0)
		} else {
			_, _ = world.Recv(mpi.Val(new(0)), mpi.AnySource, 0) // TestLateMessage
		}
	}, auto)
}

func TestLateSignal(t *testing.T) {
	plant(t, 2, "rank 1 waited ~ for rank 0 in SignalWaitUntil at @$", func(world *mpi.Comm) {
		p := mpi.Must(shmembridge.Open(world))
		signal := &mpi.Must(shmembridge.Malloc[int64](p, 1))[0]
		if workOn(world, 0, work); p.MyPE() == 0 {
			_ = shmembridge.SignalOp(p, signal, 1, shmembridge.SignalSet, 1)
		} else {
			_, _ = shmembridge.SignalWaitUntil(p, signal, shmembridge.CmpEQ, 1) // TestLateSignal
		}
		_ = p.Close()
	}, auto)
}

func TestUnevenLoad(t *testing.T) {
	plant(t, 4, "an uneven load: rank 3 worked for ~ and rank 0 for .*, so (ranks|rank 0) waited ~ in Allreduce at @$", func(world *mpi.Comm) {
		time.Sleep(work * time.Duration([]int{0, 3, 4, 5}[world.Rank()]) / 3)
		_ = world.Allreduce(mpi.InPlace(), mpi.Val(new(1)), mpi.Sum) // TestUnevenLoad
	}, auto)
}

func TestLoadThatMoves(t *testing.T) {
	plant(t, 3, "an uneven load: ranks waited ~ in Barrier at @, for a different rank from call to call$", func(world *mpi.Comm) {
		for step := range 3 {
			workOn(world, step, work*2/3)
			_ = world.Barrier() // TestLoadThatMoves
		}
	}, auto)
}

func TestContendedLock(t *testing.T) {
	plant(t, 3, `a contended lock: (ranks|rank \d) waited ~ for the lock on rank 1 in Lock at @$`, func(world *mpi.Comm) {
		w := mpi.Must(win.Allocate(8, 8, nil, world))
		for range 8 {
			_ = w.Lock(1, epoch.Exclusive) // TestContendedLock
			time.Sleep(work / 24)
			_ = w.Unlock(1)
		}
	})
}

func TestContendedMutex(t *testing.T) {
	plant(t, 3, "a contended lock: ranks waited ~ in Mutex.Lock at @$", func(world *mpi.Comm) {
		m := mpi.Must(win.NewMutex(world))
		for range 4 {
			_ = m.Lock() // TestContendedMutex
			time.Sleep(work / 12)
			_ = m.Unlock()
		}
	}, auto)
}

func TestFlushAfterEveryPut(t *testing.T) {
	plant(t, 2, `a flush after every small put: Flush at @ follows each Put at findings_test.go:\d+ \([\d,]+ calls of 8 B\), and (ranks|rank \d) spent`, func(world *mpi.Comm) {
		w, value := mpi.Must(win.Allocate(8, 8, nil, world)), new(int64)
		_ = w.LockAll()
		repeatFor(work/2, func() {
			_ = w.Put(mpi.Val(value), 1-world.Rank(), 0)
			_ = w.Flush(1 - world.Rank()) // TestFlushAfterEveryPut
		})
		_ = w.UnlockAll()
	})
}

func TestBlockingPuts(t *testing.T) {
	plant(t, 2, `a round trip for every small put: each P at @ waits`, func(world *mpi.Comm) {
		p := mpi.Must(shmembridge.Open(world))
		word := &mpi.Must(shmembridge.Malloc[int64](p, 1))[0]
		repeatFor(work/2, func() {
			_ = shmembridge.P(p, word, 1, 1-p.MyPE()) // TestBlockingPuts
		})
		_ = p.Close()
	}, ranktest.Only(func(m ranktest.Mode) bool { return m.Hosts > 1 || m.Engine == backend.TCP }))
}

func getFrom(w *win.Win, world *mpi.Comm) {
	_ = w.LockAll()
	repeatFor(work/2, func() { _, _ = win.Load[int64](w, 1-world.Rank(), 0) })
	_ = w.UnlockAll()
	_ = w.Free()
}

var oneHostOfProcesses = ranktest.Only(func(m ranktest.Mode) bool { return m == ranktest.Mode{Processes: true, Hosts: 1} })

func TestOrdinaryMemory(t *testing.T) {
	plant(t, 2, `the window from Create at @ is over ordinary memory, so (ranks|rank \d) spent ~ reaching it by the copy engine$`, func(world *mpi.Comm) {
		w, _ := win.Create(mpi.Buf(make([]int64, 1)), 8, nil, world) // TestOrdinaryMemory
		getFrom(w, world)
	}, oneHostOfProcesses)
}

func TestAllocMemIsTheCure(t *testing.T) {
	profiled(t, 2, func(world *mpi.Comm) {
		getFrom(mpi.Must(win.Create(mpi.Buf(mpi.Must(mpi.AllocMem[int64](world, 1))), 8, nil, world)), world)
	}, func(t *testing.T, _ ranktest.Mode, p profile) {
		assert.NotContains(t, p.summary, "AllocMem")
		assert.Equal(t, []string{"direct"}, p.Engines)
	}, oneHostOfProcesses)
}

// The program has a harmless form of each problem: even work, locks that nobody else wants, and many puts to one flush.
func TestNoFindingWhereThereIsNone(t *testing.T) {
	profiled(t, 2, func(world *mpi.Comm) {
		w, next := mpi.Must(win.Allocate(8*64, 8, nil, world)), 1-world.Rank()
		values := make([]int64, 64)
		for range 2 {
			time.Sleep(2 * work)
			_ = w.WithLock(context.Background(), next, epoch.Exclusive, func() error {
				for i := range values {
					_ = w.Put(mpi.Val(&values[i]), next, i)
				}
				return nil
			})
			_ = world.Barrier()
		}
	}, func(t *testing.T, _ ranktest.Mode, p profile) {
		assert.Empty(t, p.Findings, p.summary)
		assert.Regexp(t, "^No findings", p.summary)
	}, auto)
}
