package check_test

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
	shmem "github.com/oriel-rma/oriel/shmembridge"
	"github.com/oriel-rma/oriel/win"
)

// bufferPairs has rank 0 touch a buffer before or after the call that gives it back. Stores leave its value as it was, so only the detector can tell.
func bufferPairs() (pairs []pair) {
	type use struct {
		name  string
		fills bool
		start func(t *trial, buffer []int64) error
	}
	type end struct {
		name   string
		around func(t *trial, start, meanwhile func())
	}
	add := func(uses []use, ends []end) {
		for i, u := range uses {
			for j := range 2 {
				e, loads := ends[(2*i+j)%len(ends)], u.fills && j == 0
				pairs = append(pairs, pair{name: fmt.Sprintf("buffer: %s, %s, loads %t", u.name, e.name, loads), plain: true, body: func(t *trial) {
					buffer := make([]int64, 1)
					touch := func() { buffer[0] = unseen(buffer)[0] }
					if loads {
						touch = func() { load(&buffer[0]) }
					}
					e.around(t, func() { t.on(0, func() { t.do(u.start(t, buffer)) }) }, func() { t.on(0, either(t, touch, func() {})) })
					t.on(0, touch)
				}})
			}
		}
	}
	passive := func(name string, complete func(t *trial)) end {
		return end{name, func(t *trial, start, meanwhile func()) { t.lockedAll(start, meanwhile, func() { complete(t) }) }}
	}
	add([]use{
		{"Put", false, func(t *trial, b []int64) error { return t.Put(mpi.Buf(b), owner, t.at(0)) }},
		{"Get", true, func(t *trial, b []int64) error { return t.Get(mpi.Buf(b), owner, t.at(0)) }},
		{"Accumulate", false, func(t *trial, b []int64) error { return t.Accumulate(mpi.Buf(b), owner, t.at(0), mpi.Sum) }},
		{"GetAccumulate", true, func(t *trial, b []int64) error {
			return t.GetAccumulate(values(1), mpi.Buf(b), owner, t.at(0), mpi.Sum)
		}},
		{"FetchAndOp", false, func(t *trial, b []int64) error { return t.FetchAndOp(mpi.Buf(b), values(0), owner, t.at(0), mpi.Sum) }},
		{"CompareAndSwap", true, func(t *trial, b []int64) error {
			return t.CompareAndSwap(values(1), values(0), mpi.Buf(b), owner, t.at(0))
		}},
	}, []end{
		passive("UnlockAll", func(*trial) {}),
		passive("Flush", (*trial).flush),
		passive("FlushLocal on another goroutine", func(t *trial) { elsewhere(func() { t.do(t.FlushLocal(owner)) }) }),
		{"Fence", func(t *trial, start, meanwhile func()) {
			t.do(t.Fence())
			start()
			meanwhile()
			t.do(t.Fence(epoch.NoSucceed))
		}},
		{"Complete", func(t *trial, start, meanwhile func()) {
			t.on(0, t.started(func() { start(); meanwhile() }))
			t.on(owner, func() { t.do(t.Post(t.group(0)), t.Wait()) })
		}},
	})
	var requests [ranks]req.Request
	add([]use{
		{"Rput", false, func(t *trial, b []int64) (err error) {
			requests[0], err = t.Rput(mpi.Buf(b), owner, t.at(0))
			return err
		}},
		{"Rget", true, func(t *trial, b []int64) (err error) {
			requests[0], err = t.Rget(mpi.Buf(b), owner, t.at(0))
			return err
		}},
	}, []end{
		passive("Wait", func(t *trial) { t.do(requests[t.rank].Wait()) }),
		passive("Waitall", func(t *trial) { t.do(req.Waitall(requests[t.rank:][:1])) }),
	})
	add([]use{
		{"PutNBI", false, func(t *trial, b []int64) error { return shmem.PutNBI(t.pe, t.sym, b, owner) }},
		{"GetNBI", true, func(t *trial, b []int64) error { return shmem.GetNBI(t.pe, b, t.sym, owner) }},
		{"AtomicSwapNBI", true, func(t *trial, b []int64) error { return shmem.AtomicSwapNBI(t.pe, &b[0], &t.sym[0], 1, owner) }},
		{"PutSignalNBI", false, func(t *trial, b []int64) error {
			return shmem.PutSignalNBI(t.pe, t.sym, b, t.flag(), 1, shmem.SignalSet, owner)
		}},
	}, []end{
		{"Quiet", func(t *trial, start, meanwhile func()) { start(); meanwhile(); t.quiet() }},
		{"BarrierAll", func(t *trial, start, meanwhile func()) { start(); meanwhile(); t.do(t.pe.BarrierAll()) }},
	})
	return pairs
}

