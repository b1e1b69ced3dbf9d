package check

import (
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/wait"
)

// A query to another process costs a round trip, and the target may be busy. So a ledger has a part in shared memory, where
// the node's other processes can do without one. It holds summaries of all records, a log of records, and the clocks of unlocks.
//
// An origin whose records can't race with any summary adds them to the summaries and to the log, and goes on. Any other sends
// a query. The owner enters the log before it looks at the ledger, and summarises a query's records under the same lock.
// So the ledger gets the records in the order in which they took that lock, and the second one of a race always comes in a query.

// sharedLedger is a process's view of that part.
type sharedLedger struct {
	*sharedHeader
	summaries
	forgotten clock    // the ledger's, as it was when summaries were last dropped
	unlocks   []uint64 // for as many windows as fit
	log       []byte
}

type sharedHeader struct {
	latest latestRecord
	held   atomic.Uint32 // the lock, which covers all else
	logged int           // bytes
	used   int           // summaries
	// uncovered counts the windows that have a record for which the summaries had no room.
	uncovered int
	// mapped counts the windows that loads and stores of other ranks reach.
	mapped int
}

// These are bytes of a sharedLedger. The log has what the others leave.
const sharedSize, summariesSize, unlocksSize = 256 << 10, 64 << 10, 32 << 10

// maxSharingRanks is the size of the largest job for whose clocks those bytes are enough.
const maxSharingRanks = 1024

// maxSummaries bounds the time for a search.
const maxSummaries = 256

func newSharedLedger(mem []byte, ranks int) *sharedLedger {
	headers, mem := shm.Carve[sharedHeader](mem, 1)
	s := &sharedLedger{sharedHeader: &headers[0], summaries: summaries{used: &headers[0].used, ranks: ranks}}
	n := min(summariesSize/(shm.SizeOf[summary](1)+shm.SizeOf[uint64](ranks)), maxSummaries)
	s.all, mem = shm.Carve[summary](mem, n)
	s.clocks, mem = shm.Carve[uint64](mem, n*ranks)
	s.forgotten, mem = shm.Carve[uint64](mem, ranks)
	s.unlocks, s.log = shm.Carve[uint64](mem, unlocksSize/shm.SizeOf[uint64](1))
	return s
}

// lock fails only if the job has. Whoever holds the lock waits for nothing.
func (s *sharedLedger) lock(w *wait.Waiter) bool {
	return s.held.CompareAndSwap(0, 1) ||
		w.SpinWithoutPolling(func() bool { return s.held.Load() == 0 && s.held.CompareAndSwap(0, 1) }) == nil
}

func (s *sharedLedger) unlock() { cpu.StoreRelease(&s.held, 0) }

// windowsWithUnlocks is how many windows at a time have the clocks of their unlocks in shared memory.
func windowsWithUnlocks(ranks int) int { return unlocksSize / shm.SizeOf[uint64](unlockClocks) / ranks }

func (s *sharedLedger) unlocksAt(index int) unlocks {
	size := unlockClocks * s.ranks
	return s.unlocks[index*size:][:size]
}

// append adds records to the log, and reports whether there was room.
func (s *sharedLedger) append(window uint64, records []record) bool {
	room := s.log[s.logged:s.logged:len(s.log)]
	if written := encodeLogged(room, window, records); len(written) <= cap(room) {
		s.logged += len(written)
		return true
	}
	return false
}

// sharing is where other processes find the shared state of a rank's part.
type sharing struct {
	location shm.Location // of the sharedLedger
	base     int          // the address of offset 0
	unlocks  int          // the index of the window's there, or noUnlocks
}

const noUnlocks = -1
