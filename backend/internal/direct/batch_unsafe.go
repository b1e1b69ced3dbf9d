package direct

import (
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"unsafe"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Batch lets a rank's scattered operations overlap their cache misses. A small get, or an atomic that
// fetches nothing, need not be complete before its flush. So its call only prefetches the target's
// cache line, and notes the operation here. The batch is applied when it is full, at a
// flush, before any other atomic, when the rank waits for anything, or else in the progress goroutine.
//
// A rank has one batch for all its targets and regions, which keeps its atomics in the order issued.
// Only a shmem context, whose atomics keep no order with others, has one of its own.
// Puts are never batched, because a CPU's store buffer already overlaps their misses.
type Batch struct {
	Atomics *memory.AtomicContext
	// Fail fails the job for a panic, such as that of an operation on read-only memory.
	Fail func(p any)
	// List, if not nil, is where the rank's poller finds the batch while that has an atomic.
	List *DueList
	dueLink

	size    atomic.Uint32 // falls only once the operations have been applied
	held    atomic.Uint32 // the lock, by who holds it
	lastBy  *predictor    // that of the last operation
	due     bool          // there is an atomic, which a peer may be waiting for. Nobody but this rank waits for a get.
	broken  bool          // Fail has been called
	entries [batchSize]entry

	predictors [16]predictor
}

const (
	// batchSize is several times the misses that a core can have outstanding.
	batchSize = 64
	// maxBatchedGet is the size from which a copy overlaps enough misses by itself.
	maxBatchedGet = 512
	// Batched is the ticket of a get in a batch. No other engine gives that one.
	Batched engine.Ticket = 1
)

// The holders of a batch's lock.
const (
	nobody uint32 = iota
	anOperation
	aFlush
)

// entry is a get of size bytes into dst or, if that is nil, an atomic.
type entry struct {
	at, dst unsafe.Pointer
	guards  *memory.Guards
	owner   *wait.Door
	operand uint64
	size    uint16
	op      kernel.Op
	kind    kernel.Kind
}

// predictor guesses whether a goroutine's next operation would gain from the batch. It would not if
// its line is likely to be in the cache, if a flush follows each operation, or if goroutines contend for
// the lock. Goroutines that happen to share a predictor can only spoil its guesses, so it has no lock.
type predictor struct {
	address uintptr // of the last operation
	skips   int32   // how many more scattered operations are to be applied at once
	backOff int32   // the value of skips after the next batch that gains nothing
	_       [cpu.CacheLine - 16]byte
}

const (
	nearby     = 256 // bytes from the last address, within which the CPU's own prefetching does as well
	worthwhile = 4   // operations in a batch
	maxBackOff = 1024
)

// predictor is the calling goroutine's. The address of its stack tells goroutines apart at no cost.
func (b *Batch) predictor() *predictor {
	var onStack byte
	return &b.predictors[uintptr(unsafe.Pointer(&onStack))>>13%uintptr(len(b.predictors))]
}

// gains reports whether an operation at that address should be batched.
func (p *predictor) gains(at unsafe.Pointer) bool {
	distance := uintptr(at) - p.address
	if p.address = uintptr(at); distance+nearby <= 2*nearby {
		return false
	}
	p.skips--
	return p.skips < 0
}

func (p *predictor) gainedNothing() {
	p.backOff = min(2*p.backOff+1, maxBackOff)
	p.skips = p.backOff
}

// Empty reports whether every operation that was batched before the call is complete.
func (b *Batch) Empty() bool { return b.size.Load() == 0 }

// claim takes the lock and returns the next entry, which commit follows. It returns
// nil if another goroutine is adding an operation, or if the job has failed.
func (b *Batch) claim(p *predictor) *entry {
	for !b.held.CompareAndSwap(nobody, anOperation) {
		if b.held.Load() == anOperation || !b.awaitLock() {
			p.skips = maxBackOff
			return nil
		}
	}
	if size := b.size.Load(); size < batchSize {
		p.skips, b.lastBy = 0, p
		return &b.entries[size]
	}
	cpu.StoreRelease(&b.held, nobody)
	return nil
}

func (b *Batch) commit() {
	size := b.size.Load() + 1
	cpu.StoreRelease(&b.size, size)
	if size == batchSize {
		_ = b.apply() // what fails stays in the batch, so the flush meets the same error
	} else if !b.due && b.entries[size-1].dst == nil {
		b.due = true
		cpu.Fence() // the progress goroutine either sees the new size or is woken
		if b.List != nil {
			b.List.add(b)
		}
		b.Atomics.Waiter.PollSoon()
	}
	cpu.StoreRelease(&b.held, nobody)
}

// awaitLock returns true once the lock has been free, or false if the job has failed.
func (b *Batch) awaitLock() bool {
	return b.Atomics.Waiter.SpinWithoutPolling(func() bool { return b.held.Load() == nobody }) == nil
}

// Flush completes the operations in the batch. It fails only if the job has.
func (b *Batch) Flush() error {
	if b.Empty() {
		return nil
	}
	return b.flush()
}

// Poll is Flush for a poller, which stands back from another holder of the lock unless it insists. It reports whether it has flushed.
func (b *Batch) Poll(insist bool) bool {
	return (insist || b.held.Load() == nobody) && b.flush() == nil
}

func (b *Batch) flush() error {
	for !b.held.CompareAndSwap(nobody, aFlush) {
		if b.Empty() {
			return nil
		}
		if !b.awaitLock() {
			runtime.Gosched() // the holder is about to let go, in a failed job too
		}
	}
	defer cpu.StoreRelease(&b.held, nobody)
	return b.apply()
}

// apply applies the entries in order, and enters a guard once for a run of atomics. The caller holds the lock.
// If the job fails while a guard is taken, what is left stays in the batch, so that no flush can succeed.
func (b *Batch) apply() (err error) {
	if b.broken {
		return b.Atomics.Waiter.Job.Err()
	}
	defer b.recoverFault(debug.SetPanicOnFault(true), &err)
	entries := b.entries[:b.size.Load()]
	if len(entries) >= worthwhile {
		b.lastBy.backOff = 0
	} else if len(entries) > 0 {
		b.lastBy.gainedNothing()
	}
	prefetch(entries)
	for rest := entries; len(rest) > 0; {
		done := applyRun(rest, b.Atomics.Stripe)
		if done == 0 { // the guard is taken, so this waits for it
			e := &rest[0]
			if _, err := b.Atomics.Update(*e.guards, e.at, e.op, e.kind, kernel.Word{Lo: e.operand}, 0); err != nil {
				left := copy(entries, rest)
				clear(entries[left:])
				b.size.Store(uint32(left))
				return err
			}
			done = 1
		}
		if owner := rest[0].owner; rest[0].dst == nil {
			owner.WakeWatchers()
		}
		rest = rest[done:]
	}
	clear(entries) // the batch must keep no buffer alive
	b.due = false
	cpu.StoreRelease(&b.size, 0)
	return nil
}

func (b *Batch) recoverFault(before bool, err *error) {
	debug.SetPanicOnFault(before)
	if p := recover(); p != nil {
		b.Fail(p)
		b.broken, *err = true, b.Atomics.Waiter.Job.Err()
	}
}

// prefetch asks for each line again. On small pages that gains a quarter, since a CPU may drop a prefetch that misses its TLB.
func prefetch(entries []entry) {
	for i := range entries {
		if e := &entries[i]; e.dst != nil {
			cpu.WillReadLines(e.at, int(e.size))
		} else {
			cpu.WillWriteLines(e.at, 1)
		}
	}
}

// applyRun applies the gets that come first in entries, or else the atomics on one rank's
// memory that do. It returns how many, which is 0 if it would have to wait for the guard.
func applyRun(entries []entry, stripe uint) (done int) {
	first := &entries[0]
	if first.dst != nil {
		for ; done < len(entries) && entries[done].dst != nil; done++ {
			kernel.Move(entries[done].dst, entries[done].at, int(entries[done].size))
		}
		cpu.Acquire() // the gets are complete, so no later store may pass them
		return done
	}
	busy := (*first.guards)[0].TryEnter(stripe)
	if busy == nil {
		return 0
	}
	for ; done < len(entries) && entries[done].guards == first.guards; done++ {
		e := &entries[done]
		kernel.Atomic(e.op, e.kind, e.at, kernel.Word{Lo: e.operand}, 0)
	}
	cpu.StoreRelease(busy, 0)
	return done
}

// batchedGet is the request.Source of a get in a batch. To ask about the get completes it.
type batchedGet Batch

func (g *batchedGet) Ready(uint64) bool    { return (*Batch)(g).Flush() == nil }
func (g *batchedGet) Await(uint64) error   { return (*Batch)(g).Flush() }
func (g *batchedGet) Waiter() *wait.Waiter { return g.Atomics.Waiter }

func (g *batchedGet) Finish(uint64) (request.Status, error) { return request.Status{}, nil }
