package win

import (
	"cmp"
	"reflect"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/mpi/comm"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
)

// Of is a window of elements of T, so that the compiler checks every operation. Its epochs are its Win's.
// An index counts elements: it is the Win's displacement, whose unit is T's size. It is no slower than the Win.
type Of[T any] struct{ *Win }

// New is [AllocateOf] for a typed window. Every rank must give the same T.
func New[T any](n int, info mpi.Info, comm *mpi.Comm) (*Of[T], error) {
	w, err := allocateElements[T]("win.New", FlavorAllocate, n, info, comm)
	return typed[T]("win.New", w, comm, err)
}

// NewShared is [AllocateSharedOf] for a typed window.
func NewShared[T any](n int, info mpi.Info, comm *mpi.Comm) (*Of[T], error) {
	w, err := allocateElements[T]("win.NewShared", FlavorShared, n, info, comm)
	return typed[T]("win.NewShared", w, comm, err)
}

// Over is [Create] for a typed window, whose part on this rank is mem.
func Over[T any](mem []T, info mpi.Info, comm *mpi.Comm) (*Of[T], error) {
	unit, err := layout.SizeOf[T](1)
	w, err := open("win.Over", FlavorCreate, mpi.Buf(mem), 0, unit, info, comm, err)
	return typed[T]("win.Over", w, comm, err)
}

// typed finishes a constructor. Every rank knows every unit, so all of them refuse elements that differ in size.
func typed[T any](call string, w *Win, c *mpi.Comm, err error) (*Of[T], error) {
	if w == nil {
		return nil, err
	}
	for rank := range w.team.Size() {
		if first, other := w.region.Part(0).Unit, w.region.Part(rank).Unit; first != other {
			err = errs.New(errs.Type, "an element has %d bytes on rank 0 and %d on rank %d; every rank must give the same type", first, other, rank)
			return nil, (*comm.Comm)(c).Reporter().Fail(call, cmp.Or(w.rules.Free(), err))
		}
	}
	return &Of[T]{w}, nil
}

// win lets the operations of a nil Of fail as those of a nil Win do.
func (w *Of[T]) win() *Win {
	if w == nil {
		return nil
	}
	return w.Win
}

// Local is this rank's part, for loads and stores.
func (w *Of[T]) Local() []T { return layout.View[T](w.win().Memory()) }

// Len is the number of elements in that rank's part, or 0 if there is no such rank.
func (w *Of[T]) Len(rank int) int {
	return w.win().Size(rank) / max(int(reflect.TypeFor[T]().Size()), 1)
}

// Shared is [Win.SharedQuery]: rank's part, for loads and stores.
func (w *Of[T]) Shared(rank int) ([]T, error) {
	mem, _, err := w.win().sharedQuery(rank)
	return layout.View[T](mem), w.win().fail("Shared", err)
}

// Put is [Win.Put].
func (w *Of[T]) Put(origin []T, rank, index int, target ...Layout) error {
	return w.win().Put(mpi.Buf(origin), rank, index, target...)
}

// Get is [Win.Get].
func (w *Of[T]) Get(origin []T, rank, index int, target ...Layout) error {
	return w.win().Get(mpi.Buf(origin), rank, index, target...)
}

// Accumulate is [Win.Accumulate].
func (w *Of[T]) Accumulate(origin []T, rank, index int, op mpi.Op, target ...Layout) error {
	_, err := w.win().accumulate(mpi.Buf(origin), rank, index, op, target)
	return w.win().fail("Accumulate", err)
}

// GetAccumulate is [Win.GetAccumulate].
func (w *Of[T]) GetAccumulate(origin, result []T, rank, index int, op mpi.Op, target ...Layout) error {
	return w.win().GetAccumulate(mpi.Buf(origin), mpi.Buf(result), rank, index, op, target...)
}

// Rput is [Win.Rput].
func (w *Of[T]) Rput(origin []T, rank, index int, target ...Layout) (req.Request, error) {
	return w.win().Rput(mpi.Buf(origin), rank, index, target...)
}

// Rget is [Win.Rget].
func (w *Of[T]) Rget(origin []T, rank, index int, target ...Layout) (req.Request, error) {
	return w.win().Rget(mpi.Buf(origin), rank, index, target...)
}

// Raccumulate is [Win.Raccumulate].
func (w *Of[T]) Raccumulate(origin []T, rank, index int, op mpi.Op, target ...Layout) (req.Request, error) {
	return w.win().Raccumulate(mpi.Buf(origin), rank, index, op, target...)
}

// RgetAccumulate is [Win.RgetAccumulate].
func (w *Of[T]) RgetAccumulate(origin, result []T, rank, index int, op mpi.Op, target ...Layout) (req.Request, error) {
	return w.win().RgetAccumulate(mpi.Buf(origin), mpi.Buf(result), rank, index, op, target...)
}

// The atomics by value don't call the functions of their names, because one more call would cost a tenth of the operation.

// Load is the function [Load]. Like the other atomics by value it is for passive epochs, and for a basic T.
func (w *Of[T]) Load(rank, index int) (T, error) {
	old, err := w.win().fetch(layout.Of[T](), kernel.Word{}, rank, index, mpi.NoOp)
	return layout.FromWord[T](old), w.win().fail("Load", err)
}

// Store is the function [Store].
func (w *Of[T]) Store(value T, rank, index int) error {
	_, err := w.win().fetch(layout.Of[T](), layout.ToWord(value), rank, index, mpi.Replace)
	return w.win().fail("Store", err)
}

// FetchOp is the function [FetchOp].
func (w *Of[T]) FetchOp(value T, rank, index int, op mpi.Op) (T, error) {
	old, err := w.win().fetch(layout.Of[T](), layout.ToWord(value), rank, index, op)
	return layout.FromWord[T](old), w.win().fail("FetchOp", err)
}

// CompareSwap is the function [CompareSwap].
func (w *Of[T]) CompareSwap(old, new T, rank, index int) (T, error) {
	t := layout.Of[T]()
	earlier, err := w.win().byValue(t, kernel.CompareSwap, layout.ToWord(new), layout.ToWord(old).Lo, rank, index, checkSwappable(t))
	return layout.FromWord[T](earlier), w.win().fail("CompareSwap", err)
}
