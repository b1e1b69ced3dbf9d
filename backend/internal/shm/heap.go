package shm

import (
	"os"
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

	// Blocks between these sizes get their pages at once; larger ones may be meant as sparse.
	populateFrom, populateTo = 64 << 10, 64 << 20

	// The system is asked how much memory it has each time this much more is wanted.
	surveyEvery = 8 << 20

	// A block's place in the free set is its chunk's index above this bit, and its offset below.
	offsetBits = 46
)

var pageSize = os.Getpagesize()

// Heap is one rank's allocator. Free memory is always zero, so allocating need not touch it.
type Heap struct {
	space *Space
	owner int
	limit int

	mu         sync.Mutex
	chunks     []chunk
	free       extent.Set
	blocks     map[int]block // by address
	step       int
	unsurveyed int
}

type block struct {
	extent.Range
	user bool
}

// New returns an empty heap. Limit bounds what all heaps of the space hold together; 0 means no bound.
func New(space *Space, owner, limit int) *Heap {
	return &Heap{space: space, owner: owner, limit: limit, blocks: map[int]block{}, step: firstChunk}
}

// Alloc returns size zeroed bytes. Only a Free with the same value of user takes them back.
func (h *Heap) Alloc(size int, user bool) ([]byte, error) {
	if size == 0 {
		return []byte{}, nil
	}
	if size >= 1<<(offsetBits-1) {
		return nil, errs.New(errs.NoMem, "%d bytes are more than any host has", size)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	rounded := roundUp(size, Alignment)
	start, err := h.take(rounded)
	if err != nil {
		h.space.usage.Committed.Add(-int64(rounded))
		return nil, err
	}
	b := block{extent.Range{Start: start, End: start + rounded}, user}
	mem := h.bytes(b.Range)[:size:size]
	h.blocks[Address(mem)] = b
	if size >= populateFrom && size <= populateTo {
		Populate(mem)
	}
	return mem, nil
}

func (h *Heap) take(size int) (int, error) {
	if err := h.commit(size); err != nil {
		return 0, err
	}
	align := Alignment
	if size >= populateFrom {
		align = pageSize
	}
	if start, ok := h.free.Take(size, align); ok {
		return start, nil
	}
	id, mem, err := h.space.Grow(max(size, h.step), h.owner)
	if err != nil && size < h.step {
		id, mem, err = h.space.Grow(size, h.owner)
	}
	if err != nil {
		return 0, err
	}
	h.step = min(2*h.step, largestStep)
	start := len(h.chunks) << offsetBits
	h.chunks = append(h.chunks, chunk{id, mem})
	h.free.Add(extent.Range{Start: start + size, End: start + len(mem)})
	return start, nil
}

// commit books size bytes, and says if they are too many. The kernel would not:
// it grants a memfd any size, and kills the process that touches too much of it.
func (h *Heap) commit(size int) error {
	committed := int(h.space.usage.Committed.Add(int64(size)))
	if h.limit > 0 && committed > h.limit {
		return errs.New(errs.NoMem, "%d more bytes would bring this host's ranks to %d; ORIEL_HEAP_LIMIT allows %d",
			size, committed, h.limit)
	}
	if h.unsurveyed += size; h.unsurveyed < surveyEvery {
		return nil
	}
	total, available := systemMemory()
	if committed > total || size > available {
		return errs.New(errs.NoMem, "%d more bytes would bring this host's ranks to %d; it has %d for them, and %d available",
			size, committed, total, available)
	}
	h.unsurveyed = 0
	return nil
}

// TotalMemory is what the host and the cgroup have in all, as this process first found it.
var TotalMemory = sync.OnceValue(func() int {
	total, _ := systemMemory()
	return total
})

func (h *Heap) bytes(r extent.Range) []byte {
	offset := r.Start & (1<<offsetBits - 1)
	return h.chunks[r.Start>>offsetBits].mem[offset : offset+r.End-r.Start]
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
	h.space.usage.Committed.Add(-int64(b.End - b.Start))
	h.zero(b.Range, h.free.Add(b.Range))
	return true
}

// zero gives back those of the block's pages that lie wholly in the hole around it, and clears the rest of it.
func (h *Heap) zero(b, hole extent.Range) {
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
	start := h.chunks[b.Start>>offsetBits].id.Start + pages.Start&(1<<offsetBits-1)
	h.space.backing.release(start, h.bytes(pages))
}
