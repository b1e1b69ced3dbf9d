package backend_test

import (
	"bytes"
	"cmp"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/internal/wait/waittest"
	"github.com/oriel-rma/oriel/mpi"
)

func TestRegionContract(t *testing.T) {
	static, dynamic := everywhere[:2], everywhere[2:]
	verify(t, 4, []clause{
		{"engines", 64, everywhere, choiceOfEngine},
		{"locks", 64, everywhere, locksExclude},
		{"shared locks", 64, static, sharedLocksCoexist},
		{"closing calls", 100 << 10, static, closingCallsComplete},
		{"ranges", 64, dynamic, unattachedMemoryIsRefused},
		{"local error", 64, static[:1], constructorsFailTogether},
		{"no calls", 600 << 10, static[:1], progressNeedsNoCalls},
		{"issuing", 16, static[:1], issuingStarvesNobody},
	})
}

// With no spinning every wait needs its wake-up. One that is dropped is made up for
// after 100 ms at best, and the rounds are so many that the job then misses its deadline.
func TestEveryWaitIsWoken(t *testing.T) {
	verify(t, 3, []clause{{"sleeping", 8, []memory{ordinary}, func(f *fixture) {
		for round := range uint64(250) {
			require.Equal(f, round, f.fetch(f.peer, 0, kernel.Sum, 1))
			f.ok(f.team.Barrier())
		}
	}}}, ranktest.Env("ORIEL_WAIT=sleep"), ranktest.Deadline(15*time.Second))
}

func choiceOfEngine(f *fixture) {
	for rank := range f.team.Size() {
		want := f.Mode.Engine
		switch {
		case rank == f.rank:
			want = backend.Direct
		case f.team.Host(rank) != f.team.Host(f.rank):
			assert.Contains(f, []backend.Engine{backend.TCP, backend.Fabric}, f.Engine(rank))
			continue
		case want == backend.Auto && f.Processes && !f.heap:
			want = backend.Copy
		case want == backend.Auto:
			want = backend.Direct
		}
		assert.Equal(f, want, f.Engine(rank), "to rank %d", rank)
		if !f.dynamic {
			mem, err := f.Memory(rank)
			f.ok(err)
			assert.Equal(f, want == backend.Direct, len(mem) == len(f.mem), "rank %d's memory is mapped", rank)
			assert.Equal(f, backend.Part{Size: len(f.mem), Unit: 1}, f.Part(rank))
		}
	}
}

// locksExclude counts in two words with plain gets and puts. Readers never see them differ.
func locksExclude(f *fixture) {
	const rounds, owner = 8, 1
	port, words := f.Target(owner), make([]uint64, 2)
	word := func(i int) (backend.Span, layout.Data) {
		return backend.Span{Offset: f.bases[owner] + 8*i, Shape: plain(8)}, layout.BytesData(layout.BytesOf(words[i : i+1]))
	}
	read := func() {
		for i := range words {
			f.issued(port.Get(word(i)))
			f.ok(port.Flush())
			runtime.Gosched()
		}
		require.Equal(f, words[0], words[1])
	}
	for range rounds {
		f.ok(f.Lock(owner, epoch.Exclusive, 0))
		read()
		for i := range words {
			words[i]++
			f.issued(port.Put(word(i)))
			runtime.Gosched()
		}
		f.ok(f.Unlock(owner, epoch.Exclusive, 0))
		if f.rank%2 == 0 {
			f.ok(f.LockAll(0))
			read()
			f.ok(f.UnlockAll(0))
		} else {
			f.ok(f.Lock(owner, epoch.Shared, 0))
			read()
			f.ok(f.Unlock(owner, epoch.Shared, 0))
		}
	}
	f.ok(f.Fence(0))
	read()
	assert.EqualValues(f, rounds*f.team.Size(), words[0])
}

func sharedLocksCoexist(f *fixture) {
	f.ok(f.LockAll(0))
	f.ok(f.team.Barrier())
	f.ok(f.UnlockAll(0))
	f.ok(f.Lock(0, epoch.Shared, 0))
	f.ok(f.team.Barrier())
	f.ok(f.Unlock(0, epoch.Shared, 0))
}

// closingCallsComplete has each call that ends an epoch complete a put and a get.
func closingCallsComplete(f *fixture) {
	half, previous := plain(len(f.mem)/2), (f.rank+f.team.Size()-1)%f.team.Size()
	offsets := []int{0, half.Count}
	for i, e := range []struct{ open, close func() error }{
		{func() error { return f.Fence(0) }, func() error { return f.Fence(0) }},
		{func() error { return f.LockAll(0) }, func() error { return cmp.Or(f.UnlockAll(0), f.team.Barrier()) }},
		{
			func() error { return f.Lock(f.peer, epoch.Exclusive, 0) },
			func() error { return cmp.Or(f.Unlock(f.peer, epoch.Exclusive, 0), f.team.Barrier()) },
		},
		{
			func() error { return f.Lock(f.peer, epoch.Shared, epoch.NoCheck) },
			func() error { return cmp.Or(f.Unlock(f.peer, epoch.Shared, epoch.NoCheck), f.team.Barrier()) },
		},
		{
			func() error {
				f.Post([]int{previous}, 0)
				f.Start([]int{f.peer})
				return new(f.PostFrom(f.peer)).Await()
			},
			func() error {
				f.ok(f.Complete())
				_, err := f.Wait(true)
				return err
			},
		},
	} {
		src := f.source(half)
		drawn := gather(f, f.drawn)[previous]
		f.ok(e.open())
		f.get(offsets[1-i%2], half, half)
		f.put(offsets[i%2], half, src)
		f.ok(e.close())
		require.True(f, bytes.Equal(noise()[drawn:][:half.Count], f.mem[offsets[i%2]:][:half.Count]), "the put of epoch %d", i)
		f.checkReads()
	}
}

