package win

import (
	"cmp"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/mpi"
)

// FetchAndOp is GetAccumulate for one element.
func (w *Win) FetchAndOp(origin, result mpi.Buffer, rank, disp int, op mpi.Op) error {
	dst, k := layout.Buffer(result).Element()
	src, originKind := layout.Buffer(origin).Element()
	if op == mpi.NoOp {
		src, originKind = nil, k // whatever the origin is, it is not read
	}
	if originKind == k && takes(k, op) {
		if t := w.target(rank); t != nil && t.holds(disp, k.Size()) && w.rules.Admit(t.epoch) {
			_, err := w.issued(t.Atomic(disp*t.unit, kernel.Op(op), k, src, 0, dst))
			return w.fail("FetchAndOp", err)
		}
	}
	return w.fail("FetchAndOp", w.fetchAndOpSlow(origin, result, rank, disp, op))
}

func (w *Win) fetchAndOpSlow(origin, result mpi.Buffer, rank, disp int, op mpi.Op) error {
	if err := w.checkRank(rank); err != nil || rank == mpi.ProcNull {
		return err
	}
	var src layout.Data
	dst, err := oneElement("result", result)
	if err == nil && op != mpi.NoOp {
		src, err = oneElement("origin", origin)
	}
	if err == nil {
		_, err = w.apply(src, dst, rank, disp, op, element(dst.Type.Kind()))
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
	src, k := layout.Buffer(origin).Element()
	expected, compareKind := layout.Buffer(compare).Element()
	dst, resultKind := layout.Buffer(result).Element()
	good := compareKind == k && resultKind == k && swappable(k)
	t := w.target(rank)
	if !good || t == nil || !t.holds(disp, k.Size()) || !w.rules.Admit(t.epoch) {
		if err := w.checkRank(rank); err != nil || rank == mpi.ProcNull {
			return w.fail("CompareAndSwap", err)
		}
		if !good {
			return w.fail("CompareAndSwap", badSwap(origin, compare, result))
		}
		if _, _, err := w.admit(rank, disp, element(k)); err != nil {
			return w.fail("CompareAndSwap", err)
		}
	}
	_, err := w.issued(t.Atomic(disp*t.unit, kernel.CompareSwap, k, src, kernel.Load(expected, k.Size()).Lo, dst))
	return w.fail("CompareAndSwap", err)
}

func swappable(k kernel.Kind) bool { return k.IsInteger() || k == kernel.Bool }

func checkSwappable(t *layout.Type) error {
	if t.IsBasic() && swappable(t.Kind()) {
		return nil
	}
	return errs.New(errs.Type, "compare-and-swap does not take %v; it takes the predefined integers and bool", t)
}

// badSwap says what is wrong with buffers that are not three of one swappable element.
func badSwap(origin, compare, result mpi.Buffer) error {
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

func element(k kernel.Kind) layout.Shape { return layout.Shape{Type: layout.Basic(k), Count: 1} }
