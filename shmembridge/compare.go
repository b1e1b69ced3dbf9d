package shmembridge

import (
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/shmemop"
)

// Cmp is how a wait or a test compares an element, on the left, with a value.
// Floats compare as numbers: the zeros are equal, and a NaN satisfies only CmpNE.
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

func (c Cmp) check() error { return shmemop.Cmp(c).Check() }

func (c Cmp) holds(k kernel.Kind, a, b uint64) bool { return shmemop.Cmp(c).Holds(k, a, b) }
