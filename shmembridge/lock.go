package shmembridge

import (
	"cmp"
	"errors"
	"sync"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
)

// A lock is an MCS queue whose links are messages. One PE's copy of the int64 is
// its tail: the last claim made, or 0 if nobody holds it. A claimant swaps itself
// in, tells the claim that it displaced, and waits to be granted the lock by that
// one. A holder who finds itself still the tail clears it; any other has exactly
// one follower, whose message is on its way. So the order of the swaps is the order
// of the holders, for PEs and goroutines alike, and nobody polls.

// claim is one call's place in a queue: its PE plus one in the upper half, and in
// the lower a number that none of that PE's other live claims has.
type claim uint64

func (c claim) pe() int        { return int(c>>32) - 1 }
func (c claim) followTag() int { return int(uint32(c)) * 2 }
func (c claim) grantTag() int  { return c.followTag() + 1 }

// lockWord is a lock's tail: one PE's copy of the int64.
type lockWord struct {
	home   *backend.Target
	offset int
}

// lockWord finds lock's tail. Neighbouring locks have theirs on different PEs, to spread the load.
func (p *PE) lockWord(lock *int64) (w lockWord, err error) {
	if _, w.offset, err = p.heap().Resolve(addressOf(lock), 8, p.MyPE()); err == nil {
		w.home, _, err = p.heap().Resolve(addressOf(lock), 8, w.offset/8%p.NPEs())
	}
	return w, err
}

// apply is an atomic on the tail, and returns the claim that was there.
func (w lockWord) apply(op kernel.Op, operand, compare claim) (claim, error) {
	old, err := w.home.Fetch(w.offset, op, kernel.Int64, kernel.Word{Lo: uint64(operand)}, uint64(compare))
	return claim(old.Lo), err
}

// lockTable is a PE's claims. Their numbers become tags, which are limited, so it reuses those of retired claims.
type lockTable struct {
	mu    sync.Mutex
	held  map[lockWord]claim
	spare []claim
	made  claim
}

func (t *lockTable) newClaim(pe int) claim {
	t.mu.Lock()
	defer t.mu.Unlock()
	if last := len(t.spare) - 1; last >= 0 {
		c := t.spare[last]
		t.spare = t.spare[:last]
		return c
	}
	t.made++
	return claim(pe+1)<<32 | t.made
}

func (t *lockTable) retire(c claim) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.spare = append(t.spare, c)
}

func (t *lockTable) hold(w lockWord, c claim) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.held[w] = c
}

func (t *lockTable) drop(w lockWord) (c claim, held bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c, held = t.held[w]
	delete(t.held, w)
	return c, held
}

// SetLock returns once the caller holds lock, a symmetric int64 that starts as
// zero and is used for nothing else. Waiters, be they PEs or goroutines, get it in the order they came.
func (p *PE) SetLock(lock *int64) error { return p.fail("SetLock", p.setLock(lock)) }

func (p *PE) setLock(lock *int64) error {
	w, err := p.lockWord(lock)
	if err != nil {
		return err
	}
	mine := p.locks.newClaim(p.MyPE())
	ahead, err := w.apply(kernel.Replace, mine, 0)
	if err == nil && ahead != 0 {
		err = p.follow(w, mine, ahead)
	}
	if err == nil {
		p.locks.hold(w, mine)
	}
	return err
}

// follow queues behind the claim ahead, and returns once that has granted the lock.
func (p *PE) follow(w lockWord, mine, ahead claim) error {
	if ahead.pe() < 0 || ahead.pe() >= p.NPEs() || ahead.grantTag() > backend.MaxTag {
		_, err := w.apply(kernel.CompareSwap, ahead, mine)
		return cmp.Or(err, errs.New(errs.Arg, "the lock holds %d; it must start as 0 on every PE, and be used for nothing else", int64(ahead)))
	}
	// The receive comes first, so that a later use of the claim ahead can't take this grant.
	granted := p.private.Receive(backend.UserLane, layout.Data{}, ahead.pe(), ahead.grantTag())
	if err := p.notify(backend.UserLane, ahead.pe(), ahead.followTag()); err != nil {
		return err
	}
	return granted.Wait()
}

// notify sends an empty message.
func (p *PE) notify(lane backend.Lane, pe, tag int) error {
	sent := p.private.Send(lane, layout.Data{}, pe, tag)
	return sent.Wait()
}

// TestLock takes lock if nobody holds it, and never waits for one who does.
func (p *PE) TestLock(lock *int64) (acquired bool, err error) {
	w, err := p.lockWord(lock)
	if err != nil {
		return false, p.report("TestLock", err)
	}
	mine := p.locks.newClaim(p.MyPE())
	if tail, err := w.apply(kernel.CompareSwap, mine, 0); err != nil || tail != 0 {
		p.locks.retire(mine)
		return false, p.fail("TestLock", err)
	}
	p.locks.hold(w, mine)
	return true, nil
}

// ClearLock completes this PE's earlier operations, and then releases lock, which one of its goroutines must hold.
func (p *PE) ClearLock(lock *int64) error { return p.fail("ClearLock", p.clearLock(lock)) }

func (p *PE) clearLock(lock *int64) error {
	w, err := p.lockWord(lock)
	if err != nil {
		return err
	}
	mine, held := p.locks.drop(w)
	if !held {
		return errs.New(errs.RMASync, "this PE does not hold the lock at %#x; take it with SetLock or TestLock", addressOf(lock))
	}
	defer p.locks.retire(mine)
	quietErr := p.heap().FlushAll()
	if errors.Is(quietErr, errs.ProcFailed) { // that ends the followers' wait; after any other error they get the lock
		return quietErr
	}
	tail, err := w.apply(kernel.CompareSwap, 0, mine)
	if err == nil && tail != mine {
		follower := p.private.Receive(backend.UserLane, layout.Data{}, backend.AnySource, mine.followTag())
		if err = follower.Wait(); err == nil {
			err = p.notify(backend.UserLane, follower.Status().Source, mine.grantTag())
		}
	}
	return cmp.Or(quietErr, err)
}
