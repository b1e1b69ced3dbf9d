package symmetric

import (
	"cmp"
	"slices"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/gpu/internal/cuda"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/extent"
	"github.com/oriel-rma/oriel/internal/layout"
)

const (
	// MaxSegments bounds the table that kernels keep in constant memory.
	MaxSegments = 256
	// LockBytes is the size of the locks that a segment starts with. They are for elements that no atomic instruction fits.
	LockBytes = 1024

	// A new segment doubles the heap, within these sizes, unless its object needs more.
	page, largestStep = 2 << 20, 1 << 30
	// Objects are aligned as the driver's own allocations are.
	alignment = 256
)

// segment is an allocation of one size on every PE. It holds its locks, then
// the address of each PE's copy as this PE's kernels reach it, and then objects.
type segment struct {
	id      uint32 // the same on every PE
	base    uintptr
	size    int
	copies  []uintptr // by PE; 0 for one that is not mapped
	holes   extent.Set
	objects map[int]*Object // by offset
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }

// HeaderSize is the bytes of a segment that come before its objects.
func (h *Heap) HeaderSize() int { return roundUp(LockBytes+8*len(h.peers), alignment) }

// grow is collective. It adds a segment with room for an object, and where memory is short it tries smaller ones.
func (h *Heap) grow(object int) (*segment, error) {
	if len(h.segments) == MaxSegments {
		return nil, errs.New(errs.NoMem, "the heap has %d segments, which is the limit; allocate fewer and larger objects", MaxSegments)
	}
	total := 0
	for _, s := range h.segments {
		total += s.size
	}
	least := roundUp(h.HeaderSize()+object, page)
	for size := max(least, min(total, largestStep)); ; size = max(least, roundUp(size/2, page)) {
		s, err := h.addSegment(size)
		if err == nil || size == least || h.team.Runtime().Err() != nil { // the PEs' errors may differ, so none can decide
			return s, err
		}
	}
}

// export is what a PE tells the others of its copy of a segment.
type export struct {
	address uintptr // for ranks in its process
	handle  cuda.IPCHandle
}

func (h *Heap) addSegment(size int) (*segment, error) {
	s := &segment{size: size, copies: make([]uintptr, len(h.peers)), objects: map[int]*Object{}}
	mine, err := h.allocate(s)
	all, err := backend.Exchange(h.team, mine, err)
	if err == nil {
		err = h.team.Agree(h.mapCopies(s, all))
	}
	if err != nil {
		return nil, cmp.Or(err, h.release(s))
	}
	s.holes.Add(extent.Range{Start: h.HeaderSize(), End: size})
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastID++
	s.id, h.byID[h.lastID] = h.lastID, s
	h.segments = slices.Insert(h.segments, h.indexAbove(s.base), s)
	return s, nil
}

func (h *Heap) allocate(s *segment) (mine export, err error) {
	if s.base, err = h.device.Alloc(s.size); err != nil {
		return mine, err
	}
	mine.address = s.base
	if h.needsIPC() {
		mine.handle, err = h.device.Export(s.base)
	}
	return mine, explainIPC(err)
}

// needsIPC reports whether another process may map this PE's memory.
func (h *Heap) needsIPC() bool {
	if _, wholeJob := h.team.Runtime().Process(); wholeJob {
		return false
	}
	for pe := range h.peers {
		if pe != h.team.Rank() && h.team.Engine(pe) == backend.Direct {
			return true
		}
	}
	return false
}

func explainIPC(err error) error {
	if err == nil {
		return nil
	}
	return errs.New(errs.ClassOf(err), "device memory can't be shared between processes: %s; ORIEL_ENGINE=copy does without", errs.Detail(err))
}

// mapCopies maps the peers' copies of s, and writes its header.
func (h *Heap) mapCopies(s *segment, all []export) error {
	_, wholeJob := h.team.Runtime().Process()
	for pe, theirs := range all {
		var err error
		address := theirs.address
		switch {
		case !h.peers[pe].mapped:
			continue
		case wholeJob || pe == h.team.Rank():
			err = h.device.Share(address)
		default:
			address, err = h.device.Import(theirs.handle)
			err = explainIPC(err)
		}
		if err != nil {
			return err
		}
		s.copies[pe] = address
	}
	return h.Write(s.base, append(make([]byte, LockBytes), layout.BytesOf(s.copies)...))
}

// shrink is collective. It gives back a segment that no PE uses any more.
func (h *Heap) shrink(s *segment) error {
	h.forget(s)
	return h.release(s)
}

func (h *Heap) forget(s *segment) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.byID, s.id)
	h.segments = slices.DeleteFunc(h.segments, func(other *segment) bool { return other == s })
	for _, o := range s.objects {
		o.freed.Store(true)
	}
}

// release is collective, because CUDA requires every mapping to end before the memory is freed. And no
// PE leaves before all have freed: it might launch a kernel that waits for one whose free waits for that kernel.
func (h *Heap) release(s *segment) error {
	err := h.team.Agree(h.unmap(s))
	if s.base != 0 {
		err = cmp.Or(err, h.device.Release(s.base))
	}
	return h.team.Agree(err)
}

func (h *Heap) unmap(s *segment) (err error) {
	for _, address := range s.copies {
		if address != 0 {
			err = cmp.Or(err, h.device.Release(address))
		}
	}
	return err
}

// indexAbove is that of the first segment that starts above an address.
func (h *Heap) indexAbove(address uintptr) int {
	i, _ := slices.BinarySearchFunc(h.segments, address+1, func(s *segment, a uintptr) int { return cmp.Compare(s.base, a) })
	return i
}

// segmentAt is the segment whose copy on this PE holds an address, or nil.
func (h *Heap) segmentAt(address uintptr) *segment {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if i := h.indexAbove(address) - 1; i >= 0 && address-h.segments[i].base < uintptr(h.segments[i].size) {
		return h.segments[i]
	}
	return nil
}

// Extent is where this PE's copy of a segment lies.
type Extent struct {
	Base uintptr
	Size int
}

// Extents fills table with the segments in the order of their addresses, and returns their number. No collective method may be running.
func (h *Heap) Extents(table *[MaxSegments]Extent) int {
	for i, s := range h.segments {
		table[i] = Extent{s.base, s.size}
	}
	return len(h.segments)
}
