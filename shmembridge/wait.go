package shmembridge

import (
	"context"

	"github.com/oriel-rma/oriel/internal/errs"
)

// Wait returns once this PE's copy of ivar differs from value.
func Wait[T Number](p *PE, ivar *T, value T) error {
	_, _, err := watchOne(p, ivar, CmpNE, value, block)
	return p.fail("Wait", err)
}

// WaitUntil returns once this PE's copy of ivar compares with value as cmp says, whatever wrote it.
func WaitUntil[T Number](p *PE, ivar *T, cmp Cmp, value T) error {
	_, _, err := watchOne(p, ivar, cmp, value, block)
	return p.fail("WaitUntil", err)
}

// WaitUntilContext is WaitUntil, or returns ctx's error. That error is returned as it is, and no error handler sees it.
func WaitUntilContext[T Number](ctx context.Context, p *PE, ivar *T, cmp Cmp, value T) error {
	if ctx == nil {
		return p.fail("WaitUntilContext", errs.New(errs.Arg, "the context is nil; pass context.Background() for a wait with no limit"))
	}
	_, _, err := watchOneContext(ctx, p, ivar, cmp, value, block)
	return p.fail("WaitUntilContext", err)
}

// WaitUntilAll is WaitUntil for each element that takes part: those where status is nil or its entry is 0.
func WaitUntilAll[T Number](p *PE, ivars []T, status []int, cmp Cmp, value T) error {
	_, err := setOf(p, ivars, status, cmp, value).all("WaitUntilAll", block)
	return err
}

// WaitUntilAny waits for one of the elements that take part, and returns its index; -1 at once if none does.
func WaitUntilAny[T Number](p *PE, ivars []T, status []int, cmp Cmp, value T) (index int, err error) {
	return setOf(p, ivars, status, cmp, value).any("WaitUntilAny", block)
}

// WaitUntilSome is WaitUntilAny, but returns every such index, in order.
// A caller that does not keep indices pays no allocation for up to 64, here and in the other Some calls.
func WaitUntilSome[T Number](p *PE, ivars []T, status []int, cmp Cmp, value T) (indices []int, err error) {
	return some(p, ivars, status, cmp, value, block, new([fewIndices]int))
}

// WaitUntilAllVector is WaitUntilAll with a value for each element.
func WaitUntilAllVector[T Number](p *PE, ivars []T, status []int, cmp Cmp, values []T) error {
	_, err := vectorOf(p, ivars, status, cmp, values).all("WaitUntilAllVector", block)
	return err
}

// WaitUntilAnyVector is WaitUntilAny with a value for each element.
func WaitUntilAnyVector[T Number](p *PE, ivars []T, status []int, cmp Cmp, values []T) (index int, err error) {
	return vectorOf(p, ivars, status, cmp, values).any("WaitUntilAnyVector", block)
}

// WaitUntilSomeVector is WaitUntilSome with a value for each element.
func WaitUntilSomeVector[T Number](p *PE, ivars []T, status []int, cmp Cmp, values []T) (indices []int, err error) {
	return someVector(p, ivars, status, cmp, values, block, new([fewIndices]int))
}

// Test reports whether WaitUntil would return at once. Like the other tests it never blocks, and a loop on it makes progress.
func Test[T Number](p *PE, ivar *T, cmp Cmp, value T) (bool, error) {
	_, met, err := watchOne(p, ivar, cmp, value, poll)
	return met, p.fail("Test", err)
}

// TestAll reports whether WaitUntilAll would return at once.
func TestAll[T Number](p *PE, ivars []T, status []int, cmp Cmp, value T) (bool, error) {
	return setOf(p, ivars, status, cmp, value).all("TestAll", poll)
}

// TestAny is WaitUntilAny, but returns -1 where that would block.
func TestAny[T Number](p *PE, ivars []T, status []int, cmp Cmp, value T) (index int, err error) {
	return setOf(p, ivars, status, cmp, value).any("TestAny", poll)
}

// TestSome is WaitUntilSome, but returns no indices where that would block.
func TestSome[T Number](p *PE, ivars []T, status []int, cmp Cmp, value T) (indices []int, err error) {
	return some(p, ivars, status, cmp, value, poll, new([fewIndices]int))
}

// TestAllVector is TestAll with a value for each element.
func TestAllVector[T Number](p *PE, ivars []T, status []int, cmp Cmp, values []T) (bool, error) {
	return vectorOf(p, ivars, status, cmp, values).all("TestAllVector", poll)
}

// TestAnyVector is TestAny with a value for each element.
func TestAnyVector[T Number](p *PE, ivars []T, status []int, cmp Cmp, values []T) (index int, err error) {
	return vectorOf(p, ivars, status, cmp, values).any("TestAnyVector", poll)
}

// TestSomeVector is TestSome with a value for each element.
func TestSomeVector[T Number](p *PE, ivars []T, status []int, cmp Cmp, values []T) (indices []int, err error) {
	return someVector(p, ivars, status, cmp, values, poll, new([fewIndices]int))
}
