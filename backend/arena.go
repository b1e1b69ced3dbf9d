package backend

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/extent"
)

const (
	// A new arena doubles the heap, within these sizes, unless its first object needs more.
	smallestArena, largestStep = 64 << 10, 64 << 20

	// An empty arena of at least this size goes back to the system.
	largeArena = 4 << 20

	// pageAlignment is the alignment of any region of at least smallestArena bytes.
	pageAlignment = 4096
)

// arena is a segment that the symmetric heap has allocated, and divides into objects. Its holes are always zero.
type arena struct {
	*segment
	alignment int    // of the base, on every PE
	padded    []byte // the memory around the segment, if that is aligned beyond a page
	holes     extent.Set
}

// object is an allocation. The zero object is the one of no bytes.
type object struct {
	objectName
	arena     *arena
	mem       []byte
	alignment int
}

// objectName is the same for all PEs' copies of an object.
type objectName struct {
	arenaID uint64 // that of the arena's team
	offset  int
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }

// allocate takes an object from the oldest arena that has room, or else from a new one.
func (h *SymmetricHeap) allocate(size, alignment int) (object, error) {
	if size == 0 {
		return object{}, nil
	}
	if max(size, alignment) > math.MaxInt/4 {
		return object{}, errs.New(errs.NoMem, "%d bytes aligned to %d are more than any host has", size, alignment)
	}
	for i := 0; ; i++ {
		if i == len(h.arenas) { // a new arena is made to fit
			if err := h.grow(size, alignment); err != nil {
				return object{}, err
			}
		}
		a := h.arenas[i]
		if alignment > a.alignment {
			continue
		}
		if offset, ok := a.holes.Take(roundUp(size, granule), alignment); ok {
			o := object{objectName{a.team.id, offset}, a, a.mem[offset:][:size:size], alignment}
			h.live[addressOf(o.mem)] = o
			a.objects.add(offset, offset+size)
			return o, nil
		}
	}
}

// grow adds an arena with room for an object. Where memory is short it tries smaller arenas.
// A region that fails on one PE fails on all, so all try the same sizes.
func (h *SymmetricHeap) grow(size, alignment int) error {
	total := 0
	for _, a := range h.arenas {
		total += len(a.mem)
	}
	least := max(roundUp(size, pageAlignment), smallestArena)
	for size := max(least, min(total, largestStep)); ; size = max(least, roundUp(size/2, pageAlignment)) {
		err := h.addArena(size, max(alignment, pageAlignment))
		if size == least || !errors.Is(err, errs.NoMem) {
			return err
		}
	}
}

func (h *SymmetricHeap) addArena(size, alignment int) error {
	r, padded, err := h.team.allocateAligned(size, alignment)
	if err != nil {
		return err
	}
	a := &arena{segment: newSegment(r, h.team), alignment: alignment, padded: padded}
	a.holes.Add(extent.Range{End: size})
	h.arenas = append(h.arenas, a)
	h.segments.add(a.segment)
	return nil
}

// allocateAligned makes an arena's region. An alignment beyond a page needs padding, which
// differs between PEs. The padding stays outside the region, so that offsets are the same on all.
func (t *Team) allocateAligned(size, alignment int) (r Region, padded []byte, err error) {
	if alignment == pageAlignment {
		r, err = t.Allocate(size, 1, nil)
		return r, nil, err
	}
	var mem []byte
	if padded, err = t.rt.AllocMem(size + alignment); err == nil {
		mem = padded[alignment-int(addressOf(padded)%uintptr(alignment)):][:size]
	}
	if r, err = t.Expose(mem, 1, err); err != nil {
		return nil, nil, cmp.Or(err, t.rt.FreeMem(padded))
	}
	return r, padded, nil
}

func (a *arena) free() error {
	if err := a.region.Free(); err != nil {
		return err
	}
	return a.team.rt.FreeMem(a.padded)
}

// deallocate frees an object that no PE uses any more.
func (h *SymmetricHeap) deallocate(o object) error {
	a := o.arena
	if a == nil {
		return nil
	}
	delete(h.live, addressOf(o.mem))
	hole := a.holes.Add(extent.Range{Start: o.offset, End: o.offset + roundUp(len(o.mem), granule)})
	if hole == (extent.Range{End: len(a.mem)}) && len(a.mem)+len(a.padded) >= largeArena {
		h.arenas = slices.DeleteFunc(h.arenas, func(other *arena) bool { return other == a })
		h.segments.remove(func(s *segment) bool { return s == a.segment })
		return a.free()
	}
	a.objects.remove(o.offset, o.offset+len(o.mem))
	clear(o.mem)
	return nil
}

// objectAt returns the object that starts where mem does.
func (h *SymmetricHeap) objectAt(mem []byte) (object, error) {
	if len(mem) == 0 {
		return object{}, nil
	}
	if o, ok := h.live[addressOf(mem)]; ok {
		return o, nil
	}
	return object{}, errs.New(errs.Buffer,
		"the address %#x is not the start of an object from Malloc, Align or Realloc, or that is already freed", addressOf(mem))
}
