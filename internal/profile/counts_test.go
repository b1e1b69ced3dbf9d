package profile_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
	"github.com/oriel-rma/oriel/shmembridge"
	"github.com/oriel-rma/oriel/win"
)

// everyKind is for two ranks. A comment gives the call, and the calls and bytes of both ranks together.
func everyKind(world *mpi.Comm) {
	w := mpi.Must(win.New[int64](4096, nil, world))
	other, me, one := 1-world.Rank(), mpi.Must(w.Group().Incl(1-world.Rank())), []int64{1}
	_ = w.Fence()
	for i := range 20 {
		_ = w.Put(make([]int64, i+1), other, 32*i) // win.Put 40 3360
	}
	_ = w.Win.Get(mpi.Buf(make([]int64, 4)), other, 1000, win.As(1, mpi.Must(mpi.Int64.Vector(4, 1, 3)))) // win.Get 2 64
	_ = w.Fence(epoch.NoSucceed)                                                                          // win.Fence 2 0
	_ = w.Post(me)
	_ = w.Start(me)
	_ = w.Complete()
	_ = w.Wait() // win.Wait 2 0
	_ = w.LockAll()
	var running sync.WaitGroup
	for range 4 {
		running.Go(func() {
			for i := range 500 {
				_ = w.Accumulate(one, other, 2000+i*67%2000, mpi.Sum) // win.Accumulate 4000 32000
			}
		})
	}
	running.Wait()
	for range 3 {
		_ = w.Flush(other)                       // win.Flush 6 0
		_, _ = w.FetchOp(1, other, 900, mpi.Sum) // win.FetchOp 6 48
	}
	_, _ = w.Await(context.Background(), 900, func(n int64) bool { return n == 3 }) // win.Await 2 0
	_ = w.UnlockAll()

	large := make([]byte, 1<<20)
	for _, size := range []int{0, 10, len(large)} {
		r, _ := world.Irecv(mpi.Buf(make([]byte, size)), other, 0) // mpi.Irecv 6 0
		_ = world.Send(mpi.Buf(large[:size]), other, 0)            // mpi.Send 6 2097172
		_ = req.Waitall([]req.Request{r})
		_, _ = world.Sendrecv(mpi.Buf(one), other, 1, mpi.Val(new(int64)), other, 1) // mpi.Sendrecv 6 48
		_ = world.Bcast(mpi.Buf(large[:100]), 0)                                     // mpi.Bcast 6 300
	}

	p := mpi.Must(shmembridge.Open(world)) // shmembridge.Open 2 0
	words := mpi.Must(shmembridge.Malloc[int64](p, 16))
	for i := range int64(5) {
		_ = shmembridge.P(p, &words[1], i, other)                                                // shmembridge.P 10 80
		_, _ = shmembridge.G(p, &words[2], other)                                                // shmembridge.G 10 80
		_ = shmembridge.AtomicInc(p, &words[3], other)                                           // shmembridge.AtomicInc 10 80
		_ = shmembridge.PutSignal(p, words[8:], one, &words[0], 1, shmembridge.SignalAdd, other) // shmembridge.PutSignal 10 160
		_, _ = shmembridge.SignalWaitUntil(p, &words[0], shmembridge.CmpGT, i)                   // shmembridge.SignalWaitUntil 10 0
		_ = p.Quiet()                                                                            // shmembridge.Quiet 10 0
		_ = p.BarrierAll()                                                                       // shmembridge.BarrierAll 10 0
	}
	_ = p.Close() // shmembridge.Close 2 0
	_ = w.Free()  // win.Free 2 0
}

func checkCounts(t *testing.T, _ ranktest.Mode, p profile) {
	got, total := map[string]string{}, 0
	for _, s := range p.Sites {
		got[s.Where] = fmt.Sprint(s.Call, " ", s.Calls, " ", s.Bytes)
		total += s.Bytes
		assert.LessOrEqual(t, s.Waiting, s.Time, s.Where)
	}
	checked := 0
	for i, text := range strings.Split(readFile(t, "counts_test.go"), "\n") {
		if code, want, found := strings.Cut(text, ") "); found && strings.HasPrefix(code, "\t") {
			if _, want, found = strings.Cut(" "+want, " // "); found && len(strings.Fields(want)) == 3 && strings.Contains(want, ".") {
				assert.Equal(t, want, got[fmt.Sprint("counts_test.go:", i+1)])
				checked++
			}
		}
	}
	assert.Equal(t, 22, checked)
	for _, cell := range p.Cells {
		total -= cell[3]
	}
	assert.Zero(t, total, "the heat map has the bytes of the sites")
}

func TestCountsAreExact(t *testing.T) { profiled(t, 2, everyKind, checkCounts) }

