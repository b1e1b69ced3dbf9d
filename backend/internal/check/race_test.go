package check_test

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
	"github.com/oriel-rma/oriel/win"
)

func TestAReportNamesBothOperationsTheBytesAndARemedy(t *testing.T) {
	ranktest.Run(t, ranks, func(t *ranktest.T, world *mpi.Comm) {
		p := start(t, world, true)
		if p.ok(p.Lock(2, epoch.Shared)); p.rank < 2 {
			p.ok(p.Put(values(1, 2), 2, p.rank))
		}
		var report string
		if err := p.Unlock(2); err != nil {
			require.ErrorIs(t, err, mpi.ErrRMAConflict)
			report = err.Error()
		}
		all := mpi.Must(mpi.AllgatherValue(world, report))
		assert.Regexp(t, `^win.Unlock: rank \d: win.Put by rank \d at \S+race_test.go:\d+ and win.Put by rank \d at \S+race_test.go:\d+ both touch `+
			`bytes 8\.\.16 of rank 2's window \(from win.AllocateOf at \S+program_test.go:\d+\), .*complete the first with a flush[^\n]*CONFLICT\]$`,
			all[0]+all[1]+all[2])
		p.ok(p.Free())
	}, deadline, ranktest.Only(eachWayToTalk))
}

func TestFinalizeReportsARaceThatNoFlushFollows(t *testing.T) {
	err := mpi.Run(2, func(world *mpi.Comm) error {
		pe := mpi.Must(shmem.Open(world))
		return shmem.P(pe, &mpi.Must(shmem.Malloc[int](pe, 1))[0], 1, 0)
	})
	require.ErrorIs(t, err, mpi.ErrRMAConflict)
	assert.ErrorContains(t, err, "shmembridge.P by rank 1")
}

// The flag's record is dropped long before it is read, and must still order the two puts.
func TestALongRunTakesBoundedMemoryAndRaisesNoFalseAlarm(t *testing.T) {
	const batch = 20_000 // more than a ledger keeps
	live := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	written := make(chan struct{}) // the checker knows nothing of this order
	require.NoError(t, mpi.Run(2, func(world *mpi.Comm) error {
		world.SetErrhandler(mpi.ErrorsAreFatal)
		w := mpi.Must(win.New[int64](2+2*batch, nil, world))
		_ = w.LockAll()
		if world.Rank() == 0 {
			_, _ = w.Put([]int64{1}, 0, 0), w.Flush(0)
			_ = w.Store(1, 1, 1)
			var sizes [2]int
			for i := range 2 * batch {
				if _ = w.Store(1, 1, 2+i); i%batch == batch-1 {
					sizes[i/batch] = live()
				}
			}
			assert.Less(t, sizes[1]-sizes[0], 3<<20, "to keep a batch would take 10 MB")
			close(written)
		} else {
			<-written
			assert.EqualValues(t, 1, mpi.Must(w.Load(1, 1)))
			_ = w.Put([]int64{2}, 0, 0)
		}
		_ = w.UnlockAll()
		return w.Free()
	}))
}
