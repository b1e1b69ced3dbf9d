package shmembridge

import "github.com/oriel-rma/oriel/internal/shmemop"

// Cmp is how a wait or a test compares an element, on the left, with a value.
// Floats compare as numbers: the zeros are equal, and a NaN satisfies only CmpNE.
type Cmp int32

// The comparisons.
const (
	CmpEQ = Cmp(shmemop.CmpEQ)
	CmpNE = Cmp(shmemop.CmpNE)
	CmpGT = Cmp(shmemop.CmpGT)
	CmpGE = Cmp(shmemop.CmpGE)
	CmpLT = Cmp(shmemop.CmpLT)
	CmpLE = Cmp(shmemop.CmpLE)
)
