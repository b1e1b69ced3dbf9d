package check_test

import (
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
)

var bridgeTouches = []touch{
	{name: "PutNBI", writes: true, held: true, do: func(t *trial) { t.do(shmem.PutNBI(t.pe, t.sym, []int64{1, 2}, owner)) }},
	{name: "load", plain: true, do: func(t *trial) { load(&t.sym[0]) }},
	{name: "GetNBI", held: true, do: func(t *trial) { t.do(shmem.GetNBI(t.pe, make([]int64, 2), t.sym, owner)) }},
	{name: "store", writes: true, plain: true, do: func(t *trial) { t.sym[0] = 7 }},
	{name: "Put", writes: true, do: func(t *trial) { t.do(shmem.Put(t.pe, t.sym, []int64{1}, owner)) }},
	{name: "Get", do: func(t *trial) { t.do(shmem.Get(t.pe, make([]int64, 1), t.sym, owner)) }},
	{name: "P", writes: true, do: func(t *trial) { t.do(shmem.P(t.pe, &t.sym[0], 1, owner)) }},
	{name: "G", do: func(t *trial) { t.do(errorOf(shmem.G(t.pe, &t.sym[0], owner))) }},
	{name: "IPut", writes: true, do: func(t *trial) { t.do(shmem.IPut(t.pe, t.sym, []int64{1, 2}, 2, 1, 2, owner)) }},
	{name: "AtomicAdd", writes: true, atomic: true, do: func(t *trial) { t.do(shmem.AtomicAdd(t.pe, &t.sym[0], 1, owner)) }},
	{name: "AtomicFetch", atomic: true, do: func(t *trial) { t.do(errorOf(shmem.AtomicFetch(t.pe, &t.sym[0], owner))) }},
	{name: "AtomicSwap", writes: true, atomic: true, do: func(t *trial) { t.do(errorOf(shmem.AtomicSwap(t.pe, &t.sym[0], 1, owner))) }},
	{name: "AtomicFetchIncNBI", writes: true, atomic: true, do: func(t *trial) { t.do(shmem.AtomicFetchIncNBI(t.pe, new(int64), &t.sym[0], owner)) }},
}

func (t *trial) quiet()       { t.do(t.pe.Quiet()) }
func (t *trial) flag() *int64 { return &t.sym[flagWord] }

func (t *trial) awaitFlag() { t.do(shmem.WaitUntil(t.pe, t.flag(), shmem.CmpEQ, 1)) }

// with runs access as if its PE were another handle.
func (t *trial) with(handle *shmem.PE, access func()) {
	defer func(pe *shmem.PE) { t.pe = pe }(t.pe)
	t.pe = handle
	access()
}

// flagged is a way that hands over by the bridge's calls.
func flagged(name string, release func(t *trial, to int) error, acquire func(*trial)) way {
	return way{name, nil, func(t *trial, a actors) {
		t.handOver(a, t.quiet, func() { t.do(release(t, a.to)) }, func() { acquire(t) })
	}}
}

// synced is a way that has one call on every PE between the accesses.
func synced(name string, suits func(a, b touch) bool, call func(*trial, actors) error) way {
	return way{name, suits, func(t *trial, a actors) {
		t.on(a.from, a.first)
		t.do(call(t, a))
		t.on(a.to, a.second)
	}}
}

func atomicSet(t *trial, to int) error { return shmem.AtomicSet(t.pe, t.flag(), 1, to) }
func heldPut(a, _ touch) bool          { return a.held && a.writes }

