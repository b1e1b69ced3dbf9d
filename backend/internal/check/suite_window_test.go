package check_test

import (
	"context"
	"fmt"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
	"github.com/oriel-rma/oriel/win"
)

// touch is an access to the first word of the owner's.
type touch struct {
	name           string
	writes, atomic bool
	plain          bool // it is the owner's load or store
	held           bool // it is a put or a get that is not complete on return
	passive        bool // it needs a lock
	do             func(*trial)
}

func (a touch) conflictsWith(b touch) bool {
	return (a.writes || b.writes) && (!a.atomic || !b.atomic) && (!a.plain || !b.plain)
}

//go:noinline
func load(word *int64) int64 { return *word }

func everyOther(count int) win.Layout { return win.As(1, mpi.Must(mpi.Int64.Vector(count, 1, 2))) }

var windowTouches = []touch{
	{name: "Put", writes: true, held: true, do: func(t *trial) { t.do(t.Put(values(1), owner, t.at(0))) }},
	{name: "load", plain: true, do: func(t *trial) { load(&t.mem[0]) }},
	{name: "Get", held: true, do: func(t *trial) { t.do(t.Get(values(0), owner, t.at(0))) }},
	{name: "store", writes: true, plain: true, do: func(t *trial) { t.mem[0] = 7 }},
	{name: "Accumulate", writes: true, atomic: true, do: func(t *trial) { t.do(t.Accumulate(values(1, 2), owner, t.at(0), mpi.Sum)) }},
	{name: "strided Put", writes: true, held: true, do: func(t *trial) { t.do(t.Put(values(1, 2), owner, t.at(0), everyOther(2))) }},
	{name: "GetAccumulate of NoOp", atomic: true, do: func(t *trial) {
		t.do(t.GetAccumulate(mpi.Buffer{}, values(0), owner, t.at(0), mpi.NoOp))
	}},
	{name: "FetchAndOp", writes: true, atomic: true, do: func(t *trial) { t.do(t.FetchAndOp(values(0), values(0), owner, t.at(0), mpi.Sum)) }},
	{name: "Rput", writes: true, held: true, do: func(t *trial) { t.wait(t.Rput(values(0), owner, t.at(0))) }},
	{name: "Rget", do: func(t *trial) { t.wait(t.Rget(values(0, 0), owner, t.at(0))) }},
	{name: "Raccumulate", writes: true, atomic: true, do: func(t *trial) { t.wait(t.Raccumulate(values(1), owner, t.at(0), mpi.Max)) }},
	{name: "Load", atomic: true, passive: true, do: func(t *trial) { t.do(errorOf(win.Load[int64](t.Win, owner, t.at(0)))) }},
	{name: "Store", writes: true, atomic: true, passive: true, do: func(t *trial) { t.do(win.Store(t.Win, int64(1), owner, t.at(0))) }},
}

func (t *trial) wait(r req.Request, err error) { t.do(err, r.Wait()) }

// actors is two accesses, which a clean program orders, and the ranks that make them.
type actors struct {
	from, to      int
	first, second func()
}

func (a actors) third() int { return 0 + 1 + owner - a.from - a.to }

// way is one to synchronise. It takes the pairs of accesses that suit it, if that is not nil.
type way struct {
	name  string
	suits func(first, second touch) bool
	run   func(*trial, actors)
}

// combine gives each way some pairs of accesses: one from each kind that it takes, and other ones than the ways before it.
func combine(prefix string, ways []way, touches []touch) (pairs []pair) {
	turn := 0
	for _, w := range ways {
		var kinds [3][][2]touch // two operations, a plain access first, and one second
		for _, a := range touches {
			for _, b := range touches {
				if kind := 0; a.conflictsWith(b) && (w.suits == nil || w.suits(a, b)) {
					if a.plain {
						kind = 1
					} else if b.plain {
						kind = 2
					}
					kinds[kind] = append(kinds[kind], [2]touch{a, b})
				}
			}
		}
		for _, candidates := range kinds {
			if turn += 7; len(candidates) > 0 {
				both := candidates[turn%len(candidates)]
				pairs = append(pairs, w.between(prefix, both[0], both[1]))
			}
		}
	}
	return pairs
}

func (w way) between(prefix string, first, second touch) pair {
	return pair{name: fmt.Sprintf("%s: %s, %s, %s", prefix, first.name, w.name, second.name), plain: first.plain || second.plain, body: func(t *trial) {
		a := actors{from: 0, to: 1, first: func() { first.do(t) }, second: func() { second.do(t) }}
		if first.plain {
			a.from = owner
		} else if second.plain {
			a.to = owner
		}
		w.run(t, a)
	}}
}

