package shmembridge

import (
	"golang.org/x/exp/constraints"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
)

// startFetch is every atomic that leaves the earlier value at result, and does not wait for it.
func startFetch[T Number](p *PE, call string, result, sym *T, op kernel.Op, operand kernel.Word, compare uint64, pe int) error {
	to, offset, err := p.heap().Resolve(addressOf(sym), sizeOf[T](), pe)
	switch {
	case err != nil:
	case result == nil:
		err = errs.New(errs.Buffer, "fetch is nil; it must point to where the earlier value is to go")
	default:
		err = to.FetchInto(offset, op, kindOf[T](), operand, compare, pointerTo(bytesOfValue(result)))
	}
	return p.fail(call, err)
}

// AtomicFetchNBI starts an AtomicFetch. Here and in the other NBI atomics, fetch may
// be any memory, and holds the earlier value once [PE.Quiet] has completed the operation.
func AtomicFetchNBI[T Number](p *PE, fetch, source *T, pe int) error {
	return startFetch(p, "AtomicFetchNBI", fetch, source, kernel.NoOp, kernel.Word{}, 0, pe)
}

// AtomicSwapNBI starts an AtomicSwap.
func AtomicSwapNBI[T Number](p *PE, fetch, dest *T, value T, pe int) error {
	return startFetch(p, "AtomicSwapNBI", fetch, dest, kernel.Replace, layout.ToWord(value), 0, pe)
}

// AtomicCompareSwapNBI starts an AtomicCompareSwap.
func AtomicCompareSwapNBI[T Number](p *PE, fetch, dest *T, cond, value T, pe int) error {
	return startFetch(p, "AtomicCompareSwapNBI", fetch, dest, kernel.CompareSwap, layout.ToWord(value), layout.ToWord(cond).Lo, pe)
}

// AtomicFetchAddNBI starts an AtomicFetchAdd.
func AtomicFetchAddNBI[T Number](p *PE, fetch, dest *T, value T, pe int) error {
	return startFetch(p, "AtomicFetchAddNBI", fetch, dest, kernel.Sum, layout.ToWord(value), 0, pe)
}

// AtomicFetchIncNBI starts an AtomicFetchInc.
func AtomicFetchIncNBI[T Number](p *PE, fetch, dest *T, pe int) error {
	return startFetch(p, "AtomicFetchIncNBI", fetch, dest, kernel.Sum, one[T](), 0, pe)
}

// AtomicFetchAndNBI starts an AtomicFetchAnd.
func AtomicFetchAndNBI[T constraints.Integer](p *PE, fetch, dest *T, value T, pe int) error {
	return startFetch(p, "AtomicFetchAndNBI", fetch, dest, kernel.Band, layout.ToWord(value), 0, pe)
}

// AtomicFetchOrNBI starts an AtomicFetchOr.
func AtomicFetchOrNBI[T constraints.Integer](p *PE, fetch, dest *T, value T, pe int) error {
	return startFetch(p, "AtomicFetchOrNBI", fetch, dest, kernel.Bor, layout.ToWord(value), 0, pe)
}

// AtomicFetchXorNBI starts an AtomicFetchXor.
func AtomicFetchXorNBI[T constraints.Integer](p *PE, fetch, dest *T, value T, pe int) error {
	return startFetch(p, "AtomicFetchXorNBI", fetch, dest, kernel.Bxor, layout.ToWord(value), 0, pe)
}
