package win

import (
	"cmp"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
)

// Put writes origin to rank's part at disp. Origin must not change until the operation is complete.
func (w *Win) Put(origin mpi.Buffer, rank, disp int, target ...Layout) error {
	return w.put(origin, rank, disp, nil, target)
}

// Get reads rank's part at disp into origin, which holds the data once the operation is complete.
func (w *Win) Get(origin mpi.Buffer, rank, disp int, target ...Layout) error {
	return w.get(origin, rank, disp, nil, target)
}

// Rput is Put with a request, which is complete when origin may be reused. It works in any access epoch.
func (w *Win) Rput(origin mpi.Buffer, rank, disp int, target ...Layout) (r req.Request, err error) {
	err = w.put(origin, rank, disp, &r, target)
	return r, err
}

// Rget is Get with a request, which is complete when the data is in origin. It works in any access epoch.
func (w *Win) Rget(origin mpi.Buffer, rank, disp int, target ...Layout) (r req.Request, err error) {
	err = w.get(origin, rank, disp, &r, target)
	return r, err
}

// put has the one fast path of a put: contiguous bytes, in range, in an open epoch. Anything else goes
// to putSlow. It fills r, if that is not nil, and reports errors itself, so that Put and Rput are small enough to be inlined.
func (w *Win) put(origin mpi.Buffer, rank, disp int, r *req.Request, target []Layout) error {
	if src, ok := layout.Buffer(origin).Dense(); ok && len(target) == 0 {
		if t, size := w.target(rank), src.DenseBytes(); t != nil && t.holds(disp, size) && w.rules.Admit(t.epoch) {
			ticket, err := w.issued(t.PutBytes(disp*t.unit, src.Ptr, size))
			return w.finish(&puts, r, rank, ticket, err)
		}
	}
	ticket, err := w.putSlow(origin, rank, disp, target)
	return w.finish(&puts, r, rank, ticket, err)
}

// get has the one fast path of a get, for the same case as that of put.
func (w *Win) get(origin mpi.Buffer, rank, disp int, r *req.Request, target []Layout) error {
	if dst, ok := layout.Buffer(origin).Dense(); ok && len(target) == 0 {
		if t, size := w.target(rank), dst.DenseBytes(); t != nil && t.holds(disp, size) && w.rules.Admit(t.epoch) {
			ticket, err := w.issued(t.GetBytes(disp*t.unit, dst.Ptr, size))
			return w.finish(&gets, r, rank, ticket, err)
		}
	}
	ticket, err := w.getSlow(origin, rank, disp, target)
	return w.finish(&gets, r, rank, ticket, err)
}

// verb names the two forms of an operation, for their errors.
type verb struct{ plain, withRequest string }

var puts, gets = verb{"Put", "Rput"}, verb{"Get", "Rget"}

// finish is what a call returns for an operation that has been issued, or has failed. It fills r, if that is not nil.
func (w *Win) finish(call *verb, r *req.Request, rank int, ticket backend.Ticket, err error) error {
	if err == nil && r == nil {
		return nil
	}
	return w.finishSlow(call, (*request.Request)(r), rank, ticket, err)
}

func (w *Win) finishSlow(call *verb, r *request.Request, rank int, ticket backend.Ticket, err error) error {
	switch {
	case err != nil && r == nil:
		return w.report(call.plain, err)
	case err != nil:
		return w.report(call.withRequest, err)
	case ticket == 0:
		r.Activate()
	default:
		*r = w.target(rank).Request(ticket)
		r.ReportTo(w.reporter)
	}
	return nil
}

// resolve checks the window, the rank, a buffer and the layout that goes with it.
func (w *Win) resolve(buffer mpi.Buffer, rank int, target []Layout) (data layout.Data, shape layout.Shape, err error) {
	if err := w.checkRank(rank); err != nil || rank == mpi.ProcNull {
		return data, shape, err // both are empty
	}
	data, bufferErr := w.dataOf(buffer)
	shape, err = shapeOf(target, data.Shape)
	return data, shape, cmp.Or(bufferErr, err)
}

// putSlow is a put of any kind, with every check and its error.
func (w *Win) putSlow(origin mpi.Buffer, rank, disp int, target []Layout) (backend.Ticket, error) {
	src, shape, err := w.resolve(origin, rank, target)
	if err != nil || src.Bytes() == 0 {
		return 0, err
	}
	if err := checkFits(src.Bytes(), "origin", shape.Bytes(), "target layout"); err != nil {
		return 0, err
	}
	t, at, err := w.admit(rank, disp, shape)
	if err != nil {
		return 0, err
	}
	return w.issued(t.Put(at, src))
}

// getSlow is a get of any kind, with every check and its error.
func (w *Win) getSlow(origin mpi.Buffer, rank, disp int, target []Layout) (backend.Ticket, error) {
	dst, shape, err := w.resolve(origin, rank, target)
	if err != nil || shape.Bytes() == 0 {
		return 0, err
	}
	if err := checkFits(shape.Bytes(), "target layout", dst.Bytes(), "origin"); err != nil {
		return 0, err
	}
	t, at, err := w.admit(rank, disp, shape)
	if err != nil {
		return 0, err
	}
	return w.issued(t.Get(at, dst))
}
