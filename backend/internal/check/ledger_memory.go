package check

import (
	"math/bits"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/caller"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/wait"
)

// ledger is what has been done to one rank's memory, as a process sees it. A query to another process costs a round trip, and
// the target may be busy. So a ledger lies in shared memory if the node has other processes, and origins enter their own records.
// Otherwise its slices start empty, and grow up to the same limits.
type ledger struct {
	*ledgerHeader
	entries   []entry  // a ring, in which a new one replaces the oldest
	buckets   []link   // of the grid
	clocks    []uint64 // for each entry of a shared ledger
	forgotten clock    // of the dropped entries that released; every read acquires it, so dropping raises no false alarm
	runs      []run    // a ring, for the entries that have more than one
	sites     []byte
	unlocks   []uint64 // for as many windows as fit; empty unless the ledger is shared

	shared      bool
	capacity    int // of entries; a power of two
	ranks       int
	owner       int     // in the job
	target      *target // nil in other processes
	siteNumbers map[caller.Site]int32
}

type ledgerHeader struct {
	latest       latestRecord
	held         atomic.Uint32 // the lock, which covers all else
	newest       link
	hasForgotten bool
	// The runs from nextRun up to endOfFreeRuns belong to no entry.
	nextRun, endOfFreeRuns int
	siteBytes              int
	mapped                 int                      // the windows that loads and stores of other ranks reach
	_                      [cpu.CacheLine - 64]byte // every origin writes the fields above, and few write those below
	levels                 levels
}

// These bound a ledger. A job of many ranks has fewer entries, since each may need a clock of its own.
const (
	minEntries, maxEntries = 1 << 11, 1 << 14
	clocksSize             = 16 << 20
	maxRuns                = 1 << 18
	sitesSize              = 1 << 20
	unlocksSize            = 32 << 10
)

func entriesFor(ranks int) int {
	fit := min(max(clocksSize/shm.SizeOf[uint64](ranks), minEntries), maxEntries)
	return 1 << (bits.Len(uint(fit)) - 1)
}

// sharedSize is the bytes of a ledger in shared memory. Pages that it has not needed stay untouched.
func sharedSize(ranks int) int {
	n := entriesFor(ranks)
	return shm.SizeOf[ledgerHeader](1) + shm.SizeOf[entry](n) + shm.SizeOf[link](bucketsPerEntry*n) +
		shm.SizeOf[uint64]((n+1)*ranks) + shm.SizeOf[run](maxRuns) + unlocksSize + sitesSize
}

// newLedger returns the ledger in mem, which has sharedSize bytes, or is nil for one that no other process sees.
func newLedger(mem []byte, owner, ranks int) *ledger {
	l := &ledger{capacity: entriesFor(ranks), ranks: ranks, owner: owner, shared: mem != nil}
	if mem == nil {
		l.ledgerHeader, l.buckets, l.forgotten = new(ledgerHeader), make([]link, bucketsPerEntry*l.capacity), make(clock, ranks)
		return l
	}
	l.entries, mem = shm.Carve[entry](mem, l.capacity)
	l.buckets, mem = shm.Carve[link](mem, bucketsPerEntry*l.capacity)
	l.clocks, mem = shm.Carve[uint64](mem, l.capacity*ranks)
	l.runs, mem = shm.Carve[run](mem, maxRuns)
	headers, mem := shm.Carve[ledgerHeader](mem, 1)
	l.ledgerHeader = &headers[0]
	l.forgotten, mem = shm.Carve[uint64](mem, ranks)
	l.unlocks, l.sites = shm.Carve[uint64](mem, unlocksSize/shm.SizeOf[uint64](1))
	return l
}

// extend gives a slice at least n elements. Those of a shared ledger always have them.
func extend[T any](s *[]T, n int) {
	if n > len(*s) {
		*s = append(*s, make([]T, n-len(*s))...)
	}
}

// lock fails only if the job has. Whoever holds the lock waits for no other rank.
func (l *ledger) lock(w *wait.Waiter) error {
	if l.held.CompareAndSwap(0, 1) {
		return nil
	}
	// Each look takes the holder's cache line away, and ranks that collide in step keep colliding. So it stays away for a while.
	const tries, pauses = 4, 30
	try := func() bool { return l.held.Load() == 0 && l.held.CompareAndSwap(0, 1) }
	for range tries {
		for range pauses {
			cpu.Pause()
		}
		if try() {
			return nil
		}
	}
	return w.SpinWithoutPolling(try)
}

func (l *ledger) unlock() { cpu.StoreRelease(&l.held, 0) }

// windowsWithUnlocks is how many windows at a time have the clocks of their unlocks in shared memory.
func windowsWithUnlocks(ranks int) int { return unlocksSize / shm.SizeOf[uint64](unlockClocks) / ranks }

func (l *ledger) unlocksAt(index int) unlocks {
	size := unlockClocks * l.ranks
	return l.unlocks[index*size:][:size]
}
