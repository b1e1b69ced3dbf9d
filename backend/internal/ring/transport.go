// Package ring is the transport of the Copy engine, between the ranks of a host. Its memory is a fixed amount for each
// rank, whoever talks to whom. Any pair can talk at once, in cells that were mapped at start-up (mailbox.go). A
// rank's busiest writers move to a ring each, which is faster (offer.go, ring.go), and a few rings grow (wide.go).
package ring

import (
	"slices"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/host"
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Transport is a transport.Transport between the ranks of a host. It wakes its owner
// through the host's doors, which are always armed. It never fails.
type Transport struct {
	host  *host.Host
	self  int
	ranks []int   // in the job, by the host's index
	peers []*peer // by rank in the job less ranks[0], made when first needed

	boxes  []mailbox // by the host's index
	own    *mailbox
	cells  []cell
	unread []*peer // those whose queues may have cells
	queued int     // cells in all queues

	// These are what may be read without the caller's lock. Slices are replaced, not changed.
	hasUnread atomic.Bool            // queued is not 0
	taken     atomic.Uint32          // counts the cells that this rank has sent
	stale     [cellCount]atomic.Bool // WakeReaders has seen this cell since it was sent
	reading   atomic.Pointer[[]*Reader]
	writing   atomic.Pointer[[]*Writer]
}

// peer is both directions between this rank and another.
type peer struct {
	index int
	box   *mailbox
	door  *wait.Door

	queue
	listed   bool // it is in Transport.unread
	arrivals int  // cells from it
	reader   *Reader

	offersSeen      int
	offered, writer *Writer // the ring to it, once it is mapped and once it is in use
}

// New returns the transport of the host's rank self. Ranks lists the host's ranks in rising order.
func New(h *host.Host, self int, ranks []int) *Transport {
	c := &Transport{host: h, self: self, ranks: ranks, peers: make([]*peer, ranks[len(ranks)-1]-ranks[0]+1)}
	c.boxes, _ = shm.Carve[mailbox](h.Mail[:len(ranks)*cellSize], len(ranks))
	c.cells, _ = shm.Carve[cell](h.Mail[len(ranks)*cellSize:], len(ranks)*cellCount)
	c.own = &c.boxes[self]
	c.reading.Store(new([]*Reader))
	c.writing.Store(new([]*Writer))
	return c
}

func (c *Transport) peer(rank int) *peer {
	if p := c.peers[rank-c.ranks[0]]; p != nil {
		return p
	}
	return c.meet(rank)
}

func (c *Transport) meet(rank int) *peer {
	index, _ := slices.BinarySearch(c.ranks, rank)
	p := &peer{index: index, box: &c.boxes[index], door: c.host.Door(index)}
	c.peers[rank-c.ranks[0]] = p
	return p
}

// Write implements transport.Transport.
func (c *Transport) Write(rank int, head, body []byte, urgent bool) (n int, err error) {
	p := c.peer(rank)
	if n = c.write(p, head, body); n < len(head)+len(body) && p.writer == nil {
		c.own.wantsRoom.Store(true) // and look again, since a reader may just have missed it
		ofHead := min(n, len(head))
		n += c.write(p, head[ofHead:], body[n-ofHead:])
	}
	if n > 0 {
		announce(p.door, urgent)
	}
	return n, nil
}

func (c *Transport) write(p *peer, head, body []byte) (n int) {
	if p.writer == nil {
		if c.findOffer(p); p.offered == nil {
			return c.post(p, head, body)
		}
		if !c.moveToRing(p) {
			return 0
		}
	}
	if n = p.writer.write(head); n == len(head) && len(body) > 0 {
		n += p.writer.write(body)
	}
	return n
}

// Read implements transport.Transport.
func (c *Transport) Read(rank int, into []byte) (int, error) {
	p := c.peer(rank)
	if c.collect(); p.first != 0 {
		return c.take(p, into), nil
	}
	if p.reader == nil {
		return 0, nil
	}
	return p.reader.read(into), nil
}

// Rings is the ring from a rank and the one to it, for those who would use the bytes where they lie. Each is nil until
// the pair has one. While the first has bytes, Read has no others.
func (c *Transport) Rings(rank int) (*Reader, *Writer) {
	p := c.peer(rank)
	return p.reader, p.writer
}

// Ready implements transport.Transport.
func (c *Transport) Ready(ranks []int) []int {
	if c.collect(); len(c.unread) > 0 {
		c.unread = slices.DeleteFunc(c.unread, func(p *peer) bool {
			p.listed = p.first != 0
			return !p.listed
		})
		for _, p := range c.unread {
			ranks = append(ranks, c.ranks[p.index])
		}
	}
	for _, r := range *c.reading.Load() {
		if r.ready() {
			ranks = append(ranks, r.rank)
		}
	}
	return ranks
}

// Idle implements transport.Transport.
func (c *Transport) Idle() bool { return !c.HasCells() && c.FirstReady() == nil }

// HasCells reports whether bytes are waiting outside the rings. Any goroutine may call it.
func (c *Transport) HasCells() bool { return c.own.top.Load() != 0 || c.hasUnread.Load() }

// FirstReady is a ring that has bytes, or nil. Any goroutine may call it.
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
	c.wakeHolders(onlyStalled)
	for _, w := range *c.writing.Load() {
		read := w.progress.slots.Load()
		if read != w.sequence.Load() && (!onlyStalled || w.stalledAt.Swap(read) == read) {
			w.peer.WakePoller()
		}
	}
}

// Arm implements transport.Transport.
func (c *Transport) Arm() {}

// Close implements transport.Transport. Cells and rings go with the host's space.
func (c *Transport) Close() error { return nil }
