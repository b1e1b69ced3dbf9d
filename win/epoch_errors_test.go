package win_test

import (
	"fmt"
	"testing"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func TestCallsOutOfTurn(t *testing.T) {
	ranktest.Run(t, 2, onEveryMemory(
		leavesUsable(outsideAnyEpoch), leavesUsable(insideFence), leavesUsable(insideLock), leavesUsable(insideLockAll),
		leavesUsable(insideStart), leavesUsable(insidePost), leavesUsable(afterFenceLockUnlock),
		leavesUsable(badLockTypesAndAssertions), groupsMustBeInTheWindow))
}

// leavesUsable checks that the calls leave the window unchanged, unlocked and usable.
func leavesUsable(calls func(r *rank, w *window[int64])) func(*rank) {
	return func(r *rank) {
		w := openHolding[int64](r, 5)
		calls(r, w)
		w.holds(r.me, 5)
		for _, during := range everySynchronisation {
			during(r, w.Win, func() { r.ok(w.Accumulate(scalar[int64](1), r.next(), w.at(r.next(), 0), mpi.Sum)) })
		}
		w.holds(r.me, 9)
		w.free()
	}
}

// outOfTurn checks that each error is ErrRMASync, with the advice.
func (r *rank) outOfTurn(advice string, errs ...error) { r.allRefused(errs, mpi.ErrRMASync, advice) }

func noOperationReaches(w *window[int64], target int) {
	w.r.outOfTurn(fmt.Sprint("rank ", target), everyOperation(w.Win, new(int64), target, w.at(target, 0))...)
}

func nothingIsLocked(w *window[int64]) {
	r, peer := w.r, w.r.next()
	r.outOfTurn("Lock", w.Unlock(peer), w.UnlockAll(), w.Flush(peer), w.FlushLocal(peer), w.FlushAll(), w.FlushLocalAll(),
		errorOf(win.Load[int64](w.Win, peer, w.at(peer, 0))))
}

func outsideAnyEpoch(r *rank, w *window[int64]) {
	check := func() {
		noOperationReaches(w, r.next())
		noOperationReaches(w, r.me)
		nothingIsLocked(w)
		r.outOfTurn("call Start", w.Complete())
		r.outOfTurn("call Post", w.Wait(), errorOf(w.Test()))
	}
	check()
	for _, during := range everySynchronisation {
		during(r, w.Win, func() {})
		check()
	}
}

func insideFence(r *rank, w *window[int64]) {
	byFence(r, w.Win, func() {
		r.ok(w.Get(scalar[int64](0), r.next(), w.at(r.next(), 0)))
		nothingIsLocked(w)
		r.outOfTurn("another Fence", w.Lock(0, epoch.Shared), w.LockAll(), w.Start(r.group(0)), w.Post(r.group(0)))
	})
}

func insideLock(r *rank, w *window[int64]) {
	byLock(r, w.Win, func() {
		noOperationReaches(w, r.me)
		r.outOfTurn(fmt.Sprintf("rank %d is already locked", r.next()), w.Lock(r.next(), epoch.Shared), w.Lock(r.next(), epoch.Exclusive))
		r.outOfTurn(fmt.Sprintf("rank %d is not locked", r.me), w.Unlock(r.me), w.Flush(r.me), w.FlushLocal(r.me))
		r.outOfTurn("call Unlock", w.LockAll(), w.Fence(), w.Free(), w.Start(r.group(0)))
		r.outOfTurn("call LockAll", w.UnlockAll())
	})
}

func insideLockAll(r *rank, w *window[int64]) {
	byLockAll(r, w.Win, func() {
		r.outOfTurn("call UnlockAll", w.Lock(0, epoch.Shared), w.LockAll(), w.Unlock(0), w.Fence(), w.Free(), w.Start(r.group(0)))
	})
}

func insideStart(r *rank, w *window[int64]) {
	byPostAndStart(r, w.Win, func() {
		noOperationReaches(w, r.me)
		nothingIsLocked(w)
		r.outOfTurn("call Complete", w.Start(r.group(r.me)), w.Lock(0, epoch.Shared), w.LockAll(), w.Fence(), w.Free())
	})
}

func insidePost(r *rank, w *window[int64]) {
	r.ok(w.Post(mpi.Group{}))
	noOperationReaches(w, r.next())
	r.outOfTurn("call Wait", w.Post(r.group(r.next())), w.Fence(), w.Free())
	r.ok(w.Wait())
}

func afterFenceLockUnlock(r *rank, w *window[int64]) {
	r.ok(w.Fence())
	r.refused(w.Put(scalar[int64](1), 0, -1), mpi.ErrDisp) // a failed operation is none, so a lock may follow
	r.ok(w.Lock(r.next(), epoch.Shared), w.Unlock(r.next()))
	noOperationReaches(w, r.next())
}

func badLockTypesAndAssertions(r *rank, w *window[int64]) {
	for _, t := range []epoch.LockType{0, 3, -1} {
		r.refused(w.Lock(0, t), mpi.ErrLockType, fmt.Sprintf("is %d", t), "Exclusive")
	}
	r.refused(w.Lock(0, epoch.Shared, epoch.NoCheck, epoch.NoPut), mpi.ErrAssert, "assertion NoPut", "takes NoCheck")
	r.refused(w.LockAll(epoch.NoSucceed), mpi.ErrAssert, "assertion NoSucceed")
	r.refused(w.Start(r.group(0), epoch.NoStore), mpi.ErrAssert, "assertion NoStore")
	r.refused(w.Post(r.group(0), epoch.NoPrecede), mpi.ErrAssert, "assertion NoPrecede")
	r.refused(w.Fence(epoch.NoCheck), mpi.ErrAssert, "assertion NoCheck")
	r.refused(w.Fence(1<<10), mpi.ErrAssert, "0x400")
	noOperationReaches(w, 0)
}

func groupsMustBeInTheWindow(r *rank) {
	w, stranger := openWindow[int64](r.over(r.world.Self()), 1), r.group(r.next())
	r.allRefused([]error{w.Post(stranger), w.Start(stranger)}, mpi.ErrGroup, fmt.Sprintf("rank %d of the job", r.next()))
	passesRound(w)
	w.free()
}
