package check_test

import (
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
	"github.com/oriel-rma/oriel/win"
)

func TestCompletionIsLateButComes(t *testing.T) {
	ranktest.Run(t, ranks, func(t *ranktest.T, world *mpi.Comm) {
		for _, body := range []func(*program){
			putsWaitForTheFlush, putsWaitForTheFence, resultsArePoisoned, pollingMakesProgress,
			sharedBuffersThatWork, rangesFailAtTheCall, goroutinesFlushTheirOwn,
		} {
			p := start(t, world, false)
			body(p)
			p.ok(p.Free())
		}
	}, deadline)
}

// sees checks a word of rank 1's, between two barriers.
func (p *program) sees(word int, want int64, when string) {
	if p.ok(p.world.Barrier()); p.rank == 1 {
		assert.Equal(p.t, want, unseen(p.mem)[word], when)
	}
	p.ok(p.world.Barrier())
}

func putsWaitForTheFlush(p *program) {
	p.ok(p.LockAll())
	if p.rank == 0 {
		origin := int64(5)
		r, err := p.Rput(mpi.Val(&origin), 1, 0)
		p.ok(err)
		p.ok(r.Wait())
		origin = 6
		p.ok(p.FlushLocalAll())
		p.ok(p.Flush(2))
		p.ok(p.Sync())
	}
	p.sees(0, 0, "before the flush")
	p.ok(p.Flush(1))
	p.sees(0, 5, "after the flush")
	p.ok(p.UnlockAll())
}

func putsWaitForTheFence(p *program) {
	if p.ok(p.Fence()); p.rank == 0 {
		p.ok(p.Put(values(5), 1, 0))
	}
	p.sees(0, 0, "before the fence")
	p.ok(p.Fence())
	p.sees(0, 5, "after the fence")
}

func resultsArePoisoned(p *program) {
	copy(p.mem, []int64{1, 2, 3, 4, 5})
	p.ok(p.Fence())
	target, got := (p.rank+1)%ranks, make([]int64, 6)
	p.ok(p.Get(mpi.Val(&got[0]), target, 0))
	p.ok(p.FetchAndOp(values(1), mpi.Val(&got[1]), target, 1, mpi.Sum))
	p.ok(p.GetAccumulate(values(1, 1), mpi.Buf(got[2:4]), target, 2, mpi.Sum))
	r, err := p.Rget(mpi.Buf(got[4:]), target, 4, win.As(1, mpi.Int64))
	p.ok(err)
	assert.Equal(p.t, []int64{poisoned, poisoned, poisoned, poisoned, poisoned, 0}, unseen(got))
	p.ok(r.Wait())
	assert.Equal(p.t, []int64{poisoned, poisoned, poisoned, poisoned, 5, 0}, unseen(got))
	p.ok(p.Fence())
	assert.Equal(p.t, []int64{1, 2, 3, 4, 5, 0}, got)
}

// A token goes round with no flush, and each rank polls for it in another way.
func pollingMakesProgress(p *program) {
	var token int64
	poll := func(finish func(r *req.Request)) {
		r, err := p.RgetAccumulate(mpi.Buffer{}, mpi.Val(&token), p.rank, 0, mpi.NoOp)
		p.ok(err)
		finish(&r)
	}
	p.ok(p.LockAll())
	if p.rank == 0 {
		p.ok(p.Accumulate(values(1), 1, 0, mpi.Sum))
	}
	for token == 0 {
		var err error
		switch p.rank {
		case 0:
			token, err = win.Load[int64](p.Win, 0, 0)
		case 1:
			poll(func(r *req.Request) { <-r.Done(); err = r.Wait() })
		case 2:
			poll(func(r *req.Request) { _, err = req.Waitany([]req.Request{*r}) })
		}
		p.ok(err)
	}
	if p.rank != 0 {
		p.ok(p.Accumulate(values(1), (p.rank+1)%ranks, 0, mpi.Sum))
	}
	r, err := p.Rget(mpi.Val(&token), (p.rank+1)%ranks, 1)
	for done := false; !done && err == nil; {
		done, err = r.Test()
	}
	p.ok(err)
	assert.Zero(p.t, token)
	p.ok(p.UnlockAll())
}

