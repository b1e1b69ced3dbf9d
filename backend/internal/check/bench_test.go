package check_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/launch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
	"github.com/oriel-rma/oriel/win"
)

// neighbour is one rank of a ring, which addresses the next. Its errors are fatal.
type neighbour struct {
	*win.Win
	world          *mpi.Comm
	pe             *shmem.PE
	next, previous int
	out, in, inbox []int64
	signal         *uint64
}

// inTurn is each rank in turn.
func (n *neighbour) inTurn(turn int) int { return (n.next + turn) % n.world.Size() }

// elements is how many each rank has in the window: far more than a ledger keeps.
const elements = 1 << 18

// loopStep is the body of a loop, whose turns count from 1.
type loopStep struct {
	name    string
	lockAll bool
	take    func(n *neighbour, turn int)
}

var loopSteps = []loopStep{
	{"PutFence", false, func(n *neighbour, _ int) { _, _ = n.Put(mpi.Buf(n.out), n.next, 0), n.Fence() }},
	{"LockPutUnlock", false, func(n *neighbour, _ int) {
		_, _, _ = n.Lock(n.next, epoch.Exclusive), n.Put(mpi.Buf(n.out), n.next, 0), n.Unlock(n.next)
	}},
	{"PutFlush", true, func(n *neighbour, _ int) { _, _ = n.Put(mpi.Buf(n.out), n.next, 0), n.Flush(n.next) }},
	{"AccumulatesFlush", true, func(n *neighbour, _ int) {
		for disp := range 100 {
			_ = n.Accumulate(mpi.Buf(n.out[:1]), n.next, disp, mpi.Sum)
		}
		_ = n.Flush(n.next)
	}},
	{"FetchOp", true, func(n *neighbour, _ int) { _, _ = win.FetchOp(n.Win, int64(1), n.next, 0, mpi.Sum) }},
	{"FetchOpSpread", true, func(n *neighbour, turn int) { _, _ = win.FetchOp(n.Win, int64(1), n.next, turn%100, mpi.Sum) }},
	{"FetchOpShared", true, func(n *neighbour, _ int) { _, _ = win.FetchOp(n.Win, int64(1), 0, 0, mpi.Sum) }},
	{"FetchOpScattered", true, func(n *neighbour, turn int) {
		_, _ = win.FetchOp(n.Win, int64(1), n.inTurn(turn), turn/4%100, mpi.Sum)
	}},
	{"CompareSwapScattered", true, func(n *neighbour, turn int) {
		old, _ := win.Load[int64](n.Win, n.inTurn(turn), turn/4%100)
		_, _ = win.CompareSwap(n.Win, old, old+1, n.inTurn(turn), turn/4%100)
	}},
	{"PScattered", false, func(n *neighbour, turn int) {
		_ = shmem.P(n.pe, &n.inbox[turn/4%2*4+n.world.Rank()], 1, n.inTurn(turn))
	}},
	{"Test", false, func(n *neighbour, turn int) { _, _ = shmem.Test(n.pe, &n.inbox[turn%8], shmem.CmpEQ, 0) }},
	{"FetchOpRandom", true, func(n *neighbour, _ int) {
		_, _ = win.FetchOp(n.Win, int64(1), rand.IntN(n.world.Size()), rand.IntN(elements), mpi.Sum)
	}},
	{"PutFlushScattered", true, func(n *neighbour, turn int) {
		target := n.inTurn(turn)
		_, _ = n.Put(mpi.Buf(n.out), target, (rand.IntN(elements/32)*4+n.world.Rank())*8), n.Flush(target)
	}},
	{"PutSignalWaitUntil", false, func(n *neighbour, turn int) {
		_ = shmem.PutSignal(n.pe, n.inbox, n.out, n.signal, 1, shmem.SignalAdd, n.next)
		_ = shmem.WaitUntil(n.pe, n.signal, shmem.CmpGE, uint64(turn))
	}},
	{"Sendrecv", false, func(n *neighbour, _ int) {
		_, _ = n.world.Sendrecv(mpi.Buf(n.out), n.next, 0, mpi.Buf(n.in), n.previous, 0)
	}},
}

// loop is a rank's program. Rank 0 writes how long all ranks took for that many turns.
func (s loopStep) loop(turns int, report io.Writer) func(*mpi.Comm) error {
	const warmUp = 20
	return func(world *mpi.Comm) error {
		world.SetErrhandler(mpi.ErrorsAreFatal)
		rank, size := world.Rank(), world.Size()
		n := &neighbour{
			Win: mpi.Must(win.Allocate(8*elements, 8, nil, world)), world: world, pe: mpi.Must(shmem.Open(world)),
			next: (rank + 1) % size, previous: (rank + size - 1) % size, out: make([]int64, 8), in: make([]int64, 8),
		}
		n.inbox, n.signal = mpi.Must(shmem.Malloc[int64](n.pe, 8)), &mpi.Must(shmem.Malloc[uint64](n.pe, 1))[0]
		if _ = n.Fence(); s.lockAll {
			_ = n.LockAll()
		}
		var start time.Time
		for turn := 1; turn <= warmUp+turns; turn++ {
			if s.take(n, turn); turn == warmUp {
				_ = world.Barrier()
				start = time.Now()
			}
		}
		if _ = world.Barrier(); rank == 0 {
			_, _ = fmt.Fprintln(report, time.Since(start).Nanoseconds())
		}
		if s.lockAll {
			_ = n.UnlockAll()
		}
		_ = n.Free()
		return n.pe.Close()
	}
}

const turnsVariable = "ORIEL_TEST_TURNS"

// BenchmarkSteps times each step of the table in docs/debugging.md, on four checked ranks.
func BenchmarkSteps(b *testing.B) {
	for _, mode := range ranktest.Modes() {
		if !regexp.MustCompile(`-auto$|processes-tcp`).MatchString(mode.String()) || mode.Hosts > 1 {
			continue
		}
		for _, s := range loopSteps {
			b.Run(mode.String()+"/"+s.name, func(b *testing.B) {
				var output bytes.Buffer
				switch turns, err := strconv.Atoi(os.Getenv(turnsVariable)); {
				case err == nil:
					mpi.Main(s.loop(turns, os.Stderr), mpi.Engine(mode.Engine))
					os.Exit(0)
				case mode.Processes:
					status, err := launch.Run(b.Context(), launch.Spec{
						Ranks: 4, Path: mpi.Must(os.Executable()), Stdout: io.Discard, Stderr: &output, Timeout: 2 * time.Minute,
						Args: []string{"-test.run=^$", "-test.bench=^" + strings.ReplaceAll(b.Name(), "/", "$/^") + "$"},
						Env:  append(os.Environ(), fmt.Sprintf("%s=%d", turnsVariable, b.N)),
					})
					require.NoError(b, err)
					require.Zero(b, status, "%s", &output)
				default:
					require.NoError(b, mpi.Run(4, s.loop(b.N, &output), mpi.Engine(mode.Engine)))
				}
				nanoseconds, err := strconv.ParseFloat(strings.TrimSpace(output.String()), 64)
				require.NoError(b, err)
				b.ReportMetric(nanoseconds/float64(b.N), "ns/op")
			})
		}
	}
}
