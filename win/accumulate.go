package win

import (
	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
)

var accumulates, getAccumulates = verb{"Accumulate", "Raccumulate"}, verb{"GetAccumulate", "RgetAccumulate"}

// Accumulate combines origin into rank's part at disp. Accumulates of every form
// are atomic against each other by element, and those from one rank apply in the
// order issued.
func (w *Win) Accumulate(origin mpi.Buffer, rank, disp int, op mpi.Op, target ...Layout) error {
	_, err := w.accumulate(origin, rank, disp, op, target)
	return w.fail(accumulates.plain, err)
}

// GetAccumulate is Accumulate that reads the earlier values into result. With NoOp it only reads, and ignores origin.
func (w *Win) GetAccumulate(origin, result mpi.Buffer, rank, disp int, op mpi.Op, target ...Layout) error {
	_, err := w.getAccumulate(origin, result, rank, disp, op, target)
	return w.fail(getAccumulates.plain, err)
}

// Raccumulate is Accumulate with a request, which is complete when origin may be reused.
func (w *Win) Raccumulate(origin mpi.Buffer, rank, disp int, op mpi.Op, target ...Layout) (r req.Request, err error) {
	ticket, err := w.accumulate(origin, rank, disp, op, target)
	err = w.finish(&accumulates, &r, rank, ticket, err)
	return r, err
}

// RgetAccumulate is GetAccumulate with a request, which is complete when the values are in result.
func (w *Win) RgetAccumulate(origin, result mpi.Buffer, rank, disp int, op mpi.Op, target ...Layout) (r req.Request, err error) {
	ticket, err := w.getAccumulate(origin, result, rank, disp, op, target)
	err = w.finish(&getAccumulates, &r, rank, ticket, err)
	return r, err
}

// accumulate has the one fast path of an accumulate: one element, in range, in an open epoch.
func (w *Win) accumulate(origin mpi.Buffer, rank, disp int, op mpi.Op, target []Layout) (backend.Ticket, error) {
	if src, k := layout.Buffer(origin).Element(); src != nil && len(target) == 0 && op != mpi.NoOp && takes(k, op) {
		if t := w.target(rank); t != nil && t.holds(disp, k.Size()) && w.rules.Admit(t.epoch) {
			return w.issued(t.Atomic(disp*t.unit, kernel.Op(op), k, src, 0, nil))
		}
	}
	src, shape, err := w.resolve(origin, rank, target)
	switch {
	case err != nil || src.Bytes() == 0:
		return 0, err
	case op == mpi.NoOp:
		return 0, errs.New(errs.Op, "NoOp would do nothing here; it is for GetAccumulate and FetchAndOp")
	}
	return w.apply(src, layout.Data{}, rank, disp, op, shape)
}

func (w *Win) getAccumulate(origin, result mpi.Buffer, rank, disp int, op mpi.Op, target []Layout) (backend.Ticket, error) {
	dst, shape, err := w.resolve(result, rank, target)
	var src layout.Data
	if err == nil && op != mpi.NoOp {
		src, shape, err = w.resolve(origin, rank, target)
	}
	if err != nil || shape.Bytes() == 0 && src.Bytes() == 0 {
		return 0, err
	}
	if err := checkFits(shape.Bytes(), "target layout", dst.Bytes(), "result"); err != nil {
		return 0, err
	}
	return w.apply(src, dst, rank, disp, op, shape)
}

// apply is the slow path of every accumulate. Either of src and result may be empty.
func (w *Win) apply(src, result layout.Data, rank, disp int, op mpi.Op, shape layout.Shape) (backend.Ticket, error) {
	k, size := shape.Type.Kind(), shape.Bytes()
	if err := checkKind("origin", src, k); err != nil {
		return 0, err
	}
	if err := checkKind("result", result, k); err != nil {
		return 0, err
	}
	if !takes(k, op) {
		return 0, badOp(k, op)
	}
	if err := checkFits(src.Bytes(), "origin", size, "target layout"); err != nil {
		return 0, err
	}
	t, at, err := w.admit(rank, disp, shape)
	if err != nil {
		return 0, err
	}
	if src.Bytes() == 0 {
		src, op = layout.Data{}, mpi.NoOp
	}
	if size == k.Size() && result.Bytes() <= size && w.device == nil { // Atomic reads src with the CPU
		return w.issued(t.Atomic(at.Offset, kernel.Op(op), k, src.Ptr, 0, result.Ptr))
	}
	return w.issued(t.Accumulate(at, kernel.Op(op), src, result))
}

func checkKind(side string, data layout.Data, target kernel.Kind) error {
	if data.Bytes() == 0 || data.Type.Kind() == target && target != kernel.Mixed {
		return nil
	}
	return errs.New(errs.Type, "the %s's elements are %v and the target's %v; an accumulate needs one basic type throughout",
		side, data.Type.Kind(), target)
}

func takes(k kernel.Kind, op mpi.Op) bool {
	return uint(op) <= uint(mpi.NoOp) && kernel.Supports(kernel.Op(op), k)
}

func badOp(k kernel.Kind, op mpi.Op) error {
	return errs.New(errs.Op, "%v does not take the op %v; it takes %s", k, op, kernel.OpsFor(k))
}