func sharedBuffersThatWork(p *program) {
	p.mem[1] = 9
	p.ok(p.Fence())
	var ignored int64
	for target := range ranks {
		p.ok(p.FetchAndOp(values(1), mpi.Val(&ignored), target, 0, mpi.Sum))
	}
	p.ok(p.Get(mpi.Val(&p.mem[1]), p.rank, 1))
	p.ok(p.Fence())
	assert.Equal(p.t, []int64{ranks, 9}, p.mem[:2])
}

func rangesFailAtTheCall(p *program) {
	w, err := win.CreateDynamic(nil, p.world)
	p.ok(err)
	mem := mpi.Buf(p.mem[:2])
	p.ok(w.Attach(mem))
	p.mem[0] = int64(mpi.Address(mem))
	target := (p.rank + 1) % ranks
	var address int64
	p.ok(p.Fence())
	p.ok(p.Get(mpi.Val(&address), target, 0))
	p.ok(p.Fence())

	p.ok(w.Fence())
	got := []int64{1, 2, 3}
	assert.ErrorIs(p.t, w.Get(mpi.Buf(got), target, int(address)), mpi.ErrRMARange)
	assert.ErrorIs(p.t, w.Put(values(1), target, int(address)-8), mpi.ErrRMARange)
	assert.Equal(p.t, []int64{1, 2, 3}, got)
	p.ok(w.Put(values(8), target, int(address)+8))
	p.ok(w.Free())
	assert.EqualValues(p.t, 8, p.mem[1])
}

func goroutinesFlushTheirOwn(p *program) {
	p.ok(p.LockAll())
	var all sync.WaitGroup
	for word := range 4 {
		all.Go(func() {
			for target, n := (p.rank+1)%ranks, int64(1); n <= 20; n++ {
				var got int64
				p.ok(p.Put(values(n), target, word))
				p.ok(p.Flush(target))
				p.ok(p.Get(mpi.Val(&got), target, word))
				p.ok(p.FlushLocalAll())
				assert.Equal(p.t, n, got)
			}
		})
	}
	all.Wait()
	p.ok(p.UnlockAll())
}

func TestFinalizeDeliversWhatIsLeft(t *testing.T) {
	t.Setenv("ORIEL_CHECK", "0") // the option is enough
	mem := make([]int64, 2)
	require.NoError(t, mpi.Run(1, func(world *mpi.Comm) error {
		w, err := win.Create(mpi.Buf(mem), 8, nil, world)
		if assert.NoError(t, err) && assert.NoError(t, w.Fence()) {
			err = w.Put(values(7), 0, 1)
			assert.Zero(t, unseen(mem)[1])
		}
		return err
	}, mpi.Check()))
	require.Equal(t, []int64{0, 7}, mem)
}

func TestALongEpochTakesBoundedMemory(t *testing.T) {
	const rounds = 20_000 // to keep them all would take over 30 MB
	live := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	ranktest.Run(t, 1, func(t *ranktest.T, world *mpi.Comm) {
		p := start(t, world, false)
		p.ok(p.Fence())
		before, one := live(), values(1)
		for range rounds {
			p.ok(p.Accumulate(one, 0, 0, mpi.Sum))
			p.ok(p.FetchAndOp(one, values(0), 0, 0, mpi.Sum))
		}
		assert.Less(t, live()-before, 12<<20)
		p.ok(p.Fence())
		assert.EqualValues(t, 2*rounds, p.mem[0])
	}, deadline, ranktest.Only(func(m ranktest.Mode) bool { return m == ranktest.Mode{Hosts: 1} }))
}
