package kernel

// Op is a predefined operation. Up to NoOp the values are those of mpi.Op.
type Op uint8

// The operations. CompareSwap is for single elements only, and compares bits.
const (
	Sum Op = iota + 1
	Prod
	Min
	Max
	Land
	Lor
	Lxor
	Band
	Bor
	Bxor
	MinLoc
	MaxLoc
	Replace
	NoOp
	CompareSwap

	NumOps
)

var opNames = [NumOps]string{
	"", "Sum", "Prod", "Min", "Max", "Land", "Lor", "Lxor", "Band", "Bor", "Bxor",
	"MinLoc", "MaxLoc", "Replace", "NoOp", "CompareSwap",
}

func (op Op) String() string {
	if op < Sum || op >= NumOps {
		return "an invalid op"
	}
	return opNames[op]
}

// Word is one element by value: its bytes in memory order, zero-extended.
type Word struct{ Lo, Hi uint64 }