func active(a, b touch) bool       { return !a.passive && !b.passive }
func heldFirst(a, _ touch) bool    { return a.held }
func ownerSecond(_, b touch) bool  { return b.plain }
func originSecond(_, b touch) bool { return !b.plain }

func (t *trial) group(members ...int) mpi.Group { return mpi.Must(t.Group().Incl(members...)) }

func (t *trial) locked(kind epoch.LockType, access func()) func() {
	return func() {
		t.do(t.Lock(owner, kind))
		access()
		t.do(t.Unlock(owner))
	}
}

func (t *trial) lockedAll(steps ...func()) {
	t.do(t.LockAll())
	for _, step := range steps {
		step()
	}
	t.do(t.UnlockAll())
}

func (t *trial) started(access func()) func() {
	return func() {
		t.do(t.Start(t.group(owner)))
		access()
		t.do(t.Complete())
	}
}

func (t *trial) flush() { t.do(t.Flush(owner)) }

// handOver runs the first access and then release on one rank, or the reverse if it is racy, and acquire and the second on another.
func (t *trial) handOver(a actors, complete, release, acquire func()) {
	first := func() { a.first(); complete() }
	t.on(a.from, either(t, release, first), either(t, first, release))
	t.on(a.to, acquire, a.second)
}

// edge is a way that hands over in a passive epoch.
func edge(name string, release, acquire func(*trial, actors)) way {
	return way{name, nil, func(t *trial, a actors) {
		t.lockedAll(func() { t.handOver(a, t.flush, func() { release(t, a) }, func() { acquire(t, a) }) })
	}}
}

// meeting is a way that has a collective call between the accesses. The call is wrong if the trial is racy.
func meeting(name string, suits func(a, b touch) bool, call func(*trial, actors) error) way {
	return way{name, suits, func(t *trial, a actors) {
		t.lockedAll(func() {
			t.on(a.from, a.first, t.flush)
			t.do(call(t, a))
			t.on(a.to, a.second)
		})
	}}
}

// completion is a way whose barrier follows a call that completes the first access, or fails to.
func completion(name string, suits func(a, b touch) bool, complete func(*trial)) way {
	return way{name, suits, func(t *trial, a actors) {
		t.lockedAll(func() {
			t.on(a.from, a.first, func() { complete(t) })
			t.do(t.world.Barrier())
			t.on(a.to, a.second)
		})
	}}
}

func send(t *trial, a actors)     { t.do(t.world.Send(values(1), a.to, 0)) }
func receive(t *trial, a actors)  { t.do(errorOf(t.world.Recv(values(0), a.from, 0))) }
func setFlag(t *trial, a actors)  { t.do(win.Store(t.Win, int64(1), a.to, t.at(flagWord))) }
func pollFlag(t *trial, a actors) { t.poll(a.to, flagWord, 1) }

func (t *trial) poll(rank, word int, want int64) {
	for mpi.Must(win.Load[int64](t.Win, rank, t.at(word))) != want {
	}
}

func (t *trial) spinLock() {
	for mpi.Must(win.CompareSwap[int64](t.Win, 0, 1, 0, t.at(flagWord))) != 0 {
	}
}

func (t *trial) spinUnlock() { t.do(win.Store(t.Win, int64(0), 0, t.at(flagWord))) }

// excluding runs each access under a lock, which a racy trial leaves out of the second.
func (t *trial) excluding(a actors, lock, unlock func()) {
	t.on(a.from, lock, a.first, unlock)
	t.on(a.to, either(t, []func(){a.second}, []func(){lock, a.second, unlock})...)
}

// elsewhere runs f on another goroutine, and waits for that by a channel.
func elsewhere(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}

