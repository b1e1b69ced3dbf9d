package shmembridge

import (
	"cmp"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/win"
)

// FromWindow makes the memory of an allocated window over the same ranks a
// symmetric object until the window is freed. It is local, copies nothing, and
// ignores epochs; unequal sizes give ErrSize. For the other direction, give a
// symmetric object to win.Create.
func FromWindow[T any](p *PE, w *win.Win) ([]T, error) {
	mem, err := adopt[T](p, w)
	if err != nil {
		return nil, p.report("FromWindow", err)
	}
	return layout.View[T](mem), nil
}

func adopt[T any](p *PE, w *win.Win) ([]byte, error) {
	if err := cmp.Or(p.check(), layout.Of[T]().Err()); err != nil {
		return nil, err
	}
	region, err := w.RegionFor(p.world.public)
	if err != nil {
		return nil, err
	}
	if flavor := w.Flavor(); flavor != win.FlavorAllocate && flavor != win.FlavorShared {
		return nil, errs.New(errs.RMAFlavor, "the window did not allocate its memory; make it with Allocate or AllocateShared")
	}
	return p.symmetric.Adopt(region, alignOf[T]())
}

// RemotePtr is pe's copy, for loads and stores; ErrUnsupported where it can't be
// mapped. It, or a part of it, may stand for sym in calls that name the same pe.
func RemotePtr[T any](p *PE, sym []T, pe int) ([]T, error) {
	if err := cmp.Or(p.checkPE(pe), layout.Of[T]().Err()); err != nil {
		return nil, p.report("RemotePtr", err)
	}
	mem, err := p.heap().Map(layout.BytesOf(sym), pe)
	if err != nil {
		return nil, p.report("RemotePtr", err)
	}
	return layout.Elements[T](mem, len(sym)), nil
}

// Accessible reports whether a transfer could name all of sym on pe: whether sym lies in one symmetric object, and pe exists.
// For an empty sym it says only the latter.
func Accessible[T any](p *PE, sym []T, pe int) bool {
	var t transfer
	mem := layout.BytesOf(sym)
	return t.plan(p, layout.Of[T](), mem, mem, len(mem), pe) == nil
}
