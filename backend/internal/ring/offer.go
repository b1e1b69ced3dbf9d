package ring

import (
	"slices"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/shm"
)

// A reader makes a ring for a writer that sends it much, and offers it in its mailbox. The writer moves there once
// the reader has given back all its cells, which keeps the stream in order. If either can't have the memory, the pair
// goes on with cells.
const (
	maxRings = 8 // for each reading rank, which polls them all

	// Where there are not rings enough for every writer, one has to send this many cells first.
	cellsForRing = 64
)

type offer struct {
	start  int          // of the ring, in the host's space
	writer atomic.Int64 // one more than its index, or 0 if no ring is on offer here
}

// ringSize is that of each of a host's rings.
func ringSize(ranks int) int {
	if ranks > 16 {
		return 64 << 10
	}
	return 256 << 10
}

// ringsEach is how many each of a host's ranks may make. They only buy speed, so together they get a small share of the memory.
func ringsEach(memory, ranks int) int { return min(memory/16/ranks/ringSize(ranks), maxRings) }

// considerRing follows each cell from a writer that has no ring.
func (c *Transport) considerRing(p *peer) {
	due := cellsForRing
	if len(c.ranks) <= maxRings {
		due = 1
	}
	if p.arrivals++; p.arrivals != due {
		return
	}
	readers := *c.reading.Load()
	if len(readers) >= ringsEach(shm.TotalMemory(), len(c.ranks)) {
		return
	}
	id, mem, err := c.host.Space.Grow(ringSize(len(c.ranks)), c.self)
	if err != nil {
		return
	}
	p.reader = &Reader{ring: newRing(mem, p.door), rank: c.ranks[p.index], makeWide: c.makeWide}
	c.reading.Store(new(append(slices.Clip(readers), p.reader)))
	o := &c.own.offers[len(readers)]
	o.start = id.Start
	o.writer.Store(int64(p.index + 1))
}

// findOffer maps the ring that p has made for this rank, if that is new.
func (c *Transport) findOffer(p *peer) {
	for ; p.offersSeen < maxRings; p.offersSeen++ {
		o := &p.box.offers[p.offersSeen]
		writer, size := int(o.writer.Load()), ringSize(len(c.ranks))
		if writer == 0 {
			return
		}
		if writer != c.self+1 {
			continue
		}
		if mem, err := c.host.Space.Map(shm.Location{Chunk: shm.ChunkID{Start: o.start, Size: size, Owner: p.index}}, size); err == nil {
			p.offered = &Writer{ring: newRing(mem, p.door), mapWide: func(start int) []byte { return c.mapWide(start, p.index) }}
		}
	}
}

// moveToRing starts to use the ring on offer, unless p still holds cells.
func (c *Transport) moveToRing(p *peer) bool {
	if free, held := c.census(p); free == 0 || held > 0 {
		return false
	}
	p.writer = p.offered
	c.writing.Store(new(append(slices.Clip(*c.writing.Load()), p.writer)))
	return true
}
