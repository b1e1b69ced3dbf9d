package check_test

import (
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
	"github.com/oriel-rma/oriel/win"
)

// awaitUnseen waits for a flag in a way that orders nothing for the checker.
func awaitUnseen(flag []int64) {
	for unseen(flag)[0] == 0 {
		runtime.Gosched()
	}
}

// raceOnce requires that just one rank has had a report, and that this matches.
func (p *program) raceOnce(pattern string) {
	var mine string
	for _, report := range p.reports {
		assert.ErrorIs(p.t, report, mpi.ErrRMAConflict)
		mine += report.Error()
	}
	all := mpi.Must(mpi.AllgatherValue(p.world, mine))
	assert.Regexp(p.t, `^[^\[]*`+pattern+`[^\[]*\[MPI_ERR_RMA_CONFLICT\]$`, all[0]+all[1]+all[2])
}

// Rank 1 follows the first of rank 0's two atomics, and so the first one's record can't stand for the second.
// Its poll of another rank leaves a record, and that of its own memory leaves none.
func TestARepeatedAtomicRacesWithWhatFollowsOnlyTheFirst(t *testing.T) {
	ranktest.Run(t, ranks, func(t *ranktest.T, world *mpi.Comm) {
		for _, target := range []int{2, 1} {
			p := start(t, world, true)
			switch p.ok(p.LockAll()); p.rank {
			case 0:
				for range 2 {
					p.ok(errorOf(win.FetchOp(p.Win, int64(1), target, 1, mpi.Sum)))
					awaitUnseen(p.mem[:1])
				}
				p.ok(win.Store(p.Win, int64(1), 1, 0))
			case 1:
				for mpi.Must(win.Load[int64](p.Win, target, 1)) == 0 {
					runtime.Gosched()
				}
				p.ok(win.Store(p.Win, int64(1), 0, 0))
				awaitUnseen(p.mem[:1])
				p.ok(p.Put(values(5), target, 1))
			}
			p.reporter(p.UnlockAll())
			p.raceOnce(`win.FetchOp by rank 0 .* and win.Put by rank 1`)
			p.ok(p.Free())
		}
	}, deadline, ranktest.Only(eachWayToTalk))
}

// Between its two atomics rank 0 learns no clock, but sees a put. Rank 2 follows that put by way of the second.
func TestARepeatedAtomicPassesOnThatAPutWasSeen(t *testing.T) {
	ranktest.Run(t, ranks, func(t *ranktest.T, world *mpi.Comm) {
		world.SetErrhandler(mpi.ErrorsAreFatal)
		pe := mpi.Must(shmem.Open(world))
		sym := mpi.Must(shmem.Malloc[int64](pe, 2))
		data, count := sym[:1], &sym[1]
		if pe.MyPE() == 1 {
			_ = shmem.PutNBI(pe, data, []int64{1}, 0)
		}
		switch _ = pe.SyncAll(); pe.MyPE() {
		case 0:
			for range 2 {
				_, _ = shmem.AtomicFetchAdd(pe, count, 1, 2)
				_ = shmem.WaitUntil(pe, &data[0], shmem.CmpNE, 0)
			}
		case 1:
			_ = pe.Quiet()
		case 2:
			for unseen(sym)[1] < 2 { // a wait would keep the first record from standing for the second
				runtime.Gosched()
			}
			_ = shmem.WaitUntil(pe, count, shmem.CmpEQ, 2)
			assert.EqualValues(t, 1, mpi.Must(shmem.G(pe, &data[0], 0)))
		}
		assert.NoError(t, pe.Close())
	}, deadline, ranktest.Only(eachWayToTalk))
}

func TestARaceIsFoundBehindManyRepeatedRecords(t *testing.T) {
	ranktest.Run(t, ranks, func(t *ranktest.T, world *mpi.Comm) {
		p := start(t, world, true)
		switch p.ok(p.LockAll()); p.rank {
		case 0:
			p.ok(p.Put(values(1), 2, 0))
			for i := range 20_000 {
				p.ok(p.Accumulate(values(1), 2, 1+i%8, mpi.Sum))
			}
			p.ok(p.Flush(2))
			p.ok(win.Store(p.Win, int64(1), 1, 0))
		case 1:
			awaitUnseen(p.mem)
			p.ok(p.Get(values(0), 2, 0))
		}
		p.reporter(p.UnlockAll())
		p.raceOnce(`win.Put by rank 0 .* and win.Get by rank 1`)
		p.ok(p.Free())
	}, deadline, ranktest.Only(eachWayToTalk))
}

