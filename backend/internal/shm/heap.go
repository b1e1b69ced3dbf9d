package shm

import (
	"os"
	"slices"
	"sync"

	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/extent"
)

const (
	// Alignment is that of every block.
	Alignment = cpu.CacheLine

	// Each chunk is twice the last, between these sizes, so that peers map few.
	firstChunk, largestStep = 256 << 10, 256 << 20

	// A heap keeps the pages of its last few small blocks, since to give them back and fault them in takes longer than all else in a window's life.
	maxSpares, largestSpare, spareBytes = 8, 512 << 10, 1 << 20

	// A block's place in the free set is its chunk's index above this bit, and its offset below.
	offsetBits = 46
)

var pageSize = os.Getpagesize()

// Heap is one rank's allocator. Free memory is always zero, so allocating need not touch it.
type Heap struct {
	space *Space
	owner int
	limit int

	mu     sync.Mutex
	budget budget
	chunks []heapChunk
	free   extent.Set
	blocks map[int]block  // by address
	spares []extent.Range // freed, but not yet zero or in the free set; the oldest first
	step   int
}

type heapChunk struct {
	chunk
	room int // the size to which it can grow
}

type block struct {
	extent.Range
	size int // as it counts against the limit; a spare may be larger
	user bool
}

// New returns an empty heap. Limit bounds what all heaps of the space hold together; 0 means no bound.
func New(space *Space, owner, limit int) *Heap {
	return newHeap(space, owner, limit, firstLimits(), systemLimits)
}

func newHeap(space *Space, owner, heapLimit int, limits []limit, look func() []limit) *Heap {
	h := &Heap{space: space, owner: owner, limit: heapLimit, blocks: map[int]block{}, step: firstChunk}
	h.budget = budget{space: space, look: look, first: limits, credit: firstCredit}
	h.budget.enter(limits)
	space.heaps.Store(owner, h)
	return h
}

// Alloc returns size zeroed bytes. Only a Free with the same value of user takes them back.
func (h *Heap) Alloc(size int, user bool) ([]byte, error) {
	if size == 0 {
		return []byte{}, nil
	}
	if size >= 1<<(offsetBits-1) {
		return nil, errs.New(errs.NoMem, "%d bytes are more than any host has", size)
	}
	mem, prepare, err := h.alloc(size, user)
	if err != nil {
		return nil, err
	}
	prepare(mem)
	return mem, nil
}

// alloc leaves to prepare what takes long and needs no lock.
func (h *Heap) alloc(size int, user bool) (mem []byte, prepare func([]byte), err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	b := block{size: roundUp(size, Alignment), user: user}
	if committed := int(h.space.usage.Committed.Add(int64(b.size))); h.limit > 0 && committed > h.limit {
		err = errs.New(errs.NoMem, "%d more bytes would bring this host's ranks to %d; ORIEL_HEAP_LIMIT allows %d", b.size, committed, h.limit)
	} else if spare, ok := h.takeSpare(b.size); ok {
		b.Range, prepare = spare, func(mem []byte) { clear(mem) }
	} else {
		b.Range, err = h.takeNew(b.size)
		prepare = pagingOf(size, committed, h.budget.isApart())
	}
	if err != nil {
		h.space.usage.Committed.Add(-int64(b.size))
		return nil, nil, err
	}
	mem = h.bytes(b.Range)[:size:size]
	h.blocks[Address(mem)] = b
	return mem, prepare, nil
}

// takeSpare takes the latest spare that holds size bytes, and not twice as many.
func (h *Heap) takeSpare(size int) (extent.Range, bool) {
	for i, r := range slices.Backward(h.spares) {
		if length := r.End - r.Start; length >= size && length < 2*size {
			h.spares = slices.Delete(h.spares, i, i+1)
			return r, true
		}
	}
	return extent.Range{}, false
}

func (h *Heap) takeNew(size int) (extent.Range, error) {
	if err := h.budget.book(size); err != nil {
		return extent.Range{}, err
	}
	align := alignmentOf(size)
	start, ok := h.free.Take(size, align)
	if !ok && size >= hugePage { // A spare must not keep a large hole from being used.
		h.keepSpares(0)
		if start, ok = h.free.Take(size, align); !ok {
			start, ok = h.extendChunk(size)
		}
	}
	if !ok {
		var err error
		if start, err = h.addChunk(size); err != nil {
			h.budget.add(-size)
			return extent.Range{}, err
		}
	}
	return extent.Range{Start: start, End: start + size}, nil
}

