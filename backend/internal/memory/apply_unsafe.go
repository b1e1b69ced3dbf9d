// Package memory is a region's memory as the CPUs of its host reach it: the table of what is
// attached, and the guard that makes accumulates atomic. The Direct engine and the server of
// the other engines both go through it, so only CPUs of the owner's host ever apply an accumulate.
package memory

import (
	"unsafe"

	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/wait"
)

// AtomicContext is what a rank needs to apply accumulates: a way to wait for a guard, and its stripe in each.
type AtomicContext struct {
	Waiter *wait.Waiter
	Stripe uint // in every guard; any value is correct, and one's own is fastest
}

// Update atomically applies op to the element at p, and returns its earlier value.
func (a *AtomicContext) Update(gs Guards, p unsafe.Pointer, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64) (kernel.Word, error) {
	if len(gs) != 1 || !kernel.CanAtomic(k, p) {
		if err := gs.lock(a.Waiter); err != nil {
			return kernel.Word{}, err
		}
		old := kernel.Update(op, k, p, operand, compare)
		gs.unlock()
		cpu.Fence()
		return old, nil
	}
	busy := gs[0].TryEnter(a.Stripe)
	if busy == nil {
		var err error
		if busy, err = gs[0].enter(a.Stripe, a.Waiter); err != nil {
			return kernel.Word{}, err
		}
	}
	old := kernel.Atomic(op, k, p, operand, compare)
	cpu.StoreRelease(busy, 0)
	return old, nil
}

// The writer lock is held for a few microseconds at a time, which is about this many bytes.
// An accumulate is atomic element by element, so others may come between its pieces.
const longPiece, shortPiece = 32 << 10, 8 << 10

// Accumulate reads all of target into result, if that is not empty, and applies src to its start, atomically for each element.
func (a *AtomicContext) Accumulate(gs Guards, target layout.Data, op kernel.Op, src, result layout.Data) error {
	from, srcIsPacked := src.Contiguous()
	to, resultIsPacked := result.Contiguous()
	if len(to) != 0 {
		to = to[:target.Bytes()]
	}
	if srcIsPacked && resultIsPacked {
		return a.AccumulatePiece(gs, target, 0, op, from, to)
	}
	return a.accumulateScattered(gs, target, op, src, result)
}

// accumulateScattered packs and unpacks the origin's side while it does not hold the guards.
func (a *AtomicContext) accumulateScattered(gs Guards, target layout.Data, op kernel.Op, src, result layout.Data) error {
	toApply, toRead := src.Bytes(), min(result.Bytes(), target.Bytes())
	operands, earlier := make([]byte, shortPiece), []byte(nil)
	if toRead != 0 {
		earlier = make([]byte, shortPiece) // Both lie on the stack.
	}
	for skip := 0; skip < max(toApply, toRead); skip += shortPiece {
		from, to := operands[:min(max(toApply-skip, 0), shortPiece)], earlier[:min(max(toRead-skip, 0), shortPiece)]
		if len(from) != 0 {
			src.Pack(from, skip)
		}
		if err := a.AccumulatePiece(gs, target, skip, op, from, to); err != nil {
			return err
		}
		if len(to) != 0 {
			result.Unpack(to, skip)
		}
	}
	return nil
}

// AccumulatePiece is Accumulate for the packed bytes of target from skip on. Either slice may be empty.
func (a *AtomicContext) AccumulatePiece(gs Guards, target layout.Data, skip int, op kernel.Op, src, result []byte) error {
	if err := gs.lock(a.Waiter); err != nil {
		return err
	}
	piece := longPiece
	if target.HasShortRuns() {
		piece = shortPiece
	}
	for ; ; skip += piece {
		if n := min(len(result), piece); n != 0 {
			target.Pack(result[:n], skip)
			result = result[n:]
		}
		if n := min(len(src), piece); n != 0 {
			target.Apply(op, src[:n], skip)
			src = src[n:]
		}
		if len(src)+len(result) == 0 {
			gs.unlock()
			return nil
		}
		if err := gs.giveWay(a.Waiter); err != nil {
			return err
		}
	}
}
