package win

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/mpi"
)

// WithLock runs f under a lock on rank, and unlocks even if f panics. Unlike Lock, it serves many
// goroutines: they share a shared lock, and take turns at an exclusive one. None joins a shared lock
// while an exclusive request waits, from any rank, so f must not call WithLock for the same rank. On
// return f's operations are complete. If ctx ends first, f is not run and no lock is held or left waiting.
//
// The errors of f and of ctx are returned as they are, and no error handler sees them. Once f has
// begun, ctx limits nothing: to give up on its operations, f can wait for those of [Win.Rflush].
func (w *Win) WithLock(ctx context.Context, rank int, t epoch.LockType, f func() error) (err error) {
	if err := cmp.Or(w.checkRank(rank), checkContext(ctx, f == nil)); err != nil {
		return w.report("WithLock", err)
	}
	if rank == mpi.ProcNull {
		return f()
	}
	q := w.queueFor(rank)
	if err := q.enter(ctx, t); err != nil {
		return w.report("WithLock", err)
	}
	returned := false
	defer func() {
		unlockErr := q.leave()
		if !returned { // a fatal handler would hide the panic
			return
		}
		if unlockErr = w.completed("WithLock", rank, unlockErr); err == nil {
			err = unlockErr
		} else if unlockErr != nil {
			err = errors.Join(err, unlockErr)
		}
	}()
	err = f()
	returned = true
	return err
}

// checkContext is the error of a call that takes a context and a function, before it has begun.
func checkContext(ctx context.Context, functionIsNil bool) error {
	switch {
	case ctx == nil:
		return errs.New(errs.Arg, "the context is nil; pass context.Background() for a wait with no limit")
	case functionIsNil:
		return errs.New(errs.Arg, "the function is nil")
	}
	return nil
}

// lockQueue is the goroutines that call WithLock for one rank. They queue in the order of their calls, and only the
// first in the queue opens an epoch, or joins one. So a goroutine that wants an exclusive lock keeps later ones from joining.
type lockQueue struct {
	w    *Win
	rank int

	// Each of these channels is a semaphore.
	first chan struct{} // held by the first in the queue
	epoch chan struct{} // held from before Lock until after Unlock

	arrivals atomic.Uint64
	cleared  uint64 // the arrivals so far when it was last known that a reader could come in; it is the first's

	mu      sync.Mutex
	readers int // in a shared epoch that is open
}

func (w *Win) queueFor(rank int) *lockQueue {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.queues == nil {
		w.queues = map[int]*lockQueue{}
	}
	q := w.queues[rank]
	if q == nil {
		q = &lockQueue{w: w, rank: rank, first: make(chan struct{}, 1), epoch: make(chan struct{}, 1)}
		w.queues[rank] = q
	}
	return q
}

// A reader that is kept out asks again at growing intervals, because the request that keeps it out may be given up.
const firstPause, lastPause = time.Millisecond, 100 * time.Millisecond

func (q *lockQueue) enter(ctx context.Context, t epoch.LockType) error {
	if err := cmp.Or(q.w.rules.CheckLock(t), ctx.Err()); err != nil {
		return err
	}
	arrival := q.arrivals.Add(1)
	if _, err := q.take(ctx, q.first, nil); err != nil {
		return err
	}
	defer func() { <-q.first }()
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		var again <-chan time.Time
		if t == epoch.Shared && q.addReaders(0) {
			if joined, err := q.join(ctx, arrival); joined || err != nil {
				return err
			}
			again = time.After(pause)
		}
		if taken, err := q.take(ctx, q.epoch, again); err != nil {
			return err
		} else if taken {
			return q.lock(ctx, t)
		}
	}
}

// take waits for a semaphore, but not beyond timeout.
func (q *lockQueue) take(ctx context.Context, semaphore chan<- struct{}, timeout <-chan time.Time) (taken bool, err error) {
	select {
	case semaphore <- struct{}{}:
		return true, nil
	default:
	}
	waiter := q.w.team.Runtime().Waiter()
	for failed := waiter.Context().Done(); ; failed = nil {
		select {
		case semaphore <- struct{}{}:
			return true, nil
		case <-timeout:
			return false, nil
		case <-ctx.Done():
			return false, ctx.Err()
		case <-failed:
			if q.rank != q.w.team.Rank() || !waiter.InGrace() { // or else the wait needs no other rank, and may go on
				return false, context.Cause(waiter.Context())
			}
		}
	}
}

// lock opens an epoch. It is also that of the readers who are queueing already.
func (q *lockQueue) lock(ctx context.Context, t epoch.LockType) error {
	q.cleared = q.arrivals.Load()
	if err := q.w.rules.LockBy(q.rank, t, func() error { return q.w.region.LockContext(ctx, q.rank, t) }); err != nil {
		<-q.epoch
		return err
	}
	if t == epoch.Shared {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.readers = 1
	}
	return nil
}

// join makes the caller one of the readers, unless someone waits for the lock. One answer serves all who came before the question.
func (q *lockQueue) join(ctx context.Context, arrival uint64) (joined bool, err error) {
	if arrivals := q.arrivals.Load(); arrival > q.cleared {
		if contended, err := q.w.region.Contended(ctx, q.rank); contended || err != nil {
			return false, err
		}
		q.cleared = arrivals
	}
	return q.addReaders(1), nil
}

// addReaders reports whether there were any, and otherwise adds none.
func (q *lockQueue) addReaders(n int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.readers == 0 {
		return false
	}
	q.readers += n
	return true
}

// leave completes the caller's operations. The last to leave closes the epoch, which does that too.
func (q *lockQueue) leave() (err error) {
	q.mu.Lock()
	if q.readers > 1 {
		q.mu.Unlock()
		err = q.w.target(q.rank).Flush()
		q.mu.Lock()
	}
	q.readers = max(q.readers-1, 0)
	isLast := q.readers == 0
	if q.mu.Unlock(); isLast {
		err = cmp.Or(err, q.w.rules.Unlock(q.rank))
		<-q.epoch
	}
	return err
}
