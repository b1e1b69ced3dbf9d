package win

import (
	"math/big"
	"math/bits"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/mpi"
)

// Layout is the count and datatype at the target. An operation takes at most
// one; without it the target has the origin's count and datatype (the
// result's, where op is NoOp).
type Layout struct{ shape layout.Shape }

// As is count items of t at the target.
func As(count int, t mpi.Datatype) Layout {
	return Layout{layout.Shape{Type: layout.Unwrap(layout.Datatype(t)), Count: count}}
}

// holds reports whether size bytes at disp lie in t's part.
func (t *target) holds(disp, size int) bool {
	return uint(disp) <= uint(t.maxDisp) && size <= t.size-disp*t.unit
}

// shapeOf is the target's shape, checked.
func shapeOf(layouts []Layout, otherwise layout.Shape) (layout.Shape, error) {
	switch len(layouts) {
	case 0:
		return otherwise, nil
	case 1:
		_, _, err := layouts[0].shape.Bounds()
		return layouts[0].shape, err
	}
	return otherwise, errs.New(errs.Arg, "%d target layouts were given; an operation takes at most one", len(layouts))
}

func checkFits(size int, from string, room int, to string) error {
	if size > room {
		return errs.New(errs.Truncate, "the %s has %d bytes of data, but the %s holds only %d", from, size, to, room)
	}
	return nil
}

// locate makes the last checks of an operation, those of the epoch and the range,
// and then lets it go ahead. The shape is valid and not empty.
func (w *Win) locate(rank, disp int, shape layout.Shape) (*target, backend.Span, error) {
	t := &w.targets[rank]
	if err := w.rules.CheckAccess(rank); err != nil {
		return nil, backend.Span{}, t.OutsideEpoch(err)
	}
	if disp < 0 {
		return nil, backend.Span{}, errs.New(errs.Disp, "the displacement is %d; it must not be negative", disp)
	}
	lo, hi, _ := shape.Bounds()
	// A layout that reaches back may have its origin past the end, so only its bytes count.
	origin, overflow := multiply(disp, t.unit)
	if overflow || lo < -origin || hi > t.size-origin {
		return nil, backend.Span{}, w.outOfRange(rank, disp, lo, hi)
	}
	if w.rules.Unposted(rank) {
		if err := w.region.AwaitPost(rank); err != nil {
			return nil, backend.Span{}, err
		}
	}
	if !w.rules.Open(rank) {
		w.rules.Access(rank)
	}
	return t, backend.Span{Offset: origin + lo, Shape: shape}, nil
}

func (w *Win) outOfRange(rank, disp, lo, hi int) error {
	t := &w.targets[rank]
	at := func(offset int) *big.Int {
		n := big.NewInt(int64(disp))
		return n.Add(n.Mul(n, big.NewInt(int64(t.unit))), big.NewInt(int64(offset)))
	}
	if w.flavor == FlavorDynamic {
		return errs.New(errs.RMARange, "addresses %#x..%#x are outside rank %d's memory", at(lo), at(hi), rank)
	}
	return errs.New(errs.RMARange, "bytes %d..%d are outside rank %d's window of %d bytes (disp %d, unit %d)",
		at(lo), at(hi), rank, t.size, disp, t.unit)
}

// multiply is for numbers that are not negative.
func multiply(a, b int) (product int, overflow bool) {
	high, low := bits.Mul(uint(a), uint(b))
	return int(low), high != 0 || int(low) < 0
}
