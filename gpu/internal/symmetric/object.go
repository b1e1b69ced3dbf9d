package symmetric

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/extent"
)

// Object is an allocation: a segment and an offset, which are the same on every PE.
type Object struct {
	heap         *Heap
	segment      *segment
	offset, size int
	freed        atomic.Bool
	windows      atomic.Int32
}

// Address is that of this PE's copy.
func (o *Object) Address() uintptr { return o.segment.base + uintptr(o.offset) }

// Check says why o can't be used with h, if it can't.
func (o *Object) Check(h *Heap) error {
	switch {
	case o.heap != h:
		return errs.New(errs.Buffer, "the device memory belongs to another PE; give each PE the objects that its own Malloc returned")
	case o.freed.Load() || h.team.Freed():
		return errs.New(errs.Buffer, "the device memory has been freed, by Free, Close or Finalize")
	}
	return nil
}

// Malloc is collective. It returns a zeroed object, or nil for a size of 0. A PE with bad arguments gives the reason, and all fail.
func (h *Heap) Malloc(size int, localErr error) (*Object, error) {
	sizes, err := backend.Exchange(h.team, size, localErr)
	for pe, other := range sizes {
		if other != sizes[0] {
			return nil, errs.New(errs.Size, "PE 0 asks for %d bytes and PE %d for %d; all must ask for the same", sizes[0], pe, other)
		}
	}
	switch {
	case err != nil || size == 0:
		return nil, err
	case size > math.MaxInt/4:
		return nil, errs.New(errs.NoMem, "%d bytes are more than any GPU has", size)
	}
	o, err := h.place(size)
	if err != nil {
		return nil, err
	}
	// No PE may put to the object before every copy is zero.
	if err := h.team.Agree(h.device.Zero(o.Address(), size)); err != nil {
		return nil, cmp.Or(err, h.Free(o, nil))
	}
	return o, nil
}

// byAge is the segments in an order that is the same on every PE, as that of their addresses is not.
func (h *Heap) byAge() []*segment {
	return slices.SortedFunc(slices.Values(h.segments), func(a, b *segment) int { return cmp.Compare(a.id, b.id) })
}

// place takes room in the oldest segment that has it.
func (h *Heap) place(size int) (*Object, error) {
	for _, s := range h.byAge() {
		if o := h.take(s, size); o != nil {
			return o, nil
		}
	}
	s, err := h.grow(size)
	if err != nil {
		return nil, err
	}
	return h.take(s, size), nil
}

func (h *Heap) take(s *segment, size int) *Object {
	offset, ok := s.holes.Take(roundUp(size, alignment), alignment)
	if !ok {
		return nil
	}
	s.objects[offset] = &Object{heap: h, segment: s, offset: offset, size: size}
	return s.objects[offset]
}

// Free is collective, as Malloc is. The object may be nil. A segment that it leaves empty goes back to the driver.
func (h *Heap) Free(o *Object, localErr error) error {
	var mine place
	if o != nil && localErr == nil {
		mine, localErr = o.place(0), cmp.Or(o.Check(h), o.checkUnexposed())
	}
	places, err := backend.Exchange(h.team, mine, localErr)
	for pe, other := range places {
		if other != places[0] {
			return errs.New(errs.Buffer, "PEs 0 and %d give different objects; all must give the same", pe)
		}
	}
	if err != nil || o == nil {
		return err
	}
	s := o.segment
	o.freed.Store(true)
	if delete(s.objects, o.offset); len(s.objects) == 0 {
		return h.shrink(s)
	}
	s.holes.Add(extent.Range{Start: o.offset, End: o.offset + roundUp(o.size, alignment)})
	return nil
}

// place is a symmetric address.
type place struct {
	segment uint32
	offset  int
}

func (o *Object) place(offset int) place { return place{o.segment.id, o.offset + offset} }

// Port reaches pe's copy of o, from an offset on.
func (o *Object) Port(pe, offset int) Port { return Port{o.heap, pe, o.place(offset)} }

// PortAt reaches pe's copy of what this PE has at an address.
func (h *Heap) PortAt(pe int, address uintptr, size int) (Port, error) {
	s := h.segmentAt(address)
	if s == nil || uint(pe) >= uint(len(h.peers)) || size < 0 || size > s.size-int(address-s.base) {
		return Port{}, errs.New(errs.RMARange, "%d bytes at %#x of PE %d are outside the symmetric heap", size, address, pe)
	}
	return Port{h, pe, place{s.id, int(address - s.base)}}, nil
}
