package check_test

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/epoch"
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
func TestARepeatedAtomicRacesWithWhatFollowsOnlyTheFirst(t *testing.T) {
	ranktest.Run(t, ranks, func(t *ranktest.T, world *mpi.Comm) {
		p := start(t, world, true)
		switch p.ok(p.LockAll()); p.rank {
		case 0:
			for range 2 {
				p.ok(errorOf(win.FetchOp(p.Win, int64(1), 2, 0, mpi.Sum)))
				awaitUnseen(p.mem)
			}
			p.ok(win.Store(p.Win, int64(1), 1, 0))
		case 1:
			for mpi.Must(win.Load[int64](p.Win, 2, 0)) == 0 {
				runtime.Gosched()
			}
			p.ok(win.Store(p.Win, int64(1), 0, 0))
			awaitUnseen(p.mem)
			p.ok(p.Put(values(5), 2, 0))
		}
		p.reporter(p.UnlockAll())
		p.raceOnce(`win.FetchOp by rank 0 .* and win.Put by rank 1`)
		p.ok(p.Free())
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

func TestARaceIsFoundBehindMoreRecordsThanALogHolds(t *testing.T) {
	ranktest.Run(t, ranks, func(t *ranktest.T, world *mpi.Comm) {
		p := start(t, world, true)
		switch p.ok(p.LockAll()); p.rank {
		case 0:
			p.ok(p.Put(values(1), 2, 0))
			for i := range 5000 {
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

// Shared memory has room for the summaries and the unlocks of fewer windows than these. The second round finds it free again.
func TestLocksOrderAndRacesAreFoundInAnyNumberOfWindows(t *testing.T) {
	ranktest.Run(t, ranks, func(t *ranktest.T, world *mpi.Comm) {
		for _, windows := range []int{400, 2} {
			var all []*program
			for range windows {
				p := start(t, world, true)
				p.ok(p.Lock(2, epoch.Exclusive))
				p.ok(p.Put(values(1), 2, 0))
				p.ok(p.Unlock(2))
				all = append(all, p)
			}
			p := all[windows-1]
			p.ok(world.Barrier())
			if p.ok(p.Lock(2, epoch.Shared)); p.rank < 2 {
				p.ok(p.Put(values(1), 2, 1))
			}
			p.reporter(p.Unlock(2))
			p.raceOnce(`both touch bytes 8\.\.16 of rank 2's window`)
			for _, p := range all {
				p.ok(p.Free())
			}
		}
	}, ranktest.Only(func(m ranktest.Mode) bool { return m.String() == "processes-auto" }))
}
