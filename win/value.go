package win

import (
	"cmp"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/mpi"
)

// Load atomically reads one element. It is the way to poll a window. Like the
// other atomics by value it is for passive epochs, is complete at the target on
// return, and allocates nothing.
func Load[T any](w *Win, rank, disp int) (T, error) {
	old, err := w.fetch(layout.Of[T](), kernel.Word{}, rank, disp, mpi.NoOp)
	return layout.FromWord[T](old), w.fail("Load", err)
}

// Store atomically writes one element.
func Store[T any](w *Win, value T, rank, disp int) error {
	_, err := w.fetch(layout.Of[T](), layout.ToWord(value), rank, disp, mpi.Replace)
	return w.fail("Store", err)
}

// FetchOp atomically combines value into one element, and returns its earlier value.
func FetchOp[T any](w *Win, value T, rank, disp int, op mpi.Op) (T, error) {
	old, err := w.fetch(layout.Of[T](), layout.ToWord(value), rank, disp, op)
	return layout.FromWord[T](old), w.fail("FetchOp", err)
}

// CompareSwap replaces one integer or bool with new if it equals old, and returns
// its earlier value. The arguments are in sync/atomic's order.
func CompareSwap[T any](w *Win, old, new T, rank, disp int) (T, error) {
	t := layout.Of[T]()
	earlier, err := w.byValue(t, kernel.CompareSwap, layout.ToWord(new), layout.ToWord(old).Lo, rank, disp, checkSwappable(t))
	return layout.FromWord[T](earlier), w.fail("CompareSwap", err)
}

func (w *Win) fetch(t *layout.Type, operand kernel.Word, rank, disp int, op mpi.Op) (kernel.Word, error) {
	var localErr error
	if !t.IsBasic() {
		localErr = checkBasic(t)
	} else if !takes(t.Kind(), op) {
		localErr = badOp(t.Kind(), op)
	}
	return w.byValue(t, kernel.Op(op), operand, 0, rank, disp, localErr)
}

func checkBasic(t *layout.Type) error {
	if t.IsBasic() {
		return nil
	}
	return cmp.Or(t.Err(), errs.New(errs.Type, "%v is not a basic type, as an atomic needs", t))
}

// byValue is the one path of the atomics by value. LocalErr is what is wrong with the type or the op, if anything.
func (w *Win) byValue(t *layout.Type, op kernel.Op, operand kernel.Word, compare uint64, rank, disp int, localErr error) (kernel.Word, error) {
	to := w.target(rank)
	locked := w.locked(to)
	if localErr == nil && locked && to.holds(disp, t.Size()) {
		return to.Fetch(disp*to.unit, op, t.Kind(), operand, compare)
	}
	if err := w.checkRank(rank); err != nil || rank == mpi.ProcNull {
		return kernel.Word{}, err
	}
	if localErr != nil || !locked {
		return kernel.Word{}, cmp.Or(localErr, w.notLocked(rank))
	}
	_, err := w.span(rank, disp, element(t.Kind()))
	return kernel.Word{}, err
}
