package win

import (
	"errors"
	"math"
	"math/big"
	"math/bits"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/epoch"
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

// target is what an operation needs to know of a rank.
type target struct {
	backend.Target
	epoch      *epoch.Target
	size, unit int // of its part, in bytes
	maxDisp    int // size/unit; a displacement up to that can be scaled without overflow
}

// target is that of rank, which it makes at first use. It is nil unless w has that rank.
func (w *Win) target(rank int) *target { return w.targetOr(rank, (*Win).targetSlow) }

// targetOr takes its slow path as a parameter, for which the compiler charges so little that target is inlined.
func (w *Win) targetOr(rank int, slow func(*Win, int) *target) *target {
	if w != nil {
		if t := w.targets.Near(rank); t != nil {
			return t
		}
	}
	return slow(w, rank)
}

func (w *Win) targetSlow(rank int) *target {
	if !w.has(rank) {
		return nil
	}
	return w.targets.Add(rank, func(t *target) {
		part := w.region.Part(rank)
		if w.flavor == FlavorDynamic {
			part.Size = math.MaxInt // its owner knows what is attached
		}
		*t = target{w.region.Target(rank), w.rules.Target(rank), part.Size, part.Unit, part.Size / part.Unit}
	})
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

// admit makes the last checks of an operation's slow path, those of the epoch and
// the range, and then lets it go ahead. The shape is valid and not empty.
func (w *Win) admit(rank, disp int, shape layout.Shape) (*target, backend.Span, error) {
	t := w.target(rank)
	at, err := w.span(rank, disp, shape)
	if err = w.rules.AdmitSlow(rank, err); err != nil && errors.Is(err, errs.RMASync) {
		err = t.OutsideEpoch(err)
	}
	return t, at, err
}

// issued passes on the outcome of an operation that was admitted. One that has failed must leave the epoch as it was.
func (w *Win) issued(ticket backend.Ticket, err error) (backend.Ticket, error) {
	if err != nil {
		w.rules.Retract()
	}
	return ticket, err
}

// span is the memory that shape covers at disp, if all of it lies in rank's part.
func (w *Win) span(rank, disp int, shape layout.Shape) (backend.Span, error) {
	if disp < 0 {
		return backend.Span{}, errs.New(errs.Disp, "the displacement is %d; it must not be negative", disp)
	}
	t := w.target(rank)
	lo, hi, _ := shape.Bounds()
	// A layout that reaches back may have its origin past the end, so only its bytes count.
	overflow, product := bits.Mul(uint(disp), uint(t.unit))
	origin := int(product)
	if overflow != 0 || origin < 0 || lo < -origin || hi > t.size-origin {
		return backend.Span{}, w.outOfRange(rank, disp, lo, hi)
	}
	return backend.Span{Offset: origin + lo, Shape: shape}, nil
}

// outOfRange counts in big numbers, since overflow is one way to be out of range.
func (w *Win) outOfRange(rank, disp, lo, hi int) error {
	t := w.target(rank)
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
