package kernel

import "strings"

// Sets of operations, one bit for each Op.
const (
	arithmeticOps = 1<<Sum | 1<<Prod
	orderOps      = 1<<Min | 1<<Max
	logicalOps    = 1<<Land | 1<<Lor | 1<<Lxor
	bitwiseOps    = 1<<Band | 1<<Bor | 1<<Bxor
	locationOps   = 1<<MinLoc | 1<<MaxLoc
	copyOps       = 1<<Replace | 1<<NoOp
)

// kindOps has room for any byte, so that indexing needs no bounds check.
var kindOps = func() (ops [256]uint16) {
	for k := Bool; k < NumKinds; k++ {
		switch {
		case k == Bool:
			ops[k] = copyOps | logicalOps
		case k.IsInteger():
			ops[k] = copyOps | arithmeticOps | orderOps | logicalOps | bitwiseOps
		case k <= Float64:
			ops[k] = copyOps | arithmeticOps | orderOps
		case k <= Complex128:
			ops[k] = copyOps | arithmeticOps
		default:
			ops[k] = copyOps | locationOps
		}
		if k.Size() <= 8 {
			ops[k] |= 1 << CompareSwap
		}
	}
	return ops
}()

// Supports reports whether op is defined on k. It takes any byte values; the
// functions that apply an op require that it is true.
func Supports(op Op, k Kind) bool { return kindOps[k]>>op&1 != 0 }

// OpsFor lists the public operations that k takes, as in "Sum, Prod, Replace,
// NoOp", or is "none".
func OpsFor(k Kind) string {
	var names []string
	for op := Sum; op <= NoOp; op++ {
		if Supports(op, k) {
			names = append(names, op.String())
		}
	}
	if names == nil {
		return "none"
	}
	return strings.Join(names, ", ")
}
