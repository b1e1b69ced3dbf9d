package shmembridge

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
