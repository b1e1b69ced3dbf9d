package backend

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/errs"
)

// SymmetricHeap is one PE's view of shmem's memory: a list of regions, called segments, whose
// parts all have one size. A PE is a rank of the heap's team. An object lies at the same offset of
// the same segment on every PE, so the address of the caller's own copy names all the others.
//
// The invariant is that every PE has the same arenas, with the same holes. It holds because only
// Realloc changes them, after the PEs have compared their arguments, and the allocator is deterministic.
//
// Any number of goroutines may use a heap at once. Its errors are worded for users of shmembridge.
type SymmetricHeap struct {
	segments  segmentList // the arenas and the adopted windows
	team      *Team
	byDefault *Context
	contexts  contextSet
	freed     atomic.Bool
	first     Region // lasts as long as the heap

	// Only a goroutine that has entered a collective call on team touches these.
	arenas []*arena           // oldest first
	live   map[uintptr]object // by address
}

// NewSymmetricHeap is collective. The heap's collective calls are calls on t, which the caller still owns.
func NewSymmetricHeap(t *Team) (*SymmetricHeap, error) {
	h := &SymmetricHeap{team: t, live: map[uintptr]object{}}
	if err := h.grow(smallestArena, granule); err != nil {
		return nil, err
	}
	h.first, h.byDefault = h.arenas[0].region, h.newContext(t, nil, &t.rt.batch)
	h.first.Team().AtFinalize(func() { _ = h.FlushAll() }) // an error here is Finalize's too
	return h, nil
}

// Free is collective, and the caller has entered it on the heap's team and called FlushAll. Adopted windows stay as they are.
func (h *SymmetricHeap) Free() (err error) {
	h.freed.Store(true)
	for _, c := range h.contexts.all() {
		c.stop(errClosedPE)
	}
	h.segments.remove(func(*segment) bool { return true })
	for _, a := range h.arenas {
		err = cmp.Or(err, a.free())
	}
	h.arenas, h.live = nil, nil
	return err
}

var (
	errNilPE      = errs.New(errs.Comm, "the PE is nil; make one with Open")
	errClosedPE   = errs.New(errs.Comm, "the PE has been closed")
	errFreedWorld = errs.New(errs.Comm, "TeamWorld's communicator has been freed, by Free or by Finalize")
)

// Default is the default context, which shares the rank's batch with its windows.
func (h *SymmetricHeap) Default() *Context { return h.byDefault }

func (h *SymmetricHeap) check() error {
	switch {
	case !h.team.Freed():
		return nil
	case h.freed.Load():
		return errClosedPE
	}
	return errFreedWorld
}

// Realloc is every collective call on the heap, and call is its name. It returns a zeroed object of size bytes that
// starts with the contents of old, and frees old. Malloc has no old object, and Free a size of 0.
// It completes the earlier operations of every context, and includes a barrier. A local error on any PE makes it fail on all.
func (h *SymmetricHeap) Realloc(call string, old []byte, size, alignment int, localErr error) ([]byte, error) {
	if err := h.check(); err != nil {
		return nil, err
	}
	if err := h.team.EnterCollective(); err != nil {
		return nil, err
	}
	defer h.team.LeaveCollective()
	localErr = cmp.Or(localErr, h.FlushAll())
	if err := h.team.Announce(call); err != nil {
		return nil, err
	}
	from, err := h.objectAt(old)
	alignment = max(alignment, from.alignment, granule)
	if err := h.agree(from, size, alignment, cmp.Or(localErr, err)); err != nil {
		return nil, err
	}
	to, err := h.allocate(size, alignment)
	if err != nil {
		return nil, err
	}
	if copy(to.mem, from.mem) > 0 {
		err = h.team.observedBarrier() // or another PE's put to the new object could come before the copy
	}
	return to.mem, cmp.Or(err, h.deallocate(from))
}

// agree returns once every PE has given its arguments, with the same error on all if they differ.
func (h *SymmetricHeap) agree(old object, size, alignment int, localErr error) error {
	type arguments struct {
		size, alignment int
		old             objectName
	}
	all, err := exchange(h.team, arguments{size, alignment, old.objectName}, localErr)
	for _, alike := range all {
		switch first, pe, other := all[0].value, alike.lo, alike.value; {
		case other.size != first.size:
			return errs.New(errs.Size, "PE 0 asks for %d bytes and PE %d for %d; all must ask for the same", first.size, pe, other.size)
		case other.old != first.old:
			return errs.New(errs.Buffer, "PEs 0 and %d give different objects; all must give the same", pe)
		case other.alignment != first.alignment:
			return errs.New(errs.Arg, "PE 0 asks for an alignment of %d and PE %d for %d; all must ask for the same",
				first.alignment, pe, other.alignment)
		}
	}
	return err
}

// Adopt makes a window's region a segment of one object, until the region is freed, and returns this PE's copy.
// It is local. Every copy must be fit for elements of the alignment given.
func (h *SymmetricHeap) Adopt(r Region, alignment int) ([]byte, error) {
	team := r.Team()
	pes, ranks := h.team.members.Slice(), team.members.Slice()
	if team.rt != h.team.rt || !slices.Equal(slices.Sorted(slices.Values(ranks)), slices.Sorted(slices.Values(pes))) {
		return nil, errs.New(errs.Group, "the window is over ranks %v of its job; it must be over those of the PEs, %v", ranks, pes)
	}
	size := r.Part(0).Size
	for rank := range ranks {
		if other := r.Part(rank).Size; other != size {
			return nil, errs.New(errs.Size, "the window has %d bytes on rank 0 and %d on rank %d; a symmetric object has one size", size, other, rank)
		}
	}
	if r.Block() != nil && len(ranks) > 1 && size%alignment != 0 {
		return nil, errs.New(errs.Buffer, "the window's parts are %d bytes apart; for this element type that must be a multiple of %d", size, alignment)
	}
	s := newSegment(r, h.team)
	if size > 0 {
		s.objects.add(0, size)
		h.segments.add(s)
		if adoptable, ok := s.region.(interface{ adoptedBy(*SymmetricHeap) }); ok {
			adoptable.adoptedBy(h)
		}
	}
	return s.mem, nil
}
