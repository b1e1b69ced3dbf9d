package ring

import "github.com/oriel-rma/oriel/backend/internal/shm"

// To overwrite a line that is still in the reader's own cache, the writer has to take it from
// there, which makes a transfer three times slower. So a ring that has carried much moves to a bulk
// area wider than that cache. The reader makes one, and the writer marks the pieces that it puts
// there; if either can't have the memory, the ring stays as it is. What is still unread in the old
// area counts against the new one, so the books on room need not know of the move.
const (
	wideSize   = 2 << 20
	widenAfter = 1 << 20

	inWide = 1 << 30
)

// wideAreas is how many a host may have. They only buy speed, so together they get a small share of the memory.
func wideAreas(memory, ranks int) int { return min(memory/64/wideSize, max(16, ranks/8)) }

func (r *Reader) widen() {
	start, mem := r.makeWide()
	r.makeWide, r.wide = nil, mem
	r.progress.wideStart.Store(int64(start))
}

func (w *Writer) followReader() {
	start := int(w.progress.wideStart.Load())
	if start == 0 {
		return
	}
	if mem := w.mapWide(start); mem != nil {
		w.bulk, w.position, w.area = mem, 0, inWide
	}
	w.mapWide = nil
}

func (c *Transport) makeWide() (start int, mem []byte) {
	if int(c.host.WideAreas().Add(1)) > wideAreas(shm.TotalMemory(), len(c.ranks)) {
		return 0, nil
	}
	id, mem, err := c.host.Space.Grow(wideSize, c.self)
	if err != nil {
		return 0, nil
	}
	shm.Populate(mem)
	return id.Start, mem
}

func (c *Transport) mapWide(start, owner int) []byte {
	mem, err := c.host.Space.Map(shm.Location{Chunk: shm.ChunkID{Start: start, Size: wideSize, Owner: owner}}, wideSize)
	if err != nil {
		return nil
	}
	shm.Populate(mem)
	return mem
}
