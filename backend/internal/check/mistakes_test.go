package check_test

import (
	"slices"
	"testing"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func TestMistakesAreReportedAndTheirTwinsAreNot(t *testing.T) {
	ranktest.Run(t, ranks, func(t *ranktest.T, world *mpi.Comm) {
		for _, m := range slices.Concat(changedBuffers, ownConflicts, conflictsBetweenOrigins, brokenPromises, differentCalls) {
			m.check(t, world)
		}
	}, deadline)
}

var first, last, everyone = []int{0}, []int{2}, []int{0, 1, 2}

var changedBuffers = []mistake{
	{"changing a put's origin", func(p *program) {
		p.locked(func() {
			origin := make([]int64, 3)
			p.culprit(p.Put(mpi.Buf(origin), 1, 0))
			p.fix(p.flushLocal(1))
			storeUnseen(&origin[1], -1)
		})
	}, mpi.ErrRMAConflict, first, `bytes 8\.\.16 of the buffer of win.Put by rank 0 @, whose target is rank 1, changed before win.Unlock by rank 0 @`},

	{"changing a get's buffer", func(p *program) {
		p.locked(func() {
			var result int64
			p.culprit(p.Get(mpi.Val(&result), 1, 0))
			p.fix(p.flushLocal(1))
			storeUnseen(&result, 0)
		})
	}, mpi.ErrRMAConflict, first, `bytes 0\.\.8 of the buffer of win.Get by rank 0 @`},

	{"changing an accumulate's origin", func(p *program) {
		p.fenced(func() {
			origin := []int64{1, 2}
			p.culprit(p.Accumulate(mpi.Buf(origin), 1, 0, mpi.Sum))
			storeUnseen(&origin[0], pick[int64](p, 3, 1))
		})
	}, mpi.ErrRMAConflict, first, `bytes 0\.\.1 of the buffer of win.Accumulate by rank 0 @.*before win.Fence`},

	{"changing the origin of an accumulate of one element", func(p *program) {
		p.locked(func() {
			origin := int64(1)
			p.culprit(p.Accumulate(mpi.Val(&origin), 1, 0, mpi.Sum))
			p.fix(p.flushLocal(1))
			storeUnseen(&origin, 2)
		})
	}, mpi.ErrRMAConflict, first, `buffer of win.Accumulate by rank 0 @`},

	{"changing a fetch's result", func(p *program) {
		p.locked(func() {
			var result int64
			p.culprit(p.FetchAndOp(values(1), mpi.Val(&result), 1, 0, mpi.Sum))
			p.fix(p.flush(1))
			storeUnseen(&result, 0)
		})
	}, mpi.ErrRMAConflict, first, `buffer of win.FetchAndOp by rank 0 @`},

	{"changing an origin before its request is complete", func(p *program) {
		p.locked(func() {
			var origin int64
			r, err := p.Rput(mpi.Val(&origin), 1, 0)
			p.ok(err)
			p.fix(r.Wait)
			storeUnseen(&origin, 1)
			p.reporter(r.Wait())
		})
	}, mpi.ErrRMAConflict, first, `^req.Wait: .*buffer of win.Rput by rank 0 @`},

	{"changing a strided origin, and not its gaps", func(p *program) {
		p.locked(func() {
			origin := make([]int64, 3)
			p.culprit(p.Put(mpi.Buf(origin).As(1, p.everyOther(2)), 1, 0))
			storeUnseen(&origin[pick(p, 2, 1)], -1)
		})
	}, mpi.ErrRMAConflict, first, `bytes 8\.\.16 of the buffer`},

	{"putting what has not been got", func(p *program) {
		p.locked(func() {
			relay := make([]int64, 2)
			p.culprit(p.Get(mpi.Buf(relay[1:]), 1, 0))
			p.fix(p.flushLocal(1))
			p.culprit(p.Put(mpi.Buf(relay), 1, 4))
		})
	}, mpi.ErrRMAConflict, first, `win.Put by rank 0 @ uses bytes 8\.\.16 of its buffer while win.Get by rank 0 @`},

	{"getting twice into one buffer", func(p *program) {
		p.fenced(func() {
			results := make([]int64, 2)
			p.culprit(p.Get(mpi.Val(&results[0]), 1, 0))
			p.culprit(p.Get(mpi.Val(&results[pick(p, 0, 1)]), 2, 0))
		})
	}, mpi.ErrRMAConflict, first, `win.Get by rank 0 @ uses bytes 0\.\.8 of its buffer while win.Get`},
}

var ownConflicts = []mistake{
	{"two puts", func(p *program) {
		p.locked(func() {
			p.culprit(p.Put(values(1, 2, 3), 1, 0))
			p.ok(p.FlushLocal(1))
			p.fix(p.flush(1))
			p.culprit(p.Put(values(4, 5), 1, 2))
		})
	}, mpi.ErrRMAConflict, first, `^win.Unlock: .*win.Put by rank 0 @ and win.Put by rank 0 @ both touch bytes 16\.\.24 of rank 1's window`},

	{"a get after a put", func(p *program) {
		p.locked(func() {
			p.culprit(p.Put(values(1), 1, 0))
			p.fix(p.flush(1))
			p.culprit(p.Get(values(0), 1, 0))
		})
	}, mpi.ErrRMAConflict, first, `win.Put by rank 0 @ and win.Get by rank 0 @ both touch bytes 0\.\.8`},

	{"a put while a request gets", func(p *program) {
		p.locked(func() {
			r, err := p.Rget(values(0), 1, 0)
			p.ok(err)
			p.fix(r.Wait)
			p.culprit(p.Put(values(1), 1, 0))
			p.ok(r.Wait())
		})
	}, mpi.ErrRMAConflict, first, `win.Rget by rank 0 @ and win.Put by rank 0 @`},

	{"a get after an accumulate", func(p *program) {
		p.locked(func() {
			p.culprit(p.Accumulate(values(1), 1, 0, mpi.Sum))
			if p.wrong {
				p.culprit(p.Get(values(0), 1, 0))
			} else {
				p.ok(p.GetAccumulate(mpi.Buffer{}, values(0), 1, 0, mpi.NoOp))
			}
		})
	}, mpi.ErrRMAConflict, first, `win.Accumulate by rank 0 @ and win.Get by rank 0 @`},

	{"an atomic after a put", func(p *program) {
		p.locked(func() {
			p.culprit(p.Put(values(1), 1, 3))
			p.fix(p.flush(1))
			p.culprit(win.Store(p.Win, int64(2), 1, 3))
		})
	}, mpi.ErrRMAConflict, first, `win.Put by rank 0 @ and win.Store by rank 0 @ both touch bytes 24\.\.32`},

	{"strided puts that do not interleave", func(p *program) {
		p.locked(func() {
			p.culprit(p.Put(values(1, 2, 3), 1, 0, win.As(1, p.everyOther(3))))
			p.culprit(p.Put(values(1, 2, 3), 1, pick(p, 4, 1), win.As(1, p.everyOther(3))))
		})
	}, mpi.ErrRMAConflict, first, `bytes 32\.\.40 of rank 1's window`},

	{"two puts before Complete", func(p *program) {
		p.posted(0, func() {
			p.culprit(p.Put(values(1), 2, 0))
			p.culprit(p.Put(values(1), 2, pick(p, 0, 1)))
		}, func() {})
	}, mpi.ErrRMAConflict, first, `^win.Complete: .*bytes 0\.\.8 of rank 2's window`},
}

var conflictsBetweenOrigins = []mistake{
	{"two origins' puts", func(p *program) {
		p.fenced(
			func() { p.culprit(p.Put(values(1, 2), 2, 0)) },
			func() { p.culprit(p.Put(values(3, 4), 2, pick(p, 1, 2))) })
	}, mpi.ErrRMAConflict, everyone, `win.Put by rank 0 @ and win.Put by rank 1 @ both touch bytes 8\.\.16 of rank 2's window`},

	{"a finished get and the owner's put", func(p *program) {
		p.fenced(func() {
			r, err := p.Rget(values(0), 1, 0)
			p.ok(err)
			p.ok(r.Wait())
		}, func() { p.culprit(pick(p, p.Put, p.Get)(values(1), 1, 0)) })
	}, mpi.ErrRMAConflict, []int{0, 1}, `win.Rget by rank 0 @ and win.Put by rank 1 @`},

	{"an accumulate and a put", func(p *program) {
		p.fenced(func() { p.culprit(p.Accumulate(values(1), 2, 0, mpi.Sum)) }, func() {
			if p.wrong {
				p.culprit(p.Put(values(1), 2, 0))
			} else {
				p.ok(p.Accumulate(values(1), 2, 0, mpi.Replace))
			}
		})
	}, mpi.ErrRMAConflict, everyone, `win.Accumulate by rank 0 @ and win.Put by rank 1 @`},

	{"two origins' strided puts before Wait", func(p *program) {
		p.posted(0,
			func() { p.ok(p.Put(values(1, 2, 3), 2, 0, win.As(1, p.everyOther(3)))) },
			func() { p.ok(p.Put(values(1, 2, 3), 2, pick(p, 2, 1), win.As(1, p.everyOther(3)))) })
	}, mpi.ErrRMAConflict, last, `^win.Wait: .*win.Put by rank 0 @ and win.Put by rank 1 @ both touch bytes 16\.\.24 of rank 2's window`},
}

var brokenPromises = []mistake{
	{"an untrue NoPrecede", func(p *program) {
		if p.ok(p.Fence(epoch.NoPrecede)); p.rank == 0 {
			p.culprit(p.Get(values(0), 1, 1))
		}
		p.reporter(p.Fence(pick(p, epoch.NoPrecede, 0)))
	}, mpi.ErrAssert, first, `win.Fence by rank 0 @ gives NoPrecede, but completes win.Get by rank 0 @, on bytes 8\.\.16 of rank 1's window`},

	{"NoPrecede from some", func(p *program) {
		p.reporter(p.Fence(pick(p, []epoch.Assert{epoch.NoPrecede, epoch.NoPrecede, 0}[p.rank], epoch.NoPrecede)))
	}, mpi.ErrAssert, everyone, `rank 0 @ gives NoPrecede, but win.Fence by rank 2 @ does not`},

	{"NoSucceed from some", func(p *program) {
		p.reporter(p.Fence(pick(p, []epoch.Assert{0, epoch.NoSucceed, 0}[p.rank], epoch.NoSucceed)))
	}, mpi.ErrAssert, everyone, `rank 1 @ gives NoSucceed, but win.Fence by rank 0 @ does not`},

	{"an untrue NoSucceed", func(p *program) {
		if p.culprit(p.Fence(pick(p, epoch.NoSucceed, 0))); p.rank == 0 {
			p.reporter(p.Put(values(1), 1, 0))
		}
	}, mpi.ErrAssert, first, `win.Fence by rank 0 @ gave NoSucceed, but win.Put by rank 0 @ follows it`},

	{"an untrue NoPut in Fence", func(p *program) {
		if p.rank == 1 {
			p.culprit(p.Fence(epoch.NoPut))
		} else if p.ok(p.Fence()); p.rank == 0 {
			p.culprit(pick(p, p.Put, p.Get)(values(1), 1, 0))
		}
		p.reporter(p.Fence())
	}, mpi.ErrAssert, []int{0, 1}, `win.Fence by rank 1 @ gave NoPut, but win.Put by rank 0 @ writes bytes 0\.\.8 of rank 1's window`},

	{"an untrue NoPut in Post", func(p *program) {
		p.posted(pick(p, epoch.NoPut, 0),
			func() { p.ok(p.Get(values(0), 2, 0)) },
			func() { p.ok(p.Accumulate(values(1), 2, 1, mpi.Sum)) })
	}, mpi.ErrAssert, last, `win.Post by rank 2 @ gave NoPut, but win.Accumulate by rank 1 @ writes bytes 8\.\.16`},
}

var differentCalls = []mistake{
	{"a barrier and a constructor", func(p *program) {
		if p.wrong && p.rank == 1 {
			_, err := win.CreateDynamic(nil, p.world)
			p.reporter(err)
		} else {
			p.reporter(p.world.Barrier())
		}
	}, mpi.ErrOther, everyone, `mpi.Barrier by rank 0 @ meets win.CreateDynamic by rank 1 @`},

	{"two roots", func(p *program) {
		p.reporter(p.world.Bcast(values(1), pick(p, p.rank%2+1, 1)))
	}, mpi.ErrRoot, everyone, `mpi.Bcast by rank 0 @ has the root 1, but mpi.Bcast by rank 1 @ has 2`},

	{"Fence and Free", func(p *program) {
		if p.wrong && p.rank == 2 {
			p.reporter(p.Free())
		} else {
			p.reporter(p.Fence())
		}
	}, mpi.ErrOther, everyone, `win.Fence by rank 0 @ meets win.Free by rank 2 @`},

	{"Barrier where rank 0 has Ibarrier", barrierBeforeIbarrier(1, 2),
		mpi.ErrOther, []int{1, 2}, `mpi.Barrier by rank \d @ meets mpi.Ibarrier by rank 0 @`},

	{"Barrier where the others have Ibarrier", barrierBeforeIbarrier(0),
		mpi.ErrOther, first, `mpi.Barrier by rank 0 @ meets mpi.Ibarrier by rank 1 @`},
}

func barrierBeforeIbarrier(mistaken ...int) func(*program) {
	return func(p *program) {
		if p.wrong && slices.Contains(mistaken, p.rank) {
			p.reporter(p.world.Barrier())
		}
		r, err := p.world.Ibarrier()
		p.ok(err)
		p.ok(r.Wait())
	}
}