// Shared memory has room for the unlocks of fewer windows than these, which all expose the same memory.
// The second round finds that room free again.
func TestLocksOrderAndRacesAreFoundInAnyNumberOfWindows(t *testing.T) {
	ranktest.Run(t, ranks, func(t *ranktest.T, world *mpi.Comm) {
		for _, windows := range []int{400, 2} {
			p, flag, data := start(t, world, true), windows, windows+1
			mem, all := make([]int64, windows+2), make([]*win.Win, windows)
			for i := range all {
				w := mpi.Must(win.Create(mpi.Buf(mem), 8, nil, world))
				p.ok(w.Lock(2, epoch.Exclusive))
				p.ok(w.Put(values(1), 2, i))
				p.ok(w.Unlock(2))
				all[i] = w
			}
			if p.ok(world.Barrier()); p.rank == 1 {
				awaitUnseen(mem[flag:])
			}
			if p.rank < 2 {
				w := []*win.Win{all[windows-1], all[0]}[p.rank]
				p.ok(w.LockAll())
				p.ok(w.Put(values(1), 2, data))
				if p.reporter(w.Flush(2)); p.rank == 0 {
					p.ok(win.Store(w, int64(1), 1, flag))
				}
				p.ok(w.UnlockAll())
			}
			p.raceOnce(`win.Put by rank 0 .* and win.Put by rank 1`)
			for _, w := range append(all, p.Win) {
				p.ok(w.Free())
			}
		}
	}, ranktest.Only(betweenProcesses))
}

// betweenProcesses is the mode in which ledgers lie in shared memory. Those of race builds never do.
func betweenProcesses(m ranktest.Mode) bool { return m.String() == "processes-auto" && !race.Enabled }

// The store leaves no record, so the poll has to ask the rank that has mapped the flag.
func TestAPollFollowsAStoreThroughAThirdRanksMapping(t *testing.T) {
	ranktest.Run(t, ranks, func(t *ranktest.T, world *mpi.Comm) {
		world.SetErrhandler(mpi.ErrorsAreFatal)
		pe := mpi.Must(shmem.Open(world))
		sym := mpi.Must(shmem.Malloc[int64](pe, 2))
		switch data, flag := &sym[0], &sym[1]; pe.MyPE() {
		case 0:
			_, _ = shmem.P(pe, data, 1, 2), pe.Quiet()
			atomic.StoreInt64(&mpi.Must(shmem.RemotePtr(pe, sym, 2))[1], 1)
		case 1:
			for mpi.Must(shmem.AtomicFetch(pe, flag, 2)) == 0 {
				runtime.Gosched()
			}
			assert.EqualValues(t, 1, mpi.Must(shmem.G(pe, data, 2)))
		}
		assert.NoError(t, pe.Close())
	}, deadline, ranktest.Only(betweenProcesses))
}

// Rank 0 sets a flag through a window that it has with rank 2 alone, which they free before rank 1 reads the flag through another.
func TestAFlagOrdersAfterItsWindowIsFreed(t *testing.T) {
	ranktest.Run(t, ranks, func(t *ranktest.T, world *mpi.Comm) {
		const data, flag = 0, 1
		p, pair := start(t, world, false), mpi.Must(world.Split(world.Rank()%2, 0))
		other := mpi.Must(win.Create(mpi.Buf(p.mem), 8, nil, pair))
		if p.ok(p.LockAll()); p.rank == 0 {
			p.ok(p.Put(values(1), 2, data))
			p.ok(p.Flush(2))
			p.ok(other.LockAll())
			p.ok(win.Store(other, int64(1), 1, flag))
			p.ok(other.UnlockAll())
		}
		switch p.ok(other.Free()); p.rank {
		case 1:
			awaitUnseen(p.mem)
			assert.EqualValues(t, 1, mpi.Must(win.Load[int64](p.Win, 2, flag)))
			p.ok(p.Get(values(0), 2, data))
		case 2:
			p.ok(win.Store(p.Win, int64(1), 1, 0))
		}
		p.ok(p.UnlockAll())
		p.ok(p.Free())
	}, deadline, ranktest.Only(eachWayToTalk))
}

func TestAnAtomicByValueThatTheLedgerKnowsAllocatesNothing(t *testing.T) {
	if race.Enabled {
		t.Skip("race builds move the bytes by queries")
	}
	ranktest.Run(t, 1, func(t *ranktest.T, world *mpi.Comm) {
		p := start(t, world, false)
		p.ok(p.LockAll())
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			for disp := range words {
				_, _ = win.FetchOp(p.Win, int64(1), 0, disp, mpi.Sum)
			}
		}))
		p.ok(p.UnlockAll())
		p.ok(p.Free())
	}, deadline, ranktest.Only(eachWayToTalk))
}