// unattachedMemoryIsRefused has three attachments, of which the first two touch.
func unattachedMemoryIsRefused(f *fixture) {
	const piece = 20 << 10
	f.ok(f.Detach(f.mem))
	f.mem = f.newMemory(5 * piece)
	for _, i := range []int{0, 1, 3} {
		f.ok(f.Attach(f.mem[i*piece:][:piece]))
	}
	require.ErrorIs(f, f.Attach(f.mem[2*piece-1:][:2]), errs.RMAAttach)
	require.ErrorIs(f, f.Detach(f.mem[1:]), errs.RMAAttach)
	f.bases = gather(f, shm.Address(f.mem))

	refused := func(offset, n int) {
		at, src, dst := f.span(offset, plain(n)), f.source(plain(n)), layout.BytesData(make([]byte, n))
		for i, issue := range []func() (backend.Ticket, error){
			func() (backend.Ticket, error) { return f.port.Put(at, src) },
			func() (backend.Ticket, error) { return f.port.Get(at, dst) },
			func() (backend.Ticket, error) { return f.port.Accumulate(at, kernel.Sum, src, dst) },
			func() (backend.Ticket, error) {
				return 0, f.port.Store(at.Offset+n-2, 2, kernel.Word{Lo: 0xffff})
			},
		} {
			_, err := issue()
			require.ErrorIs(f, cmp.Or(err, f.port.Flush()), errs.RMARange, "operation %d on %d bytes at %d", i, n, offset)
			f.ok(f.port.Flush()) // it is reported once
		}
		require.True(f, bytes.Equal(make([]byte, n), packed(dst)), "a refused read wrote to its buffer")
	}
	refused(-1, 2)
	refused(4*piece-1, 2)
	refused(0, 2*piece+1)

	f.transfer(piece-4, elements(kernel.Uint64, 1), elements(kernel.Uint64, 1))
	f.transfer(0, plain(2*piece), plain(2*piece))
	overTheGap, err := layout.Basic(kernel.Uint8).Vector(2, 100, 2*piece)
	f.ok(err)
	f.transfer(piece, layout.Shape{Type: overTheGap, Count: 1}, plain(200))

	f.transfer(3*piece, plain(8), plain(8))
	f.ok(f.team.Barrier())
	f.ok(f.Detach(f.mem[3*piece:]))
	f.ok(f.team.Barrier())
	refused(3*piece, 8)
}

func constructorsFailTogether(f *fixture) {
	size := 8
	if f.rank == 2 {
		size = 1 << 44
	}
	_, err := f.team.Allocate(size, 1, nil)
	require.ErrorIs(f, err, errs.NoMem)

	var localErr error
	if f.rank == 3 {
		localErr = errs.New(errs.Disp, "a bad unit")
	}
	_, err = f.team.Expose(f.mem, 1, localErr)
	require.ErrorIs(f, err, errs.Disp)
	assert.ErrorContains(f, err, "a bad unit")
}

// progressNeedsNoCalls passes a token round, behind more data than a ring or the
// bound on replies holds and then alone, while no rank calls anything that waits.
func progressNeedsNoCalls(f *fixture) {
	tokens, _ := shm.Carve[atomic.Uint64](f.mem, 1)
	bulk := plain(len(f.mem) - 8)
	await := func(lap uint64) {
		for tokens[0].Load() < lap {
			time.Sleep(100 * time.Microsecond)
		}
	}
	for lap := uint64(1); lap <= 2; lap++ {
		time.Sleep(5 * time.Millisecond) // the progress goroutines go idle
		if f.rank != 0 {
			await(lap)
		}
		if lap == 1 {
			f.accumulate(8, bulk, kernel.Sum, f.source(bulk), bulk)
		}
		kernel.Store(f.mirrored(0, plain(8)).Ptr, 8, kernel.Word{Lo: lap})
		f.issued(f.port.Update(f.bases[f.peer], kernel.Sum, kernel.Uint64, kernel.Word{Lo: 1}, 0, nil))
		await(lap)
	}
}

// issuingStarvesNobody has each rank's goroutines issue, and never wait, until the rank has served an operation.
func issuingStarvesNobody(f *fixture) {
	tokens, _ := shm.Carve[atomic.Uint64](f.mem, 1)
	add := func(offset int) {
		f.issued(f.port.Update(offset, kernel.Sum, kernel.Uint64, kernel.Word{Lo: 1}, 0, nil))
	}
	add(0)
	var issuing sync.WaitGroup
	for range 3 {
		issuing.Go(func() {
			for tokens[0].Load() == 0 {
				add(8)
			}
		})
	}
	issuing.Wait()
}

func TestFinalizeEndsAWaitThatIsLeft(t *testing.T) {
	var done <-chan struct{}
	require.NoError(t, mpi.Run(1, func(world *mpi.Comm) error {
		r, err := world.Irecv(mpi.Buf(make([]byte, 1)), mpi.AnySource, 0)
		done = r.Done()
		return err
	}))
	waittest.Receive(t, "the request's channel to close", done)
}