var bridgeWays = []way{
	synced("BarrierAll or Quiet", nil, func(t *trial, _ actors) error { return either(t, t.pe.Quiet, t.pe.BarrierAll)() }),
	synced("BarrierAll or SyncAll", heldFirst, func(t *trial, _ actors) error { return either(t, t.pe.SyncAll, t.pe.BarrierAll)() }),
	synced("QuietPE", heldFirst, func(t *trial, _ actors) error {
		t.do(t.pe.QuietPE(either(t, 1, owner)))
		return t.pe.SyncAll()
	}),
	synced("SyncPEs", nil, func(t *trial, a actors) error {
		if t.quiet(); t.rank == either(t, a.from, a.third()) {
			return nil
		}
		return t.pe.SyncPEs(either(t, a.third(), a.from), a.to)
	}),
	synced("Reduce", heldFirst, func(t *trial, _ actors) error {
		if !t.racy {
			t.quiet()
		}
		return shmem.Reduce(t.pe, shmem.TeamWorld, []int64{0}, []int64{1}, mpi.Sum)
	}),
	synced("Malloc or SyncAll", heldFirst, func(t *trial, _ actors) error {
		return either(t, t.pe.SyncAll, func() error { return errorOf(shmem.Malloc[int64](t.pe, 1)) })()
	}),
	flagged("AtomicSet and WaitUntil", atomicSet, (*trial).awaitFlag),
	flagged("P and Wait", func(t *trial, to int) error { return shmem.P(t.pe, t.flag(), 1, to) }, func(t *trial) { t.do(shmem.Wait(t.pe, t.flag(), 0)) }),
	flagged("Put and Test", func(t *trial, to int) error { return shmem.Put(t.pe, t.sym[flagWord:], []int64{1}, to) }, func(t *trial) {
		for !mpi.Must(shmem.Test(t.pe, t.flag(), shmem.CmpEQ, 1)) {
		}
	}),
	flagged("SignalOp", func(t *trial, to int) error { return shmem.SignalOp(t.pe, t.flag(), 1, shmem.SignalAdd, to) }, func(t *trial) {
		t.do(errorOf(shmem.SignalWaitUntil(t.pe, t.flag(), shmem.CmpGE, 1)))
	}),
	flagged("SignalFetch", atomicSet, func(t *trial) {
		for mpi.Must(shmem.SignalFetch(t.pe, t.flag())) == 0 {
		}
	}),
	flagged("WaitUntilAny", atomicSet, func(t *trial) { t.do(errorOf(shmem.WaitUntilAny(t.pe, t.sym[flagWord:], nil, shmem.CmpEQ, 1))) }),
	flagged("TestSome", atomicSet, func(t *trial) {
		for len(mpi.Must(shmem.TestSome(t.pe, t.sym[flagWord:], nil, shmem.CmpEQ, 1))) == 0 {
		}
	}),
	{"WaitUntilAll", nil, func(t *trial, a actors) {
		t.on(a.from, a.first, t.quiet, func() { t.do(atomicSet(t, a.to)) })
		t.on(a.third(), func() { t.do(shmem.AtomicSet(t.pe, &t.sym[flagWord+1], 1, a.to)) })
		t.on(a.to, func() {
			t.do(shmem.WaitUntilAll(t.pe, t.sym[flagWord:][:2], []int{either(t, 1, 0), 0}, shmem.CmpEQ, 1))
		}, a.second)
	}},
	{"Fence before a flag", heldPut, func(t *trial, a actors) {
		t.on(a.from, a.first, either(t, func() {}, func() { t.do(t.pe.Fence()) }), func() { t.do(shmem.P(t.pe, t.flag(), 1, a.to)) })
		t.on(a.to, t.awaitFlag, a.second)
	}},
	{"a signal or an atomic", func(a, b touch) bool { return heldPut(a, b) && b.plain }, func(t *trial, a actors) {
		signal := func(t *trial, to int) error {
			return shmem.PutSignal[int](t.pe, nil, nil, t.flag(), 1, shmem.SignalSet, to)
		}
		t.on(a.from, a.first, func() { t.do(either(t, atomicSet, signal)(t, a.to)) })
		t.on(a.to, t.awaitFlag, a.second)
	}},
	{"SetLock", nil, func(t *trial, a actors) {
		t.excluding(a, func() { t.do(t.pe.SetLock(t.flag())) }, func() { t.do(t.pe.ClearLock(t.flag())) })
	}},
	{"TestLock of the same or another lock", nil, func(t *trial, a actors) {
		mine := &t.sym[flagWord+either(t, t.rank, 0)]
		lock := func() {
			for !mpi.Must(t.pe.TestLock(mine)) {
			}
		}
		unlock := func() { t.do(t.pe.ClearLock(mine)) }
		t.on(a.from, lock, a.first, unlock)
		t.on(a.to, lock, a.second, unlock)
	}},
	{"Quiet on its context or another", heldFirst, func(t *trial, a actors) {
		context := mpi.Must(t.pe.CtxCreate(shmem.TeamWorld))
		t.on(a.from, func() { t.with(context, a.first) })
		t.do(either(t, t.pe, context).Quiet(), t.pe.SyncAll())
		t.on(a.to, a.second)
		t.do(context.CtxDestroy())
	}},
	{"a signal on its context or another", func(a, b touch) bool { return heldPut(a, b) && b.plain }, func(t *trial, a actors) {
		context := mpi.Must(t.pe.CtxCreate(shmem.TeamWorld))
		t.on(a.from, func() { t.with(context, a.first) }, func() { t.do(shmem.SignalOp(either(t, t.pe, context), t.flag(), 1, shmem.SignalSet, a.to)) })
		t.on(a.to, t.awaitFlag, a.second)
		t.do(context.CtxDestroy())
	}},
	{"a barrier in Launch", heldFirst, func(t *trial, a actors) {
		t.do(t.pe.Launch(2, func(block *shmem.PE, index int) error {
			if index == 0 {
				t.on(a.from, func() { t.with(block, a.first) })
			}
			if t.do(either(t, block.SyncAll, block.BarrierAll)()); index == 1 {
				t.on(a.to, func() { t.with(block, a.second) })
			}
			return block.SyncAll()
		}))
	}},
}

func bridgePairs() []pair { return combine("bridge", bridgeWays, bridgeTouches) }
