package win

import (
	"cmp"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/mpi"
)

// FetchAndOp is GetAccumulate for one element.
func (w *Win) FetchAndOp(origin, result mpi.Buffer, rank, disp int, op mpi.Op) error {
	src, dst := layout.Buffer(origin).Integer64(), layout.Buffer(result).Integer64()
	if src == nil || dst == nil || !layout.Buffer(origin).SameType(layout.Buffer(result)) || !takes(kernel.Int64, op) ||
		!w.has(rank) || !w.ready(rank, disp, 8) {
		return w.fail("FetchAndOp", w.fetchAndOp(origin, result, rank, disp, op))
	}
	t, k, operand := &w.targets[rank], layout.Buffer(result).Kind(), kernel.Word{}
	if op != mpi.NoOp {
		operand.Lo = kernel.Load64(src)
	} else {
		src = nil
	}
	if old, ok := t.shortcut.Fetch(disp*t.unit, kernel.Op(op), k, operand.Lo, 0); ok {
		kernel.Store64(dst, old)
		return nil
	}
	_, err := t.port.Update(disp*t.unit, kernel.Op(op), k, operand, 0, dst, src)
	return w.fail("FetchAndOp", err)
}

func (w *Win) fetchAndOp(origin, result mpi.Buffer, rank, disp int, op mpi.Op) error {
	old, k := layout.Buffer(result).Element()
	operand, originKind := layout.Buffer(origin).Element()
	if op == mpi.NoOp {
		operand, originKind = nil, k // whatever the origin is, it is not read
	}
	if old != nil && originKind == k && w.has(rank) && w.ready(rank, disp, k.Size()) && takes(k, op) {
		t := &w.targets[rank]
		_, err := t.update(disp*t.unit, op, k, layout.Data{Ptr: operand}, layout.Data{Ptr: old})
		return err
	}
	if proceed, err := w.checkRank(rank); !proceed {
		return err
	}
	var src layout.Data
	dst, err := oneElement("result", result)
	if err == nil && op != mpi.NoOp {
		src, err = oneElement("origin", origin)
	}
	if err == nil {
		_, err = w.apply(src, dst, rank, disp, op, layout.Shape{Type: layout.Basic(dst.Type.Kind()), Count: 1})
	}
	return err
}

func oneElement(side string, buffer mpi.Buffer) (layout.Data, error) {
	data, err := layout.Buffer(buffer).Data()
	switch {
	case err != nil:
		return data, err
	case data.Bytes() == 0:
		return data, errs.New(errs.Count, "the %s is empty; it must be one element", side)
	case data.Type.Kind() == kernel.Mixed:
		return data, errs.New(errs.Type, "the %s is a %v; it must be one element of a basic type", side, data.Type)
	case data.Bytes() != data.Type.Kind().Size():
		return data, errs.New(errs.Count, "the %s has %d elements; it must have one", side, data.Bytes()/data.Type.Kind().Size())
	}
	return data, nil
}

// CompareAndSwap replaces one integer or bool at the target with origin if it
// equals compare, and reads its earlier value into result.
func (w *Win) CompareAndSwap(origin, compare, result mpi.Buffer, rank, disp int) error {
	src, expected, dst := layout.Buffer(origin).Integer64(), layout.Buffer(compare).Integer64(), layout.Buffer(result).Integer64()
	if src == nil || expected == nil || dst == nil || !layout.Buffer(origin).SameType(layout.Buffer(result)) ||
		!layout.Buffer(compare).SameType(layout.Buffer(result)) || !w.has(rank) || !w.ready(rank, disp, 8) {
		return w.fail("CompareAndSwap", w.compareAndSwap(origin, compare, result, rank, disp))
	}
	t, k := &w.targets[rank], layout.Buffer(result).Kind()
	if old, ok := t.shortcut.Fetch(disp*t.unit, kernel.CompareSwap, k, kernel.Load64(src), kernel.Load64(expected)); ok {
		kernel.Store64(dst, old)
		return nil
	}
	_, err := t.port.Update(disp*t.unit, kernel.CompareSwap, k, kernel.Load(src, 8), kernel.Load64(expected), dst, src)
	return w.fail("CompareAndSwap", err)
}

func (w *Win) compareAndSwap(origin, compare, result mpi.Buffer, rank, disp int) error {
	src, k := layout.Buffer(origin).Element()
	expected, compareKind := layout.Buffer(compare).Element()
	dst, resultKind := layout.Buffer(result).Element()
	if compareKind != k || resultKind != k || !k.IsInteger() && k != kernel.Bool {
		return w.refuseSwap(origin, compare, result, rank)
	}
	if !w.has(rank) || !w.ready(rank, disp, k.Size()) {
		if port, _, err := w.locateElement(rank, disp, layout.Basic(k)); port == nil {
			return err
		}
	}
	t := &w.targets[rank]
	_, err := t.port.Update(disp*t.unit, kernel.CompareSwap, k, kernel.Load(src, k.Size()), kernel.Load(expected, k.Size()).Lo, dst, src)
	return err
}

func swappable(t *layout.Type) bool {
	return t.IsBasic() && (t.Kind().IsInteger() || t.Kind() == kernel.Bool)
}

func checkSwappable(t *layout.Type) error {
	if swappable(t) {
		return nil
	}
	return errs.New(errs.Type, "compare-and-swap does not take %v; it takes the predefined integers and bool", t)
}

// refuseSwap says what is wrong with buffers that are not three of one swappable element.
func (w *Win) refuseSwap(origin, compare, result mpi.Buffer, rank int) error {
	if proceed, err := w.checkRank(rank); !proceed {
		return err
	}
	var types [3]*layout.Type
	for i, buffer := range []mpi.Buffer{origin, compare, result} {
		types[i] = layout.Buffer(buffer).Shape().Type
		_, err := oneElement([]string{"origin", "compare", "result"}[i], buffer)
		if err = cmp.Or(types[i].Err(), checkSwappable(types[i]), err); err != nil {
			return err
		}
	}
	return errs.New(errs.Type, "origin, compare and result are %v, %v and %v; they must be of one type", types[0], types[1], types[2])
}

// locateElement is the long way for one element. The port is nil if there is nothing to do.
func (w *Win) locateElement(rank, disp int, t *layout.Type) (backend.Port, int, error) {
	if proceed, err := w.checkRank(rank); !proceed {
		return nil, 0, err
	}
	port, at, err := w.locate(rank, disp, layout.Shape{Type: t, Count: 1})
	return port, at.Offset, err
}
