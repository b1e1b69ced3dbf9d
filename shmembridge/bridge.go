package shmembridge

import (
	"cmp"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/winlink"
	"github.com/oriel-rma/oriel/win"
)

// FromWindow makes the memory of an allocated window over the same ranks a
// symmetric object until the window is freed. It is local, copies nothing, and
// ignores epochs; unequal sizes give ErrSize. For the other direction, give a
// symmetric object to win.Create.
func FromWindow[T any](p *PE, w *win.Win) ([]T, error) {
	if err := cmp.Or(p.check(), layout.Of[T]().Err()); err != nil {
		return nil, p.report("FromWindow", err)
	}
	mem, err := p.adopt(w, alignOf[T]())
	if err != nil {
		return nil, p.report("FromWindow", err)
	}
	return layout.View[T](mem), nil
}

func (p *PE) adopt(w *win.Win, alignment uintptr) ([]byte, error) {
	region, err := winlink.Region(w)
	if err != nil {
		return nil, err
	}
	if flavor := w.Flavor(); flavor != win.FlavorAllocate && flavor != win.FlavorShared {
		return nil, errs.New(errs.RMAFlavor, "the window did not allocate its memory; make it with Allocate or AllocateShared")
	}
	ranks, err := p.ranksIn(region.Team())
	if err != nil {
		return nil, err
	}
	size := region.Part(0).Size
	for rank := range ranks {
		if other := region.Part(rank).Size; other != size {
			return nil, errs.New(errs.Size, "the window has %d bytes on rank 0 and %d on rank %d; a symmetric object has one size", size, other, rank)
		}
	}
	if region.Block() != nil && len(ranks) > 1 && uintptr(size)%alignment != 0 {
		return nil, errs.New(errs.Buffer, "the window's parts are %d bytes apart; for this element type that must be a multiple of %d", size, alignment)
	}
	s := newSegment(region, func(pe int) int { return ranks[pe] })
	if size > 0 {
		s.objects.add(0, size)
		p.segments.add(s)
	}
	return s.mem, nil
}

// ranksIn is each PE's rank in a window's team, which may have them in another order.
func (p *PE) ranksIn(team *backend.Team) ([]int, error) {
	rankOf := make(map[int]int, team.Size())
	for rank, member := range team.Members() {
		rankOf[member] = rank
	}
	var ranks []int
	for _, member := range p.world.Members() {
		if rank, ok := rankOf[member]; ok {
			ranks = append(ranks, rank)
		}
	}
	if team.Runtime() != p.world.Runtime() || len(ranks) != team.Size() || len(ranks) != p.world.Size() {
		return nil, errs.New(errs.Group, "the window is over ranks %v of its job; it must be over those of the PEs, %v", team.Members(), p.world.Members())
	}
	return ranks, nil
}

// RemotePtr is pe's copy, for loads and stores; ErrUnsupported where it can't be
// mapped. It, or a part of it, may stand for sym in calls that name the same pe.
func RemotePtr[T any](p *PE, sym []T, pe int) ([]T, error) {
	if err := cmp.Or(p.checkPE(pe), layout.Of[T]().Err()); err != nil {
		return nil, p.report("RemotePtr", err)
	}
	mem, err := p.mapCopy(layout.BytesOf(sym), pe)
	if err != nil {
		return nil, p.report("RemotePtr", err)
	}
	return layout.Elements[T](mem, len(sym)), nil
}

func (p *PE) mapCopy(sym []byte, pe int) ([]byte, error) {
	if len(sym) == 0 {
		return nil, nil
	}
	s, offset, err := p.resolve(addressOfSlice(sym), len(sym), pe)
	if err != nil {
		return nil, err
	}
	mem, err := s.region.Memory(s.peers[pe].rank)
	if err != nil {
		return nil, err
	}
	if mem == nil {
		return nil, errs.New(errs.Unsupported, "PE %d is reached by the engine %v; only those that Direct reaches can be mapped", pe, p.engines[pe])
	}
	s.peers[pe].mapped.Store(addressOfSlice(mem))
	return mem[offset:][:len(sym)], nil
}