var windowWays = []way{
	{"Fence", active, func(t *trial, a actors) {
		t.do(t.Fence())
		if t.on(a.from, a.first); !t.racy {
			t.do(t.Fence())
		}
		t.on(a.to, a.second)
		t.do(t.Fence(epoch.NoSucceed))
	}},
	{"Fence or Barrier", func(a, b touch) bool { return active(a, b) && a.held }, func(t *trial, a actors) {
		t.do(t.Fence())
		t.on(a.from, a.first)
		t.do(either(t, t.world.Barrier, func() error { return t.Fence() })())
		t.on(a.to, a.second)
		t.do(t.Fence(epoch.NoSucceed))
	}},
	{"exclusive or shared locks", nil, func(t *trial, a actors) {
		t.on(a.from, t.locked(either(t, epoch.Shared, epoch.Exclusive), a.first))
		t.on(a.to, t.locked(epoch.Shared, a.second))
	}},
	{"a lock and LockAll", nil, func(t *trial, a actors) {
		t.on(a.from, func() { t.lockedAll(a.first) })
		t.on(a.to, t.locked(either(t, epoch.Shared, epoch.Exclusive), a.second))
	}},
	{"WithLock", nil, func(t *trial, a actors) {
		t.on(a.from, t.locked(epoch.Shared, a.first))
		t.on(a.to, func() {
			t.do(t.WithLock(context.Background(), owner, either(t, epoch.Shared, epoch.Exclusive), func() error { a.second(); return nil }))
		})
	}},
	{"a lock on the owner or on another", ownerSecond, func(t *trial, a actors) {
		t.on(a.from, t.locked(epoch.Exclusive, a.first))
		t.on(a.to, func() { t.do(t.Lock(either(t, 1, owner), epoch.Shared)) }, a.second, func() { t.do(t.Unlock(either(t, 1, owner))) })
	}},
	{"Post and Wait", active, func(t *trial, a actors) {
		post := func(origins ...int) func() { return func() { t.do(t.Post(t.group(origins...))) } }
		wait := func() { t.do(t.Wait()) }
		switch owner {
		case a.from:
			t.on(owner, either(t, post(a.to), a.first), either(t, a.first, post(a.to)), wait)
			t.on(a.to, t.started(a.second))
		case a.to:
			t.on(a.from, t.started(a.first))
			t.on(owner, post(a.from), either(t, a.second, wait), either(t, wait, a.second))
		default:
			t.on(owner, either(t, []func(){post(0, 1), wait}, []func(){post(0), wait, post(1), wait})...)
			t.on(a.from, t.started(a.first))
			t.on(a.to, t.started(a.second))
		}
	}},
	{"Post and Test", func(a, b touch) bool { return active(a, b) && b.plain }, func(t *trial, a actors) {
		test := func() {
			for !mpi.Must(t.Test()) {
			}
		}
		t.on(a.from, t.started(a.first))
		t.on(owner, func() { t.do(t.Post(t.group(a.from))) }, either(t, a.second, test), either(t, test, a.second))
	}},
	completion("Flush or none", heldFirst, func(t *trial) { t.do(either(t, t.Sync, t.FlushAll)()) }),
	completion("Flush of the owner or of another", heldFirst, func(t *trial) { t.do(t.Flush(either(t, 1, owner))) }),
	completion("Flush or FlushLocal", func(a, _ touch) bool { return a.held && a.writes }, func(t *trial) {
		t.do(either(t, t.FlushLocal, t.Flush)(owner))
	}),
	completion("Rflush", heldFirst, func(t *trial) { t.wait(t.Rflush(either(t, 0, owner))) }),
	completion("a Flush on another goroutine", heldFirst, func(t *trial) { elsewhere(func() { t.do(t.Flush(either(t, 0, owner))) }) }),
	edge("a message", send, receive),
	edge("a message from any source", func(t *trial, a actors) { t.wait(t.world.Isend(values(1), a.to, 5)) },
		func(t *trial, _ actors) { t.wait(t.world.Irecv(values(0), mpi.AnySource, mpi.AnyTag)) }),
	edge("a large message", func(t *trial, a actors) { t.do(t.world.Send(mpi.Buf(make([]byte, 40<<10)), a.to, 0)) },
		func(t *trial, a actors) { t.do(errorOf(t.world.Recv(mpi.Buf(make([]byte, 40<<10)), a.from, 0))) }),
	edge("a value", func(t *trial, a actors) { t.do(mpi.SendValue(t.world, "go", a.to, 0)) }, func(t *trial, a actors) {
		_, _, err := mpi.RecvValue[string](t.world, a.from, 0)
		t.do(err)
	}),
	edge("a message between goroutines", func(t *trial, a actors) { elsewhere(func() { send(t, a) }) },
		func(t *trial, a actors) { elsewhere(func() { receive(t, a) }) }),
	edge("a flag", setFlag, pollFlag),
	edge("a flag at its writer", func(t *trial, a actors) { t.do(win.Store(t.Win, int64(1), a.from, t.at(flagWord))) },
		func(t *trial, a actors) { t.poll(a.from, flagWord, 1) }),
	edge("Accumulate and Await", func(t *trial, a actors) { t.do(t.Accumulate(values(1), a.to, t.at(flagWord), mpi.Sum)) },
		func(t *trial, _ actors) {
			t.do(errorOf(win.Await(context.Background(), t.Win, t.at(flagWord), func(n int64) bool { return n == 1 })))
		}),
	edge("a flag that is put", func(t *trial, a actors) { t.do(t.Put(values(1), a.to, t.at(flagWord)), t.Flush(a.to)) }, pollFlag),
	edge("a flag that is fetched", setFlag, func(t *trial, a actors) {
		for seen := new(int64); *seen == 0; {
			t.do(t.FetchAndOp(mpi.Buffer{}, mpi.Val(seen), a.to, t.at(flagWord), mpi.NoOp), t.FlushLocal(a.to))
		}
	}),
	{"the second of two messages", nil, func(t *trial, a actors) {
		signal, await := func() { send(t, a) }, func() { receive(t, a) }
		t.lockedAll(func() {
			t.on(a.from, signal, a.first, t.flush, signal)
			t.on(a.to, await, either(t, a.second, await), either(t, await, a.second))
		})
	}},
	{"Irecv and Wait", nil, func(t *trial, a actors) {
		var r req.Request
		start, wait := func() { r = mpi.Must(t.world.Irecv(values(0), a.from, 0)) }, func() { t.do(r.Wait()) }
		t.lockedAll(func() {
			t.on(a.from, a.first, t.flush, func() { send(t, a) })
			t.on(a.to, start, either(t, a.second, wait), either(t, wait, a.second))
		})
	}},
	{"Probe", nil, func(t *trial, a actors) {
		probe := func() { t.do(errorOf(t.world.Probe(a.from, 0))) }
		t.lockedAll(func() {
			t.on(a.from, a.first, t.flush, func() { send(t, a) })
			t.on(a.to, either(t, a.second, probe), either(t, probe, a.second), func() { receive(t, a) })
		})
	}},
	{"a third rank", nil, func(t *trial, a actors) {
		in, out := actors{from: a.from, to: a.third()}, actors{from: a.third(), to: a.to}
		heard, tell := func() { receive(t, in) }, func() { setFlag(t, out) }
		t.lockedAll(func() {
			t.on(a.from, a.first, t.flush, func() { send(t, in) })
			t.on(a.third(), either(t, tell, heard), either(t, heard, tell))
			t.on(a.to, func() { pollFlag(t, out) }, a.second)
		})
	}},
	{"Mutex", nil, func(t *trial, a actors) {
		t.lockedAll(func() {
			t.excluding(a, func() { t.do(t.mutex.Lock()) }, func() { t.do(t.Flush(owner), t.mutex.Unlock()) })
		})
	}},
	{"a spin lock", nil, func(t *trial, a actors) {
		t.lockedAll(func() { t.excluding(a, t.spinLock, func() { t.flush(); t.spinUnlock() }) })
	}},
	{"Ibarrier", nil, func(t *trial, a actors) {
		var r req.Request
		start, wait := func() { r = mpi.Must(t.world.Ibarrier()) }, func() { t.do(r.Wait()) }
		t.lockedAll(func() {
			t.on(a.from, a.first, t.flush, start, wait)
			t.on(a.third(), start, wait)
			t.on(a.to, start, either(t, a.second, wait), either(t, wait, a.second))
		})
	}},
	{"Iallreduce", nil, func(t *trial, a actors) {
		var r req.Request
		start, wait := func() { r = mpi.Must(t.world.Iallreduce(values(1), values(0), mpi.Sum)) }, func() { t.do(r.Wait()) }
		first := func() { a.first(); t.flush() }
		t.lockedAll(func() {
			t.on(a.from, either(t, start, first), either(t, first, start), wait)
			t.on(a.third(), start, wait)
			t.on(a.to, start, wait, a.second)
		})
	}},
	meeting("Allreduce or none", nil, func(t *trial, _ actors) error {
		if t.racy {
			return nil
		}
		return t.world.Allreduce(values(1), values(0), mpi.Sum)
	}),
	meeting("Bcast", nil, func(t *trial, a actors) error { return t.world.Bcast(values(1), either(t, a.to, a.from)) }),
	meeting("Reduce", nil, func(t *trial, a actors) error {
		return t.world.Reduce(values(1), values(0), mpi.Sum, either(t, a.third(), a.to))
	}),
	meeting("GatherValue", originSecond, func(t *trial, a actors) error { return errorOf(mpi.GatherValue(t.world, 1, either(t, a.from, a.to))) }),
	meeting("a barrier of some", nil, func(t *trial, a actors) error { return t.without[either(t, a.from, a.third())].Barrier() }),
}

func windowPairs() []pair { return combine("window", windowWays, windowTouches) }
