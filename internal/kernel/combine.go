package kernel

import "github.com/oriel-rma/oriel/internal/race"

// Apply sets dst[i] = dst[i] op src[i] over len(dst) bytes, not atomically.
// The rules are those of [Combine]; NoOp ignores src.
func Apply(op Op, k Kind, dst, src []byte) { Combine(op, k, dst, dst, src) }

// Combine sets dst[i] = a[i] op b[i] over len(dst) bytes, a whole number of
// elements. The slices may have any alignment. dst may be a or b, but must not
// otherwise overlap them. Replace yields b, and NoOp yields a and ignores b.
// op is any that k supports but CompareSwap.
func Combine(op Op, k Kind, dst, a, b []byte) {
	n := len(dst)
	switch {
	case n == 0:
	case op == Replace:
		copy(dst, b[:n:len(b)])
	case op == NoOp:
		if &dst[0] != &a[0] {
			copy(dst, a[:n:len(a)])
		}
	case n < minNarrowBytes:
		_, _ = a[n-1], b[n-1]
		combineScalars(op, k, &dst[0], &a[0], &b[0], n)
	default:
		_, _ = a[n-1], b[n-1]
		l := best
		if race.Enabled { // the detector does not see what assembly reads and writes
			l = none
		}
		for at := 0; at < n; at += pieceBytes {
			combineAt(l, op, k, &dst[at], &a[at], &b[at], min(n-at, pieceBytes))
		}
	}
}
