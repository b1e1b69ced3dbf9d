package shmembridge

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/extent"
)

const (
	// A new segment doubles the heap, within these sizes, unless its object needs more.
	firstSegment, largestStep = 64 << 10, 64 << 20

	// An empty segment of this size goes back to the system.
	largeSegment = 4 << 20

	// pageAlignment is that of any region of at least firstSegment bytes.
	pageAlignment = 4096
)

// heap is the symmetric heap. Only collective calls touch it, after the PEs have
// agreed on their arguments, so it is in the same state on every PE. Free memory is zero.
type heap struct {
	arenas []*arena // oldest first
	made   int
}

// arena is a segment of the heap, with its allocator.
type arena struct {
	*segment
	id        int
	alignment int    // of its base, on every PE
	padded    []byte // the memory around it, if it is aligned beyond a page
	holes     extent.Set
	live      map[int]object // by offset
}

// object is an allocation. The zero object is the one of no bytes.
type object struct {
	arena                   *arena
	offset, size, alignment int
}

func (o object) bytes() []byte {
	if o.arena == nil {
		return nil
	}
	return o.arena.mem[o.offset:][:o.size:o.size]
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }

func (p *PE) allocate(size, alignment int) (object, error) {
	if size == 0 {
		return object{}, nil
	}
	if max(size, alignment) > math.MaxInt/4 {
		return object{}, errs.New(errs.NoMem, "%d bytes aligned to %d are more than any host has", size, alignment)
	}
	for _, a := range p.heap.arenas {
		if o, ok := a.take(size, alignment); ok {
			return o, nil
		}
	}
	a, err := p.grow(size, alignment)
	if err != nil {
		return object{}, err
	}
	o, _ := a.take(size, alignment) // it was made to fit
	return o, nil
}

func (a *arena) take(size, alignment int) (o object, ok bool) {
	if alignment > a.alignment {
		return object{}, false
	}
	offset, ok := a.holes.Take(roundUp(size, granule), alignment)
	if ok {
		o = object{a, offset, size, alignment}
		a.live[offset] = o
		a.objects.add(offset, offset+size)
	}
	return o, ok
}

// grow adds an arena with room for an object. Where memory is short it tries smaller ones.
func (p *PE) grow(size, alignment int) (*arena, error) {
	total := 0
	for _, a := range p.heap.arenas {
		total += len(a.mem)
	}
	least := max(roundUp(size, pageAlignment), firstSegment)
	for size := max(least, min(total, largestStep)); ; size = max(least, roundUp(size/2, pageAlignment)) {
		a, err := newArena(p.world, size, max(alignment, pageAlignment))
		if err == nil {
			p.heap.made++
			a.id, p.heap.arenas = p.heap.made, append(p.heap.arenas, a)
			p.segments.add(a.segment)
		}
		if size == least || !errors.Is(err, errs.NoMem) {
			return a, err
		}
	}
}

func newArena(world *backend.Team, size, alignment int) (_ *arena, err error) {
	a := &arena{alignment: alignment, live: map[int]object{}}
	var region backend.Region
	if alignment == pageAlignment {
		region, err = world.Allocate(size, 1, nil)
	} else {
		region, a.padded, err = allocateAligned(world, size, alignment)
	}
	if err != nil {
		return nil, err
	}
	a.segment = newSegment(region, func(pe int) int { return pe })
	a.holes.Add(extent.Range{End: size})
	return a, nil
}

// allocateAligned leaves the padding, which differs between PEs, outside the region.
func allocateAligned(world *backend.Team, size, alignment int) (_ backend.Region, padded []byte, err error) {
	var mem []byte
	if padded, err = world.Runtime().AllocMem(size + alignment); err == nil {
		mem = padded[alignment-int(addressOfSlice(padded)%uintptr(alignment)):][:size]
	}
	region, err := world.Expose(mem, 1, err)
	if err != nil {
		return nil, nil, cmp.Or(err, world.Runtime().FreeMem(padded))
	}
	return region, padded, nil
}

func (a *arena) free() error {
	if err := a.region.Free(); err != nil {
		return err
	}
	return a.team.Runtime().FreeMem(a.padded)
}

// deallocate is for an object that no PE uses any more.
func (p *PE) deallocate(o object) error {
	a := o.arena
	if a == nil {
		return nil
	}
	delete(a.live, o.offset)
	if len(a.live) == 0 && len(a.mem)+len(a.padded) >= largeSegment {
		p.heap.arenas = slices.DeleteFunc(p.heap.arenas, func(other *arena) bool { return other == a })
		p.segments.remove(func(s *segment) bool { return s == a.segment })
		return a.free()
	}
	a.objects.remove(o.offset, o.offset+o.size)
	clear(o.bytes())
	a.holes.Add(extent.Range{Start: o.offset, End: o.offset + roundUp(o.size, granule)})
	return nil
}

// objectAt is the allocation that mem starts.
func (h *heap) objectAt(mem []byte) (object, error) {
	if len(mem) == 0 {
		return object{}, nil
	}
	address := addressOfSlice(mem)
	for _, a := range h.arenas {
		if offset := address - a.base; offset < uintptr(len(a.mem)) {
			if o, ok := a.live[int(offset)]; ok {
				return o, nil
			}
		}
	}
	return object{}, errs.New(errs.Buffer, "the address %#x is not the start of an object from Malloc, Align or Realloc, or that is already freed", address)
}
