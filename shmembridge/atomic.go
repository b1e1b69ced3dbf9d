package shmembridge

import (
	"math"

	"golang.org/x/exp/constraints"

	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/mpi"
)

// Number is the element types of atomics and waits. Atomics are atomic against
// each other and against a window's accumulates on the same element. Those with a
// result are complete on return, and [PE.Quiet] completes the others.
type Number interface {
	constraints.Integer | constraints.Float | mpi.Half | mpi.BFloat
}

func kindOf[T Number]() kernel.Kind { return layout.Of[T]().Kind() }

// one is the number 1 as a T.
func one[T Number]() kernel.Word {
	switch kindOf[T]() {
	case kernel.Float16:
		return kernel.Word{Lo: uint64(kernel.HalfFromFloat32(1))}
	case kernel.BFloat16:
		return kernel.Word{Lo: uint64(kernel.BFloatFromFloat32(1))}
	case kernel.Float32:
		return kernel.Word{Lo: uint64(math.Float32bits(1))}
	case kernel.Float64:
		return kernel.Word{Lo: math.Float64bits(1)}
	}
	return kernel.Word{Lo: 1}
}

// fetch is every atomic that returns the earlier value.
func fetch[T Number](p *PE, call string, sym *T, op kernel.Op, operand kernel.Word, compare uint64, pe int) (old T, err error) {
	to, offset, err := p.heap().Resolve(addressOf(sym), sizeOf[T](), pe)
	if err != nil {
		return old, p.report(call, err)
	}
	word, err := to.Fetch(offset, op, kindOf[T](), operand, compare)
	if op == kernel.NoOp && err == nil {
		err = p.interruption() // a loop of reads is a wait too
	}
	return layout.FromWord[T](word), p.fail(call, err)
}

// update is every atomic that returns no value.
func update[T Number](p *PE, call string, sym *T, op kernel.Op, operand kernel.Word, pe int) error {
	to, offset, err := p.heap().Resolve(addressOf(sym), sizeOf[T](), pe)
	if err == nil {
		err = to.Apply(offset, op, kindOf[T](), operand)
	}
	return p.fail(call, err)
}

// AtomicFetch reads pe's copy of source.
func AtomicFetch[T Number](p *PE, source *T, pe int) (T, error) {
	return fetch(p, "AtomicFetch", source, kernel.NoOp, kernel.Word{}, 0, pe)
}

// AtomicSet writes pe's copy of dest.
func AtomicSet[T Number](p *PE, dest *T, value T, pe int) error {
	return update(p, "AtomicSet", dest, kernel.Replace, layout.ToWord(value), pe)
}

// AtomicSwap is AtomicSet, and returns the earlier value.
func AtomicSwap[T Number](p *PE, dest *T, value T, pe int) (T, error) {
	return fetch(p, "AtomicSwap", dest, kernel.Replace, layout.ToWord(value), 0, pe)
}

// AtomicCompareSwap writes value if pe's copy of dest has the bits of cond, and returns the earlier value.
func AtomicCompareSwap[T Number](p *PE, dest *T, cond, value T, pe int) (T, error) {
	return fetch(p, "AtomicCompareSwap", dest, kernel.CompareSwap, layout.ToWord(value), layout.ToWord(cond).Lo, pe)
}

// AtomicAdd adds value to pe's copy of dest.
func AtomicAdd[T Number](p *PE, dest *T, value T, pe int) error {
	return update(p, "AtomicAdd", dest, kernel.Sum, layout.ToWord(value), pe)
}

// AtomicFetchAdd is AtomicAdd, and returns the earlier value.
func AtomicFetchAdd[T Number](p *PE, dest *T, value T, pe int) (T, error) {
	return fetch(p, "AtomicFetchAdd", dest, kernel.Sum, layout.ToWord(value), 0, pe)
}

// AtomicInc adds 1 to pe's copy of dest.
func AtomicInc[T Number](p *PE, dest *T, pe int) error {
	return update(p, "AtomicInc", dest, kernel.Sum, one[T](), pe)
}

// AtomicFetchInc is AtomicInc, and returns the earlier value.
func AtomicFetchInc[T Number](p *PE, dest *T, pe int) (T, error) {
	return fetch(p, "AtomicFetchInc", dest, kernel.Sum, one[T](), 0, pe)
}

// AtomicAnd clears the bits of pe's copy of dest that value lacks.
func AtomicAnd[T constraints.Integer](p *PE, dest *T, value T, pe int) error {
	return update(p, "AtomicAnd", dest, kernel.Band, layout.ToWord(value), pe)
}

// AtomicFetchAnd is AtomicAnd, and returns the earlier value.
func AtomicFetchAnd[T constraints.Integer](p *PE, dest *T, value T, pe int) (T, error) {
	return fetch(p, "AtomicFetchAnd", dest, kernel.Band, layout.ToWord(value), 0, pe)
}

// AtomicOr sets the bits of value in pe's copy of dest.
func AtomicOr[T constraints.Integer](p *PE, dest *T, value T, pe int) error {
	return update(p, "AtomicOr", dest, kernel.Bor, layout.ToWord(value), pe)
}

// AtomicFetchOr is AtomicOr, and returns the earlier value.
func AtomicFetchOr[T constraints.Integer](p *PE, dest *T, value T, pe int) (T, error) {
	return fetch(p, "AtomicFetchOr", dest, kernel.Bor, layout.ToWord(value), 0, pe)
}

// AtomicXor flips the bits of value in pe's copy of dest.
func AtomicXor[T constraints.Integer](p *PE, dest *T, value T, pe int) error {
	return update(p, "AtomicXor", dest, kernel.Bxor, layout.ToWord(value), pe)
}

// AtomicFetchXor is AtomicXor, and returns the earlier value.
func AtomicFetchXor[T constraints.Integer](p *PE, dest *T, value T, pe int) (T, error) {
	return fetch(p, "AtomicFetchXor", dest, kernel.Bxor, layout.ToWord(value), 0, pe)
}