// mostlyFree is the chunk that ends in the largest hole, of those whose latter half is free, and that hole.
func (h *Heap) mostlyFree() (index int, hole extent.Range) {
	for i, c := range h.chunks {
		r := h.free.EndingAt(i<<offsetBits + len(c.mem))
		if length := r.End - r.Start; length >= max(len(c.mem)/2, hugePage, hole.End-hole.Start) {
			index, hole = i, r
		}
	}
	return index, hole
}

// extendChunk takes size bytes from a hole that is too small, by making its chunk longer. Addresses are
// never given back, so a program that frees each window and asks for a larger one would otherwise run out of them.
func (h *Heap) extendChunk(size int) (start int, ok bool) {
	index, hole := h.mostlyFree()
	if hole.Start == hole.End {
		return 0, false
	}
	c := &h.chunks[index]
	id := c.id
	id.Size = roundUp(roundUp(offsetOf(hole.Start), hugePage)+size, hugePage)
	if id.Size <= c.id.Size || id.Size > c.room {
		return 0, false
	}
	mem, err := h.space.Create(id)
	if err != nil {
		return 0, false
	}
	c.chunk = chunk{id, mem}
	h.space.backing.place(mem)
	h.free.Add(extent.Range{Start: hole.End, End: index<<offsetBits + len(mem)})
	return h.free.Take(size, hugePage)
}

// addChunk takes size bytes from the start of a new chunk.
func (h *Heap) addChunk(size int) (start int, err error) {
	wanted := max(size, h.step)
	if _, hole := h.mostlyFree(); hole.End-hole.Start > size/2 { // Sizes are growing, and chunks can't.
		wanted = max(wanted, size+size/2)
	}
	c, err := h.space.addChunk(wanted, h.owner, true)
	if err != nil && size < wanted {
		c, err = h.space.addChunk(size, h.owner, true)
	}
	if err != nil {
		return 0, err
	}
	h.space.backing.place(c.mem)
	h.step = min(2*h.step, largestStep)
	start = len(h.chunks) << offsetBits
	h.chunks = append(h.chunks, c)
	h.free.Add(extent.Range{Start: start + size, End: start + len(c.mem)})
	return start, nil
}

// takeChunk books and makes a chunk that the heap does not divide.
func (h *Heap) takeChunk(size int) (ChunkID, []byte, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.budget.book(size); err != nil {
		return ChunkID{}, nil, err
	}
	c, err := h.space.addChunk(size, h.owner, false)
	if err != nil {
		h.budget.add(-size)
	}
	return c.id, c.mem, err
}

func offsetOf(place int) int { return place & (1<<offsetBits - 1) }

func (h *Heap) bytes(r extent.Range) []byte {
	return h.chunks[r.Start>>offsetBits].mem[offsetOf(r.Start):][:r.End-r.Start]
}

// Free takes back the block that mem starts, and reports whether there is one.
func (h *Heap) Free(mem []byte, user bool) bool {
	if cap(mem) == 0 {
		return true
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	b, ok := h.blocks[Address(mem)]
	if !ok || b.user != user {
		return false
	}
	delete(h.blocks, Address(mem))
	h.space.usage.Committed.Add(-int64(b.size))
	if b.End-b.Start > largestSpare {
		h.release(b.Range)
	} else {
		h.spares = append(h.spares, b.Range)
		h.keepSpares(min(spareBytes, h.budget.share()))
	}
	return true
}

// keepSpares releases all but the latest spares, which have at most that many bytes.
func (h *Heap) keepSpares(bytes int) {
	for i, r := range slices.Backward(h.spares) {
		if bytes -= r.End - r.Start; bytes < 0 || len(h.spares)-i > maxSpares {
			for _, old := range h.spares[:i+1] {
				h.release(old)
			}
			h.spares = slices.Delete(h.spares, 0, i+1)
			return
		}
	}
}

// release frees a block. It gives back those of its pages that lie wholly in the hole around it, and clears the rest of it.
func (h *Heap) release(b extent.Range) {
	defer h.budget.add(b.Start - b.End)
	hole := h.free.Add(b)
	pages := extent.Range{
		Start: max(b.Start&^(pageSize-1), roundUp(hole.Start, pageSize)),
		End:   min(roundUp(b.End, pageSize), hole.End&^(pageSize-1)),
	}
	if pages.Start >= pages.End {
		clear(h.bytes(b))
		return
	}
	clear(h.bytes(extent.Range{Start: b.Start, End: max(b.Start, pages.Start)}))
	clear(h.bytes(extent.Range{Start: min(b.End, pages.End), End: b.End}))
	h.space.backing.release(h.chunks[b.Start>>offsetBits].id.Start+offsetOf(pages.Start), h.bytes(pages))
}
