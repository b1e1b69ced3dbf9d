package gpu

import (
	"cmp"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/shmemop"
	"github.com/oriel-rma/oriel/internal/wait"
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
)

// AtomicFetch reads pe's copy of source. Like the other atomics it takes a slice of one element,
// and is atomic against them, against a kernel's atomics, and against a window's accumulates.
func AtomicFetch[T shmem.Number](p *PE, source Slice[T], pe int) (T, error) {
	var ignored T
	return fetch(p, "AtomicFetch", source, kernel.NoOp, ignored, 0, pe)
}

// AtomicSwap writes pe's copy of dest, and returns the earlier value.
func AtomicSwap[T shmem.Number](p *PE, dest Slice[T], value T, pe int) (T, error) {
	return fetch(p, "AtomicSwap", dest, kernel.Replace, value, 0, pe)
}

// AtomicCompareSwap writes value if pe's copy of dest has the bits of cond, and returns the earlier value.
func AtomicCompareSwap[T shmem.Number](p *PE, dest Slice[T], cond, value T, pe int) (T, error) {
	return fetch(p, "AtomicCompareSwap", dest, kernel.CompareSwap, value, layout.ToWord(cond).Lo, pe)
}

// AtomicFetchAdd adds value to pe's copy of dest, and returns the earlier value.
func AtomicFetchAdd[T shmem.Number](p *PE, dest Slice[T], value T, pe int) (T, error) {
	return fetch(p, "AtomicFetchAdd", dest, kernel.Sum, value, 0, pe)
}

// AtomicFetchOp is AtomicFetchAdd with any op that T takes, such as mpi.Bor or mpi.Max.
func AtomicFetchOp[T shmem.Number](p *PE, dest Slice[T], value T, op mpi.Op, pe int) (old T, err error) {
	if k := layout.Of[T]().Kind(); uint(op) > uint(mpi.NoOp) || !kernel.Supports(kernel.Op(op), k) {
		return old, p.fail("AtomicFetchOp", errs.New(errs.Op, "%v does not take the op %v; it takes %s", k, op, kernel.OpsFor(k)))
	}
	return fetch(p, "AtomicFetchOp", dest, kernel.Op(op), value, 0, pe)
}

func fetch[T shmem.Number](p *PE, call string, s Slice[T], op kernel.Op, operand T, compare uint64, pe int) (T, error) {
	var old kernel.Word
	err := p.checkElement(s.span, pe)
	if err == nil {
		port := s.memory.Port(pe, s.offset)
		old, err = port.Fetch(0, op, s.element.Kind(), layout.ToWord(operand), compare)
	}
	return layout.FromWord[T](old), p.fail(call, err)
}

func (p *PE) checkElement(s span, pe int) error {
	if err := p.checkPE(pe); err != nil {
		return err
	}
	if s.count != 1 {
		return errs.New(errs.Count, "the slice has %d elements; it must have one, as At gives", s.count)
	}
	return s.check(p)
}

// A GPU's stores ring no doorbell, so a wait that has gone to sleep looks again.
var forElement = wait.Reason{Text: "an element in device memory to change", Mode: wait.Repoll | wait.External}

// WaitUntil returns the value of this PE's copy of one element, once that compares with value as asked.
func WaitUntil[T shmem.Number](p *PE, ivar Slice[T], how shmem.Cmp, value T) (T, error) {
	var seen kernel.Word
	err := cmp.Or(p.checkElement(ivar.span, p.MyPE()), shmemop.Cmp(how).Check())
	if err == nil {
		port, k := ivar.memory.Port(p.MyPE(), ivar.offset), ivar.element.Kind()
		failure := p.team.Runtime().Waiter().Until(forElement, nil, func() bool {
			seen, err = port.Peek(k.Size())
			return err != nil || shmemop.Cmp(how).Holds(k, seen.Lo, layout.ToWord(value).Lo)
		})
		err = cmp.Or(err, failure)
	}
	return layout.FromWord[T](seen), p.fail("WaitUntil", err)
}
