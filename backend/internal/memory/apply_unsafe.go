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

// Accumulate atomically reads all of target into result, if that is not empty, and applies src to its start.
func (a *AtomicContext) Accumulate(gs Guards, target layout.Data, op kernel.Op, src, result layout.Data) error {
	if err := gs.lock(a.Waiter); err != nil {
		return err
	}
	if result.Count != 0 {
		layout.Copy(result, target, target.Bytes())
	}
	if packed, ok := src.Contiguous(); ok {
		apply(target, 0, op, packed)
	} else if src.Count != 0 {
		applyScattered(target, op, src)
	}
	gs.unlock()
	return nil
}

// AccumulatePiece is Accumulate for the packed bytes of target from skip on. Either slice may be empty.
func (a *AtomicContext) AccumulatePiece(gs Guards, target layout.Data, skip int, op kernel.Op, src, result []byte) error {
	if err := gs.lock(a.Waiter); err != nil {
		return err
	}
	if len(result) != 0 {
		target.Pack(result, skip)
	}
	apply(target, skip, op, src)
	gs.unlock()
	return nil
}

func applyScattered(target layout.Data, op kernel.Op, src layout.Data) {
	var bounce [4096]byte
	for skip, total := 0, src.Bytes(); skip < total; skip += len(bounce) {
		piece := bounce[:min(len(bounce), total-skip)]
		src.Pack(piece, skip)
		apply(target, skip, op, piece)
	}
}

func apply(target layout.Data, skip int, op kernel.Op, src []byte) {
	if len(src) == 0 {
		return
	}
	k := target.Type.Kind()
	if mem, ok := target.Contiguous(); ok {
		kernel.Apply(op, k, mem[skip:skip+len(src)], src)
		return
	}
	if op == kernel.Replace {
		target.Unpack(src, skip)
		return
	}
	target.Each(skip, len(src), func(run []byte) {
		kernel.Apply(op, k, run, src[:len(run)])
		src = src[len(run):]
	})
}