// atomicPairs has rank 0 add to two int64s, and rank 1 use an atomic that does not fit those, or one that does.
func atomicPairs() (pairs []pair) {
	for _, c := range []struct {
		name         string
		racy         mpi.Buffer
		displacement int
	}{
		{"int32", mpi.Buf([]int32{1}), 4}, {"float64", mpi.Buf([]float64{1}), 0}, {"int8", mpi.Buf([]int8{1}), 15}, {"misaligned", values(1), 4},
	} {
		accesses := func(t *trial) {
			t.on(0, func() { t.do(t.Accumulate(values(1, 1), owner, t.at(0), mpi.Sum)) })
			t.on(1, func() {
				t.do(t.Accumulate(either(t, c.racy, values(1)), owner, t.at(0)+either(t, c.displacement, 8), mpi.Replace))
			})
		}
		pairs = append(pairs, pair{name: "atomics: " + c.name + " under LockAll", body: func(t *trial) { t.lockedAll(func() { accesses(t) }) }},
			pair{name: "atomics: " + c.name + " between fences", body: func(t *trial) {
				t.do(t.Fence())
				accesses(t)
				t.do(t.Fence(epoch.NoSucceed))
			}})
	}
	return pairs
}

const rounds = 10

var otherPairs = []pair{
	{name: "two windows over one memory", body: func(t *trial) {
		t.on(0, func() { t.Win = t.windows[1] })
		t.on(1, func() { t.Win = t.windows[2] })
		t.lockedAll(func() { t.do(t.Put(values(1), owner, t.at(either(t, min(t.rank, 2)/2*flagWord, t.rank)))) })
	}},
	{name: "strided puts that interleave or don't", body: func(t *trial) {
		t.lockedAll(func() {
			t.on(t.rank%2, func() { t.do(t.Put(values(1, 2), owner, t.at(t.rank*either(t, 2, 1)), everyOther(2))) })
		})
	}},
	{name: "a dynamic window", body: func(t *trial) {
		w, attached := mpi.Must(win.CreateDynamic(nil, t.world)), make([]int64, 2)
		t.do(w.Attach(mpi.Buf(attached)))
		address := mpi.Must(mpi.BcastValue(t.world, mpi.Address(mpi.Buf(attached)), owner))
		t.do(w.LockAll())
		t.on(t.rank%2, func() { t.do(w.Put(values(1), owner, address+either(t, 0, 8*t.rank))) })
		t.do(w.UnlockAll(), w.Free())
	}},
	{name: "a compare-and-swap that succeeds or fails, and a get", body: func(t *trial) {
		t.lockedAll(func() {
			t.on(0, func() { t.do(errorOf(win.CompareSwap(t.Win, either[int64](t, 0, 5), 1, owner, t.at(0)))) })
			t.on(1, func() { t.do(t.Get(values(0), owner, t.at(0))) })
		})
	}},
	{name: "a compare-and-swap that succeeds or fails, and a load", plain: true, body: func(t *trial) {
		t.do(t.Fence())
		t.on(0, func() { t.do(t.CompareAndSwap(values(1), values(either[int64](t, 0, 5)), values(0), owner, t.at(0))) })
		t.on(owner, func() { load(&t.mem[0]) })
		t.do(t.Fence(epoch.NoSucceed))
	}},
	{name: "an atomic, and a load that is plain or atomic", plain: true, body: func(t *trial) {
		t.on(0, func() { t.do(shmem.AtomicInc(t.pe, &t.sym[0], owner)) })
		t.on(owner, func() { either(t, load, atomic.LoadInt64)(&t.sym[0]) })
	}},
	{name: "a get into a window, and a put there", plain: true, body: func(t *trial) {
		t.do(t.Fence())
		if t.on(owner, func() { t.do(t.Get(mpi.Buf(t.mem[:1]), 1, t.at(1))) }); !t.racy {
			t.do(t.Fence())
		}
		t.on(0, func() { t.do(t.Put(values(1), owner, t.at(0))) })
		t.do(t.Fence(epoch.NoSucceed))
	}},
	{name: "a rank's put to itself, and its load", plain: true, body: func(t *trial) {
		look := func() { load(&t.mem[0]) }
		t.on(owner, t.locked(epoch.Exclusive, func() { t.do(t.Put(values(1), owner, t.at(0))); t.on(owner, either(t, look, t.flush), look) }))
	}},
	{name: "a goroutine's store, which a Go mutex orders or not", plain: true, body: func(t *trial) {
		var mu sync.Mutex
		var storing sync.WaitGroup
		t.on(owner, mu.Lock, func() { storing.Go(func() { defer mu.Unlock(); t.mem[0] = 1 }) }, either(t, func() {}, mu.Lock))
		t.do(t.world.Barrier())
		t.on(0, t.locked(epoch.Shared, func() { t.do(t.Get(values(0), owner, t.at(0))) }))
		storing.Wait()
	}},
	{name: "two contexts of one PE", body: func(t *trial) {
		context := mpi.Must(t.pe.CtxCreate(shmem.TeamWorld))
		t.on(0, func() {
			t.do(shmem.PutNBI(context, t.sym, []int64{1}, owner), either(t, t.pe, context).Fence(), shmem.Put(t.pe, t.sym, []int64{2}, owner))
		})
		t.do(context.CtxDestroy())
	}},
	{name: "a put, and a load by a rank that shares the memory", plain: true, clean: true, body: func(t *trial) {
		host := mpi.Must(t.world.SplitShared(0))
		w, _, err := win.AllocateSharedOf[int64](1, nil, host)
		t.do(err, w.LockAll())
		last := host.Size() - 1
		theirs, _, err := w.SharedQuery(last)
		t.do(err)
		for turn := range rounds {
			if host.Rank() == turn%host.Size() {
				mpi.View[int64](theirs)[0]++
			}
			if t.do(host.Barrier()); host.Rank() == 0 {
				t.do(w.Put(values(1), last, 0), w.Flush(last))
			}
			t.do(host.Bcast(values(0), 0))
		}
		t.do(w.UnlockAll(), w.Free(), host.Free())
	}},
	{name: "a flag that is stored through RemotePtr", clean: true, body: func(t *trial) {
		// A mapping makes the checker more lenient, so it gets a heap of its own.
		defer func(shared *shmem.PE) { t.do(t.pe.Close()); t.pe = shared }(t.pe)
		t.pe = mpi.Must(shmem.Open(t.world))
		t.sym = mpi.Must(shmem.Malloc[int64](t.pe, trialWords))
		t.on(0, func() {
			t.do(shmem.Put(t.pe, t.sym, []int64{1}, 1))
			if theirs, err := shmem.RemotePtr(t.pe, t.sym, 1); err == nil {
				atomic.StoreInt64(&theirs[flagWord], 1)
			} else {
				t.do(atomicSet(t, 1))
			}
		})
		t.on(1, t.awaitFlag, func() { t.do(shmem.Put(t.pe, t.sym, []int64{2}, 1)) })
	}},
	{name: "signals that stores reset, and a source that an answer frees", clean: true, body: func(t *trial) {
		source := make([]int64, 2)
		pass := func() { t.do(shmem.PutSignalNBI(t.pe, t.sym, source, t.flag(), 1, shmem.SignalSet, (t.rank+1)%ranks)) }
		t.on(0, pass)
		for round := range rounds {
			t.awaitFlag()
			if *t.flag(), source[0] = 0, t.sym[0]+1; t.rank != 0 || round < rounds-1 {
				pass()
			}
		}
	}},
	{name: "flags that are put, and reset by puts", clean: true, body: func(t *trial) {
		pass := func() { t.do(shmem.P(t.pe, t.flag(), 1, (t.rank+1)%ranks)) }
		t.on(0, pass)
		for round := range rounds {
			t.awaitFlag()
			if t.do(shmem.P(t.pe, t.flag(), 0, t.rank)); t.rank != 0 || round < rounds-1 {
				pass()
			}
		}
	}},
	{name: "a counter under a spin lock", clean: true, body: func(t *trial) {
		t.lockedAll(func() {
			for range rounds {
				t.spinLock()
				count := new(int64)
				t.on(owner, func() { t.mem[0]++ })
				t.do(t.Get(mpi.Val(count), owner, t.at(0)), t.Flush(owner), t.Put(values(*count+1), owner, t.at(0)), t.Flush(owner))
				t.spinUnlock()
			}
		})
	}},
	{name: "a queue of two slots", clean: true, body: func(t *trial) {
		const tail, head, full, slots = flagWord, flagWord + 1, flagWord + 2, 2
		t.on(t.rank%2, func() {
			for range rounds {
				ticket := mpi.Must(shmem.AtomicFetchInc(t.pe, &t.sym[tail], owner))
				for mpi.Must(shmem.AtomicFetch(t.pe, &t.sym[head], owner))+slots <= ticket {
				}
				t.do(shmem.PutSignal(t.pe, t.sym[ticket%slots:], []int64{ticket}, &t.sym[full+ticket%slots], 1, shmem.SignalSet, owner))
			}
		})
		t.on(owner, func() {
			for ticket := range 2 * rounds {
				t.do(shmem.Wait(t.pe, &t.sym[full+ticket%slots], 0))
				t.sym[ticket%slots], t.sym[full+ticket%slots] = 0, 0
				t.do(shmem.AtomicInc(t.pe, &t.sym[head], owner))
			}
		})
	}},
	{name: "receives that end out of order", clean: true, body: func(t *trial) {
		a := actors{from: 0, to: 1}
		put := func() { t.do(t.Put(values(1), owner, t.at(0)), t.Flush(owner)) }
		t.lockedAll(func() {
			t.on(0, func() { send(t, a) }, put, func() { send(t, a) })
			t.on(1, func() {
				earlier := mpi.Must(t.world.Irecv(values(0), mpi.AnySource, 0))
				receive(t, a)
				put()
				t.do(earlier.Wait())
			})
		})
	}},
}
