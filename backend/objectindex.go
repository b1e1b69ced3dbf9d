package backend

import (
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/cpu"
)

const (
	// Objects start at multiples of a granule, so no two share one, or a cache line.
	granule = cpu.CacheLine

	granulesPerLeaf = 256
	leafBytes       = granulesPerLeaf * granule
)

// objectIndex gives the end of the object at any offset of a segment in two loads, however
// many objects there are. It is a page table of two levels. The entries that one object covers
// entirely share one leaf, so a large object costs only a pointer for each leafBytes. Readers take no
// lock: the index has one writer, who changes only the granules of objects that nobody may be using.
type objectIndex []atomic.Pointer[leaf]

// leaf holds, for each granule, the end of the object there, or 0.
type leaf [granulesPerLeaf]atomic.Int64

func newObjectIndex(size int) objectIndex { return make(objectIndex, (size+leafBytes-1)/leafBytes) }

func (x objectIndex) end(offset uintptr) int {
	if l := x[offset/leafBytes].Load(); l != nil {
		return int(l[offset/granule%granulesPerLeaf].Load())
	}
	return 0
}

func (x objectIndex) add(start, end int) {
	var whole *leaf
	if end-start >= leafBytes {
		whole = new(leaf)
		for i := range whole {
			whole[i].Store(int64(end))
		}
	}
	x.fill(start, end, whole, end)
}

func (x objectIndex) remove(start, end int) { x.fill(start, end, nil, 0) }

// fill puts whole in place of the leaves that start..end covers, and value in its other granules.
func (x objectIndex) fill(start, end int, whole *leaf, value int) {
	for at := start; at < end; {
		entry := &x[at/leafBytes]
		if at%leafBytes == 0 && end-at >= leafBytes {
			entry.Store(whole)
			at += leafBytes
			continue
		}
		if entry.Load() == nil {
			entry.Store(new(leaf))
		}
		entry.Load()[at/granule%granulesPerLeaf].Store(int64(value))
		at += granule
	}
}
