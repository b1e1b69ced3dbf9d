package check

import (
	"fmt"
	"os"

	"github.com/oriel-rma/oriel/internal/kernel"
)

// Declare says what the elements of each rank's part are, as far as its constructor knew. It comes before any operation.
func (w *Window) Declare(elements []kernel.Kind) {
	for rank, k := range elements {
		w.ports[rank].elements = k
	}
}

func isFloat(k kernel.Kind) bool { return k >= kernel.Float16 && k <= kernel.Complex128 }

// checkArithmetic warns of arithmetic on integers in a part of floats, and the reverse. MPI allows that, so it is
// no error. A part of bytes may hold anything, and a bitwise op or a swap means the same whatever the bits stand for.
func (p *port) checkArithmetic(op kernel.Op, k kernel.Kind) {
	differ := k.IsInteger() && isFloat(p.elements) || isFloat(k) && p.elements.IsInteger() && p.elements != kernel.Uint8
	if w := p.window; differ && op >= kernel.Sum && op <= kernel.Max && w.memory.ClaimWarning() {
		fmt.Fprintf(os.Stderr, "oriel: warning: %v takes the %v of %v values in rank %d's window, whose elements are %v; "+
			"give an operand of that type, or let the compiler check it with win.Of\n", w.checker.here(w.team), op, k, p.rank, p.elements)
	}
}
