package win

import (
	"cmp"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
)

// Put writes origin to rank's part at disp. Origin must not change until the operation is complete.
func (w *Win) Put(origin mpi.Buffer, rank, disp int, target ...Layout) error {
	if src, ok := layout.Buffer(origin).Dense(); ok && len(target) == 0 && w.has(rank) {
		t, size := &w.targets[rank], src.DenseBytes()
		if offset := disp * t.unit; t.holds(disp, size) && w.rules.Admit(rank) {
			if dst := t.shortcut.At(offset, size); dst != nil {
				kernel.Move(dst, src.Ptr, size)
				return nil
			}
			_, err := t.port.Put(backend.Span{Offset: offset, Shape: src.Shape}, src)
			return w.fail("Put", err)
		}
	}
	_, err := w.put(origin, rank, disp, target)
	return w.fail("Put", err)
}

// Get reads rank's part at disp into origin, which holds the data once the operation is complete.
func (w *Win) Get(origin mpi.Buffer, rank, disp int, target ...Layout) error {
	if dst, ok := layout.Buffer(origin).Dense(); ok && len(target) == 0 && w.has(rank) {
		t, size := &w.targets[rank], dst.DenseBytes()
		if offset := disp * t.unit; t.holds(disp, size) && w.rules.Admit(rank) {
			if src := t.shortcut.At(offset, size); src != nil {
				kernel.Move(dst.Ptr, src, size)
				cpu.Acquire()
				return nil
			}
			_, err := t.port.Get(backend.Span{Offset: offset, Shape: dst.Shape}, dst)
			return w.fail("Get", err)
		}
	}
	_, err := w.get(origin, rank, disp, target)
	return w.fail("Get", err)
}

// Rput is Put with a request, which is complete when origin may be reused. It works in any access epoch.
func (w *Win) Rput(origin mpi.Buffer, rank, disp int, target ...Layout) (req.Request, error) {
	if src, ok := layout.Buffer(origin).Dense(); ok && len(target) == 0 && w.has(rank) {
		t, size := &w.targets[rank], src.DenseBytes()
		if offset := disp * t.unit; t.holds(disp, size) && w.rules.Admit(rank) {
			if dst := t.shortcut.At(offset, size); dst != nil {
				kernel.Move(dst, src.Ptr, size)
				return req.Request(request.Completed(request.Status{})), nil
			}
			ticket, err := t.port.Put(backend.Span{Offset: offset, Shape: src.Shape}, src)
			return w.request("Rput", rank, ticket, err)
		}
	}
	ticket, err := w.put(origin, rank, disp, target)
	return w.request("Rput", rank, ticket, err)
}

// Rget is Get with a request, which is complete when the data is in origin. It works in any access epoch.
func (w *Win) Rget(origin mpi.Buffer, rank, disp int, target ...Layout) (req.Request, error) {
	ticket, err := w.get(origin, rank, disp, target)
	return w.request("Rget", rank, ticket, err)
}

func (w *Win) request(call string, rank int, ticket backend.Ticket, err error) (req.Request, error) {
	switch {
	case err != nil:
		return req.Request{}, w.report(call, err)
	case ticket == 0:
		return req.Request(request.Completed(request.Status{})), nil
	}
	r := w.targets[rank].port.Request(ticket)
	r.ReportTo(w.reporter)
	return req.Request(r), nil
}

// resolve checks the window, the rank, a buffer and the layout that goes with it.
func (w *Win) resolve(buffer mpi.Buffer, rank int, target []Layout) (data layout.Data, shape layout.Shape, err error) {
	if proceed, err := w.checkRank(rank); !proceed {
		return data, shape, err // both are empty
	}
	data, bufferErr := w.dataOf(buffer)
	shape, err = shapeOf(target, data.Shape)
	return data, shape, cmp.Or(bufferErr, err)
}

func (w *Win) put(origin mpi.Buffer, rank, disp int, target []Layout) (backend.Ticket, error) {
	src, shape, err := w.resolve(origin, rank, target)
	if err != nil || src.Bytes() == 0 {
		return 0, err
	}
	if err := checkFits(src.Bytes(), "origin", shape.Bytes(), "target layout"); err != nil {
		return 0, err
	}
	port, at, err := w.locate(rank, disp, shape)
	if err != nil {
		return 0, err
	}
	return port.Put(at, src)
}

func (w *Win) get(origin mpi.Buffer, rank, disp int, target []Layout) (backend.Ticket, error) {
	dst, shape, err := w.resolve(origin, rank, target)
	if err != nil || shape.Bytes() == 0 {
		return 0, err
	}
	if err := checkFits(shape.Bytes(), "target layout", dst.Bytes(), "origin"); err != nil {
		return 0, err
	}
	port, at, err := w.locate(rank, disp, shape)
	if err != nil {
		return 0, err
	}
	return port.Get(at, dst)
}