func TestCountsAreTheSameUnderTheChecker(t *testing.T) {
	profiled(t, 2, everyKind, checkCounts, ranktest.Checking(), auto)
}

func TestHeatMapFollowsTheDataAndNamesTheEngine(t *testing.T) {
	profiled(t, 4, func(world *mpi.Comm) {
		reversed := mpi.Must(world.Split(0, -world.Rank()))
		w := mpi.Must(win.New[byte](1000, nil, reversed))
		if _ = w.Fence(); world.Rank() == 0 {
			_ = w.Put(make([]byte, 100), 2, 0) // to rank 1 of the job
			_ = w.Get(make([]byte, 1000), 0, 0)
		}
		_ = w.Fence()
	}, func(t *testing.T, mode ranktest.Mode, p profile) {
		var got []string
		for _, c := range p.Cells {
			got = append(got, fmt.Sprint(c[0], c[1], c[3], " ", p.Engines[c[2]]))
		}
		near, far := mode.Engine, mode.Engine
		if mode.Engine == backend.Auto {
			near, far = backend.Direct, backend.Direct
		}
		if mode.Hosts > 1 {
			far = backend.TCP
		}
		assert.ElementsMatch(t, []string{"0 1 100 " + near.String(), "3 0 1000 " + far.String()}, got)
		assert.Equal(t, []int{7: 1, 10: 1}, p.Sizes)
	})
}

type event struct {
	Ph, Name string
	Pid, Tid int
	Ts, Dur  float64
}

func TestTraceHasEachRanksEpochsAndWaitsOnOneClock(t *testing.T) {
	profiled(t, 2, func(world *mpi.Comm) {
		w := mpi.Must(win.Allocate(8, 8, nil, world))
		_ = w.Fence()
		workOn(world, 1, work/8)
		_ = w.Fence(epoch.NoSucceed)
		_ = w.Lock(0, epoch.Shared)
		_ = w.Unlock(0)
	}, func(t *testing.T, _ ranktest.Mode, p profile) {
		var trace struct{ TraceEvents []event }
		require.NoError(t, json.Unmarshal([]byte(readFile(t, p.dir, "trace.json")), &trace))
		longest := map[string]event{}
		for _, e := range trace.TraceEvents {
			if key := fmt.Sprint(e.Pid-1, " ", e.Name); e.Ph == "X" && e.Dur >= longest[key].Dur {
				longest[key] = e
			}
		}
		for _, key := range []string{"0 fence epoch", "1 fence epoch", "0 shared lock", "1 shared lock", "0 wait", "0 win.Fence"} {
			require.Contains(t, longest, key)
		}
		early, late := longest["0 fence epoch"], longest["1 fence epoch"]
		assert.Greater(t, early.Ts+early.Dur, late.Ts+float64((work/8).Microseconds())-1000, "rank 0 left the fence before rank 1 came")
		assert.Empty(t, p.Notes)
	}, auto)
}

func TestLongRunThinsItsTraceAndSaysSo(t *testing.T) {
	const epochs = 50_000
	dir := t.TempDir()
	require.NoError(t, mpi.Run(1, func(world *mpi.Comm) error {
		w := mpi.Must(win.Allocate(8, 8, nil, world))
		for range epochs {
			_ = w.Fence() // in a long run
		}
		return nil
	}, mpi.Profile(dir)))
	p := read(t, dir)
	assert.Contains(t, p.summary, "The trace is thinned")
	assert.Regexp(t, "50,000 .* win.Fence +"+line(t, "counts_test.go", "in a long run"), p.summary)
	trace := readFile(t, dir, "trace.json")
	assert.Contains(t, trace, "The trace is thinned")
	assert.Less(t, strings.Count(trace, "\n"), epochs/10)
}

func TestDirectory(t *testing.T) {
	dir := t.TempDir()
	notes := filepath.Join(dir, "notes.txt")
	require.NoError(t, os.WriteFile(notes, []byte("mine"), 0o600))
	err := mpi.Run(2, func(*mpi.Comm) error { panic("the job has started") }, mpi.Profile(notes))
	require.ErrorIs(t, err, mpi.ErrArg)
	assert.ErrorContains(t, err, "cannot write a profile into")

	err = mpi.Run(2, func(world *mpi.Comm) error {
		if err := world.Barrier(); err != nil || world.Rank() == 0 {
			return err
		}
		return os.ErrClosed
	}, mpi.Profile(dir))
	require.ErrorIs(t, err, os.ErrClosed)
	assert.Regexp(t, `(?s)did not finish: rank 1 failed: file already closed.* 2 .*mpi.Barrier`, read(t, dir).summary)
	assert.Equal(t, "mine", readFile(t, notes))
	assert.Len(t, mpi.Must(os.ReadDir(dir)), 4)
}
