// Package rwlock is a window's lock on one rank: a reader-writer lock in shared
// memory that never blocks, and leaves the waiting to its callers.
//
// Arrivals barge, which keeps the lock fast when ranks outnumber cores. A waiter
// that has starved for a millisecond claims the lock; the oldest claim stands, and
// only its maker may acquire. So every waiter is in time the oldest, and gets it.
//
// A claim can itself close a cycle: a reader holds the lock until another reader,
// kept out by a writer's claim, has had it. So a reader that has waited very long
// overtakes a claim, and each time that happens "very long" doubles.
package rwlock

import (
	"sync/atomic"
	"time"
)

const (
	exclusively = -1
	starvation  = time.Millisecond
	standstill  = 100 * time.Millisecond
)

// Lock is the shared state. The zero Lock is free.
type Lock struct {
	holders   atomic.Int32 // readers, or exclusively, or less for a signed hold
	waiters   atomic.Int32
	claim     atomic.Uint64 // the arrival of the waiter whose claim stands, or 0
	arrivals  atomic.Uint64 // numbers the waiters
	overtakes atomic.Uint32
	// Proxied counts the waiters for which the owner's runtime waits.
	Proxied atomic.Int32
	leases  atomic.Int32 // holders that let go only when they are asked to
}

// Try takes the lock if it is free and nobody has claimed it.
func (l *Lock) Try(exclusive bool) bool { return l.claim.Load() == 0 && l.take(exclusive) }

// TrySigned is Try for an exclusive hold that names its holder, by a number that is not negative.
func (l *Lock) TrySigned(holder int32) bool {
	return l.claim.Load() == 0 && l.holders.CompareAndSwap(0, exclusively-1-holder)
}

// Signature is the holder that TrySigned was given, or negative if the lock is not so held.
func (l *Lock) Signature() int32 { return exclusively - 1 - l.holders.Load() }

// Contended reports whether anyone waits for the lock.
func (l *Lock) Contended() bool { return l.waiters.Load() != 0 }

func (l *Lock) take(exclusive bool) bool {
	for {
		holders, next := l.holders.Load(), int32(exclusively)
		if !exclusive {
			next = holders + 1
		}
		if holders < 0 || exclusive && holders != 0 {
			return false
		}
		if l.holders.CompareAndSwap(holders, next) {
			return true
		}
	}
}

// Release gives the lock up, and reports whether there are waiters to wake.
func (l *Lock) Release(exclusive bool) (wake bool) {
	if exclusive {
		l.holders.Store(0)
	} else if l.holders.Add(-1) != 0 {
		return false
	}
	return l.Contended()
}

// ReleaseExclusive is Release for an exclusive hold, and also reports whether that was signed.
func (l *Lock) ReleaseExclusive() (wake, signed bool) {
	signed = l.holders.Swap(0) < exclusively
	return l.Contended(), signed
}

// Lease marks the caller's hold as one that lasts until someone asks for the lock, unless anyone waits.
// It counts itself before it looks, as Join does, so a waiter that it misses finds the lock Leased.
func (l *Lock) Lease() bool {
	if l.leases.Add(1); l.waiters.Load() == 0 {
		return true
	}
	l.leases.Add(-1)
	return false
}

// Leased reports, after Join, whether there are holders to ask.
func (l *Lock) Leased() bool { return l.leases.Load() != 0 }

// EndLease is Release for a hold that Lease has marked.
func (l *Lock) EndLease(exclusive bool) (wake bool) {
	l.leases.Add(-1)
	return l.Release(exclusive)
}

// Waiter is someone whose Try failed. It must call Retry whenever it is woken,
// and every few milliseconds besides, until it has the lock or gives up.
type Waiter struct {
	lock      *Lock
	exclusive bool
	arrival   uint64
	since     time.Time
}

// Join starts to wait.
func (l *Lock) Join(exclusive bool) Waiter {
	l.waiters.Add(1)
	return Waiter{l, exclusive, l.arrivals.Add(1), time.Now()}
}

// Retry tries again. Whether it acquires the lock or gives up, the caller must then call Leave.
func (w *Waiter) Retry() (acquired bool) {
	l := w.lock
	claim := l.claim.Load()
	if (claim == 0 || claim >= w.arrival) && l.take(w.exclusive) {
		return true
	}
	waited := time.Since(w.since)
	if waited >= starvation && (claim == 0 || claim > w.arrival) {
		l.claim.CompareAndSwap(claim, w.arrival)
	}
	if !w.exclusive && waited >= standstill<<min(l.overtakes.Load(), 6) && l.holders.Load() > 0 && l.take(false) {
		l.overtakes.Add(1)
		return true
	}
	return false
}

// MayOvertake reports whether the waiter will have the lock in time, even if no holder releases it.
func (w *Waiter) MayOvertake() bool { return !w.exclusive && w.lock.holders.Load() > 0 }

// Leave ends the wait, and reports whether there are waiters to wake.
func (w *Waiter) Leave() (wake bool) {
	l := w.lock
	others := l.waiters.Add(-1) != 0
	if !l.claim.CompareAndSwap(w.arrival, 0) {
		return false
	}
	l.overtakes.Store(0)
	return others
}
