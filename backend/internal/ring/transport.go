// Package ring is the transport of the Copy engine: a ring in shared memory for each
// rank that writes to another on its host, made when it first does.
package ring

import (
	"slices"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/host"
	"github.com/oriel-rma/oriel/backend/internal/shm"
)

// Transport is a transport.Transport between the ranks of a host. It wakes its owner
// through the host's doors, which are always armed.
type Transport struct {
	host    *host.Host
	self    int
	ranks   []int          // in the job, by the host's index
	indexes []int32        // the reverse
	size    int            // of a ring
	callers *atomic.Uint32 // how many ranks have made a ring to this one

	writers  []*Writer // by the host's index
	readers  []*Reader
	broken   []error
	mayWiden int // so many more readers
	// These are what may be read without the caller's lock. Slices are replaced, not changed.
	seenCallers atomic.Uint32
	reading     atomic.Pointer[[]*Reader]
	writing     atomic.Pointer[[]*Writer]
}

// New returns the transport of the host's rank self. Ranks lists the host's ranks in rising order.
func New(h *host.Host, self int, ranks []int) *Transport {
	c := &Transport{
		host: h, self: self, ranks: ranks, callers: h.Callers(self), size: 256 << 10,
		mayWiden: wideAreas(shm.TotalMemory(), len(ranks)),
		indexes:  make([]int32, ranks[len(ranks)-1]-ranks[0]+1),
		writers:  make([]*Writer, len(ranks)), readers: make([]*Reader, len(ranks)), broken: make([]error, len(ranks)),
	}
	if len(ranks) > 16 {
		c.size = 64 << 10 // the number of rings can grow with the square of that of ranks
	}
	for index, rank := range ranks {
		c.indexes[rank-ranks[0]] = int32(index)
	}
	c.reading.Store(new([]*Reader))
	c.writing.Store(new([]*Writer))
	return c
}

func (c *Transport) index(rank int) int { return int(c.indexes[rank-c.ranks[0]]) }

// Write implements transport.Transport.
func (c *Transport) Write(peer int, head, body []byte, urgent bool) (n int, err error) {
	w := c.writers[c.index(peer)]
	if w == nil {
		if w, err = c.openWriter(c.index(peer)); err != nil {
			return 0, err
		}
	}
	if n = w.write(head); n == len(head) && len(body) > 0 {
		n += w.write(body)
	}
	if n > 0 {
		w.Announce(urgent)
	}
	return n, nil
}

func (c *Transport) openWriter(index int) (*Writer, error) {
	id, mem, err := c.host.Space.Grow(c.size, c.self)
	if err != nil {
		return nil, err
	}
	w := &Writer{ring: newRing(mem, c.host.Door(index)), mapWide: func(start int) []byte { return c.mapWide(start, index) }}
	c.writers[index] = w
	c.writing.Store(new(append(slices.Clip(*c.writing.Load()), w)))
	c.host.Ring(index, c.self).Store(int64(id.Start))
	c.host.Callers(index).Add(1)
	return w, nil
}

// Read implements transport.Transport.
func (c *Transport) Read(peer int, p []byte) (int, error) {
	r := c.readers[c.index(peer)]
	if r == nil {
		return 0, c.broken[c.index(peer)]
	}
	return r.read(p), nil
}

// Reader is the ring from peer, for those who would use its bytes where they lie; nil until Ready has named peer.
func (c *Transport) Reader(peer int) *Reader { return c.readers[c.index(peer)] }

// Writer is the ring to peer; nil until the first Write.
func (c *Transport) Writer(peer int) *Writer { return c.writers[c.index(peer)] }

// Ready implements transport.Transport.
func (c *Transport) Ready(peers []int) []int {
	if callers := c.callers.Load(); callers != c.seenCallers.Load() {
		peers = c.openReaders(peers)
		c.seenCallers.Store(callers)
	}
	for _, r := range *c.reading.Load() {
		if r.ready() {
			peers = append(peers, r.rank)
		}
	}
	return peers
}

// openReaders maps the rings that are new, and appends the peers whose rings it can't.
func (c *Transport) openReaders(failed []int) []int {
	for index, rank := range c.ranks {
		start := int(c.host.Ring(c.self, index).Load())
		if start == 0 || c.readers[index] != nil || c.broken[index] != nil {
			continue
		}
		mem, err := c.host.Space.Map(shm.Location{Chunk: shm.ChunkID{Start: start, Size: c.size, Owner: index}}, c.size)
		if err != nil {
			c.broken[index], failed = err, append(failed, rank)
			continue
		}
		c.readers[index] = &Reader{ring: newRing(mem, c.host.Door(index)), rank: rank, makeWide: c.makeWide}
		c.reading.Store(new(append(slices.Clip(*c.reading.Load()), c.readers[index])))
	}
	return failed
}

// Idle implements transport.Transport.
func (c *Transport) Idle() bool { return !c.HasNewRing() && c.FirstReady() == nil }

// HasNewRing reports whether there is a ring that Ready has yet to see. Any goroutine may call it.
func (c *Transport) HasNewRing() bool { return c.callers.Load() != c.seenCallers.Load() }

// FirstReady is a ring that has bytes, or nil. It knows only the rings that Ready has seen. Any goroutine may call it.
func (c *Transport) FirstReady() *Reader {
	for _, r := range *c.reading.Load() {
		if r.ready() {
			return r
		}
	}
	return nil
}

// WakeReaders wakes the peers that have not read all we wrote; if onlyStalled, just those
// that have read nothing since the last call. Any goroutine may call it.
func (c *Transport) WakeReaders(onlyStalled bool) {
	for _, w := range *c.writing.Load() {
		read := w.progress.slots.Load()
		if read != w.sequence.Load() && (!onlyStalled || w.stalledAt.Swap(read) == read) {
			w.peer.WakePoller()
		}
	}
}

// Arm implements transport.Transport.
func (c *Transport) Arm() {}

// Close implements transport.Transport. The rings go with the host's space.
func (c *Transport) Close() error { return nil }
