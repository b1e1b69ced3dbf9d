package mpi

import (
	"strconv"

	"github.com/oriel-rma/oriel/internal/kernel"
)

// Op is a predefined operation.
type Op int

// The operations, and the types that take them.
const (
	Sum     Op = iota + 1 // integers, floats, complex numbers
	Prod                  // integers, floats, complex numbers
	Min                   // integers, floats
	Max                   // integers, floats
	Land                  // integers, bool
	Lor                   // integers, bool
	Lxor                  // integers, bool
	Band                  // integers
	Bor                   // integers
	Bxor                  // integers
	MinLoc                // Pair; a tie keeps the lower index
	MaxLoc                // Pair; a tie keeps the lower index
	Replace               // any, in windows only
	NoOp                  // any, in a window's calls that fetch
)

// String is the operation's name.
func (op Op) String() string {
	if op < Sum || op > NoOp {
		return "Op(" + strconv.Itoa(int(op)) + ")"
	}
	return kernel.Op(op).String()
}
