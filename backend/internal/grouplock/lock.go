package grouplock

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Shared is a node's state, in its shared memory. The zero Shared has no lease.
type Shared struct {
	// These repeat parts of state, for those who don't take the mutex.
	summary atomic.Uint64
	batches [2]atomic.Uint32
	_       [cpu.CacheLine - 16]byte

	state state
	mutex atomic.Uint32
	_     [cpu.CacheLine - 60]byte
}

// summary has a state's version, lease and mode.
type summary uint64

func summarize(version uint32, l lease, m Mode) summary {
	return summary(version)<<32 | summary(l)<<8 | summary(m)
}

func (s summary) version() uint32 { return uint32(s >> 32) }
func (s summary) lease() lease    { return lease(s >> 8) }
func (s summary) mode() Mode      { return Mode(s) }

// Holds counts one rank's holds by mode, in its node's shared memory.
type Holds [2]atomic.Int32

// Node is what a Lock needs of the ranks that share its state.
type Node interface {
	// Held reports whether any of them holds the lock in that mode. It looks at their Holds, and at whatever
	// else they count themselves in; see Lock.Admits.
	Held(m Mode) bool
	// OtherHolds is the number of this rank's exclusive holds that are not in its Holds.
	OtherHolds() int
	// WakeWaiters wakes their waits.
	WakeWaiters()
	// Report has the leader call Lock.News, and send that to the manager.
	Report()
}

// Lock is one rank's handle on a group lock. Any number of goroutines may use it at once.
// Each hold has a key, such as its target, that no other hold of the rank has.
type Lock struct {
	Shared *Shared
	Holds  *Holds
	Node   Node
	Waiter *wait.Waiter
	Alone  bool // the window has no other node

	mu        sync.Mutex
	late      map[int]struct{} // the keys of holds that have passed a closed lease
	lateCount atomic.Int32
}

// Admits reports whether the lease is open for m. If so, a caller that has already made itself visible to
// Node.Held holds the lock. Whether it does or not, it calls Left once it is no longer visible.
func (l *Lock) Admits(m Mode) bool {
	return uint16(l.Shared.summary.Load()) == uint16(summarize(0, open, m))
}

// Closed reports whether the other mode is waiting for this node's holders.
func (l *Lock) Closed() bool { return summary(l.Shared.summary.Load()).lease() == closed }

// Left ends a closed lease if its last holder has gone.
func (l *Lock) Left() {
	if l.Closed() {
		l.leftSlow()
	}
}

func (l *Lock) leftSlow() {
	if l.drain() {
		l.Node.Report()
	}
}

// TryEnter takes the lock if that needs no waiting.
func (l *Lock) TryEnter(m Mode, key int) (entered bool) {
	if l.Admits(m) {
		if l.Holds[m].Add(1); l.Admits(m) {
			return true
		}
		l.Holds[m].Add(-1)
		l.Left()
	}
	return m == Exclusive && l.Closed() && l.enterNested(key)
}

// enterNested passes a closed lease if the rank has a hold that did not. Holds that did can't
// vouch for further ones, or a rank's goroutines could keep the lease from ever ending.
func (l *Lock) enterNested(key int) (entered bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if int(l.Holds[Exclusive].Load())+l.Node.OtherHolds() <= len(l.late) {
		return false
	}
	l.change(func(s *state) {
		if entered = s.enter(Exclusive, true); entered {
			l.Holds[Exclusive].Add(1)
		}
	})
	if entered {
		if l.late == nil {
			l.late = map[int]struct{}{}
		}
		l.late[key] = struct{}{}
		l.lateCount.Add(1)
	}
	return entered
}

var (
	// Repolling lets a waiter on a node with no manager notice that it may overtake.
	forExclusiveLocks = wait.Reason{Text: "the end of other ranks' exclusive locks", Mode: wait.Repoll}
	forLockAll        = wait.Reason{Text: "the end of another rank's LockAll", Mode: wait.Repoll}
)

// Enter takes the lock. After an error the caller neither holds it nor waits for it.
func (l *Lock) Enter(ctx context.Context, m Mode, key int) error {
	if l.TryEnter(m, key) {
		return nil
	}
	var batch uint32
	var entered bool
	if !l.change(func(s *state) {
		if entered = s.enter(m, false); entered {
			l.Holds[m].Add(1)
		} else {
			batch = s.join(m)
		}
	}) {
		return l.Waiter.Job.Err()
	}
	if entered {
		return nil
	}
	why, ticked := [...]wait.Reason{All: forExclusiveLocks, Exclusive: forLockAll}[m], wallClock()
	var overtaking wait.Timeout
	defer overtaking.Set(l.Waiter, false)
	err := l.Waiter.UntilContext(ctx, why, nil, func() bool {
		if now := wallClock(); l.Alone && (now-ticked).Abs() >= Standstill/16 {
			l.change(func(s *state) { s.tick(ticked, now) })
			overtaking.Set(l.Waiter, summary(l.Shared.summary.Load()).mode() == m)
			ticked = now
		}
		return l.Shared.batches[m].Load() != batch
	})
	l.change(func(s *state) {
		if entered = s.quit(m, batch); entered {
			l.Holds[m].Add(1)
		}
	})
	if entered {
		return nil
	}
	if err == nil {
		err = l.Waiter.Job.Err() // only a failed job keeps a change from being made
	}
	return err
}

// Leave ends a hold that Enter or TryEnter has given.
func (l *Lock) Leave(m Mode, key int) {
	if l.Holds[m].Add(-1); l.lateCount.Load() != 0 {
		l.mu.Lock()
		delete(l.late, key)
		l.lateCount.Store(int32(len(l.late)))
		l.mu.Unlock()
	}
	l.Left()
}

// Obey is the leader's call for an order from the manager. A call of News must follow.
func (l *Lock) Obey(o Order) {
	l.update(func(s *state) { s.obey(o) })
	l.drain()
}

// News is the leader's call for the node's report. If that is new, it must be sent.
func (l *Lock) News() (r Report, isNew bool) {
	l.update(func(s *state) { r, isNew = s.news() })
	return r, isNew
}

// change is update for any rank, with all that has to follow it.
func (l *Lock) change(f func(*state)) (made bool) {
	made, toReport := l.update(f)
	if l.drain() || toReport {
		l.Node.Report()
	}
	return made
}

// drain ends a closed lease that has no holder, and reports whether the manager is to hear of that.
// It follows every Leave and every way in, so whoever spoils one look at the holders makes another.
func (l *Lock) drain() (toReport bool) {
	if seen := summary(l.Shared.summary.Load()); seen.lease() == closed && !l.Node.Held(seen.mode()) {
		_, toReport = l.update(func(s *state) { s.drain(seen.version()) })
	}
	return toReport
}

// update changes the state under its mutex, and wakes those whom that lets in. In a failed job it may
// change nothing, since the rank that has the mutex may be dead.
func (l *Lock) update(f func(*state)) (made, toReport bool) {
	shared, s := l.Shared, &l.Shared.state
	if l.Waiter.SpinWithoutPolling(func() bool { return shared.mutex.Load() == 0 && shared.mutex.CompareAndSwap(0, 1) }) != nil {
		return false, false
	}
	report, batches := s.report(), s.batches
	s.change(l.Alone, wallClock(), f)
	toReport, wake := !l.Alone && s.report() != report, s.batches != batches
	shared.summary.Store(uint64(summarize(s.version, s.lease, s.mode)))
	for m, batch := range s.batches {
		shared.batches[m].Store(batch)
	}
	if shared.mutex.Store(0); wake {
		l.Node.WakeWaiters()
	}
	return true, toReport
}
