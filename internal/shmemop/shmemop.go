// Package shmemop is the meaning of shmem's comparisons and signal operations, which host and device memory share.
package shmemop

import (
	"math"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
)

// Cmp gives shmembridge.Cmp its values.
type Cmp int32

// The comparisons.
const (
	CmpEQ Cmp = iota
	CmpNE
	CmpGT
	CmpGE
	CmpLT
	CmpLE
)

// Check refuses a value that is no comparison.
func (c Cmp) Check() error {
	if c < CmpEQ || c > CmpLE {
		return errs.New(errs.Arg, "the comparison is %d; it must be CmpEQ (0), CmpNE (1), CmpGT (2), CmpGE (3), CmpLT (4) or CmpLE (5)", c)
	}
	return nil
}

// Holds compares two elements of kind k, given as their bits.
func (c Cmp) Holds(k kernel.Kind, a, b uint64) bool {
	switch k {
	case kernel.Int8, kernel.Int16, kernel.Int32, kernel.Int64:
		toSign := (64 - 8*k.Size()) & 63
		return compare(c, int64(a<<toSign), int64(b<<toSign))
	case kernel.Float16:
		return compare(c, kernel.HalfBits(a).Float32(), kernel.HalfBits(b).Float32())
	case kernel.BFloat16:
		return compare(c, kernel.BFloatBits(a).Float32(), kernel.BFloatBits(b).Float32())
	case kernel.Float32:
		return compare(c, math.Float32frombits(uint32(a)), math.Float32frombits(uint32(b)))
	case kernel.Float64:
		return compare(c, math.Float64frombits(a), math.Float64frombits(b))
	}
	return compare(c, a, b)
}

func compare[T int64 | uint64 | float32 | float64](c Cmp, a, b T) bool {
	switch c {
	case CmpEQ:
		return a == b
	case CmpNE:
		return a != b
	case CmpGT:
		return a > b
	case CmpGE:
		return a >= b
	case CmpLT:
		return a < b
	}
	return a <= b
}

// SignalUpdate is the atomic operation that a shmembridge.SigOp stands for.
func SignalUpdate(op int32) (kernel.Op, error) {
	switch op {
	case 0:
		return kernel.Replace, nil
	case 1:
		return kernel.Sum, nil
	}
	return 0, errs.New(errs.Arg, "the signal operation is %d; it must be SignalSet (0) or SignalAdd (1)", op)
}
