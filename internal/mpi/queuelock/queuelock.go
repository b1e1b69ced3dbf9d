// Package queuelock is the lock behind win.Mutex and the shmem locks: an MCS queue whose links are messages.
//
// A word on some rank is the queue's tail: the last claim made, or 0 if nobody holds the lock. A claimant swaps itself
// in, tells the claim that it displaced, and waits to be granted the lock by that one. A holder who finds itself still
// the tail clears it; any other has exactly one follower, whose message is on its way. So the order of the swaps is the order of the
// holders, for ranks and goroutines alike. Nobody polls, and a handover takes two atomics and two messages however many wait.
package queuelock

import (
	"cmp"
	"errors"
	"sync"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
)

// Team is a backend.Team whose user lane carries nothing else.
type Team interface {
	Rank() int
	Size() int
	Send(lane backend.Lane, data layout.Data, dest, tag int) request.Request
	Receive(lane backend.Lane, data layout.Data, source, tag int) request.Request
}

// Home is the backend.Target in which a tail lies.
type Home interface {
	Fetch(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64) (kernel.Word, error)
}

// Tail names a lock. Its word starts as zero.
type Tail struct {
	Home   Home
	Offset int
}

// apply is an atomic on the tail, and returns the claim that was there.
func (t Tail) apply(op kernel.Op, operand, compare claim) (claim, error) {
	old, err := t.Home.Fetch(t.Offset, op, kernel.Int64, kernel.Word{Lo: uint64(operand)}, uint64(compare))
	return claim(old.Lo), err
}

// claim is one call's place in a queue: its rank plus one in the upper half, and in
// the lower a number that none of that rank's other live claims has.
type claim uint64

func (c claim) rank() int      { return int(c>>32) - 1 }
func (c claim) followTag() int { return int(uint32(c)) * 2 }
func (c claim) grantTag() int  { return c.followTag() + 1 }

// Locks is one rank's claims on any number of locks. Their numbers become tags, which are limited, so it reuses those of retired claims.
type Locks struct {
	team Team

	mu    sync.Mutex
	held  map[Tail]claim
	spare []claim
	made  claim
}

// New returns the claims of a rank that holds nothing.
func New(team Team) *Locks { return &Locks{team: team, held: map[Tail]claim{}} }

func (l *Locks) newClaim() claim {
	l.mu.Lock()
	defer l.mu.Unlock()
	if last := len(l.spare) - 1; last >= 0 {
		c := l.spare[last]
		l.spare = l.spare[:last]
		return c
	}
	l.made++
	return claim(l.team.Rank()+1)<<32 | l.made
}

func (l *Locks) retire(c claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.spare = append(l.spare, c)
}

func (l *Locks) hold(t Tail, c claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held[t] = c
}

func (l *Locks) drop(t Tail) (c claim, held bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c, held = l.held[t]
	delete(l.held, t)
	return c, held
}

// Idle reports whether the rank neither holds a lock nor waits for one.
func (l *Locks) Idle() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.spare) == int(l.made)
}

// Lock returns once the caller holds the lock.
func (l *Locks) Lock(t Tail) error {
	mine := l.newClaim()
	ahead, err := t.apply(kernel.Replace, mine, 0)
	if err == nil && ahead != 0 {
		err = l.follow(t, mine, ahead)
	}
	if err == nil {
		l.hold(t, mine)
	}
	return err
}

// follow queues behind the claim ahead, and returns once that has granted the lock.
func (l *Locks) follow(t Tail, mine, ahead claim) error {
	if ahead.rank() < 0 || ahead.rank() >= l.team.Size() || ahead.grantTag() > backend.MaxTag {
		_, err := t.apply(kernel.CompareSwap, ahead, mine)
		return cmp.Or(err, errs.New(errs.Arg, "the lock holds %d; it must start as 0 on every PE, and be used for nothing else", int64(ahead)))
	}
	// The receive comes first, so that a later use of the claim ahead can't take this grant.
	granted := l.team.Receive(backend.UserLane, layout.Data{}, ahead.rank(), ahead.grantTag())
	if err := l.notify(ahead.rank(), ahead.followTag()); err != nil {
		return err
	}
	return granted.Wait()
}

func (l *Locks) notify(rank, tag int) error {
	sent := l.team.Send(backend.UserLane, layout.Data{}, rank, tag)
	return sent.Wait()
}

// TryLock takes the lock if nobody holds it, and never waits for one who does.
func (l *Locks) TryLock(t Tail) (acquired bool, err error) {
	mine := l.newClaim()
	if tail, err := t.apply(kernel.CompareSwap, mine, 0); err != nil || tail != 0 {
		l.retire(mine)
		return false, err
	}
	l.hold(t, mine)
	return true, nil
}

// Unlock calls complete and then releases the lock, if the rank holds it.
func (l *Locks) Unlock(t Tail, complete func() error) (held bool, err error) {
	mine, held := l.drop(t)
	if !held {
		return false, nil
	}
	defer l.retire(mine)
	completeErr := complete()
	if errors.Is(completeErr, errs.ProcFailed) { // that ends the followers' wait; after any other error they get the lock
		return true, completeErr
	}
	tail, err := t.apply(kernel.CompareSwap, 0, mine)
	if err == nil && tail != mine {
		follower := l.team.Receive(backend.UserLane, layout.Data{}, backend.AnySource, mine.followTag())
		if err = follower.Wait(); err == nil {
			err = l.notify(follower.Status().Source, mine.grantTag())
		}
	}
	return true, cmp.Or(completeErr, err)
}
