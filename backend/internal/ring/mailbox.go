package ring

import (
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/host"
	"github.com/oriel-rma/oriel/internal/cpu"
)

// A rank owns a fixed number of cells, in which it sends to the peers that it has no ring to. It fills one and
// pushes it onto the reader's stack with a compare-and-swap, so a writer that is descheduled holds up nobody. The
// reader takes the whole stack at once, sorts it into a queue for each writer, and gives each cell back once it is read.
//
// Invariant: a cell is free exactly while its holder is 0, and taken minus returned is at least the number that are not.
const (
	cellSize = 2 << 10
	// The first cell's worth of each rank's share goes to its mailbox.
	cellCount = host.MailSize/cellSize - 1
)

// cellID is one more than a cell's index among all of the host's, so that 0 names none.
type cellID = uint32

type cell struct {
	next   cellID // the one below it on the stack, and later the one behind it in the queue
	length uint32
	bytes  [cellSize - 8]byte
}

// mailbox is the part of a rank's transport that its peers see.
type mailbox struct {
	top atomic.Uint32 // of the stack of cells that peers have sent
	_   [cpu.CacheLine - 4]byte

	offers [maxRings]offer
	_      [cpu.CacheLine - maxRings*16%cpu.CacheLine]byte

	returned  atomic.Uint32 // counts this rank's cells that readers have given back
	wantsRoom atomic.Bool
	holders   [cellCount + 1]atomic.Int32 // for each of this rank's cells, one more than its reader's index
	_         [cpu.CacheLine - (8+4*(cellCount+1))%cpu.CacheLine]byte
}

// queue is the cells that have come from one writer, oldest first.
type queue struct {
	first, last cellID
	offset      int // in the first
}

func (c *Transport) cell(id cellID) *cell { return &c.cells[id-1] }

// lent is how many of this rank's cells are with readers. Any goroutine may call it.
func (c *Transport) lent() int {
	returned := c.own.returned.Load() // first, so that the difference is never negative
	return int(c.taken.Load() - returned)
}

// census counts this rank's free cells, and those that p holds.
func (c *Transport) census(p *peer) (free, held int) {
	lent := c.lent()
	for i, left := 0, lent; i < cellCount && left > 0 && lent < cellCount; i++ {
		if holder := c.own.holders[i].Load(); holder != 0 {
			if left--; int(holder) == p.index+1 {
				held++
			}
		}
	}
	return cellCount - lent, held
}

// post sends what it can of head and body in cells. A reader gets a cell only while it holds at most half
// as many as are free, so that readers that are slow, or stopped, leave some for the others.
func (c *Transport) post(p *peer, head, body []byte) (n int) {
	free, held := c.census(p)
	for i := 0; len(head)+len(body) > 0 && free > 0 && 2*held <= free; free, held = free-1, held+1 {
		for c.own.holders[i].Load() != 0 { // the lowest, so that few pages are ever touched
			i++
		}
		c.taken.Add(1)
		c.stale[i].Store(false)
		c.own.holders[i].Store(int32(p.index + 1))
		id := cellID(c.self*cellCount + i + 1)
		next := c.cell(id)
		ofHead := copy(next.bytes[:], head)
		ofBody := copy(next.bytes[ofHead:], body)
		head, body, n, next.length = head[ofHead:], body[ofBody:], n+ofHead+ofBody, uint32(ofHead+ofBody)
		for next.next = p.box.top.Load(); !p.box.top.CompareAndSwap(next.next, id); {
			next.next = p.box.top.Load()
		}
	}
	return n
}

// collect moves the stack's cells to their writers' queues.
func (c *Transport) collect() {
	if c.own.top.Load() == 0 {
		return
	}
	c.hasUnread.Store(true)
	var oldest cellID
	for id := c.own.top.Swap(0); id != 0; {
		newer := c.cell(id)
		id, oldest, newer.next = newer.next, id, oldest
	}
	for id := oldest; id != 0; {
		p, arrived := c.peer(c.ranks[(id-1)/cellCount]), c.cell(id)
		if p.first == 0 {
			p.first = id
		} else {
			c.cell(p.last).next = id
		}
		if !p.listed {
			p.listed, c.unread = true, append(c.unread, p)
		}
		if p.last, id, arrived.next = id, arrived.next, 0; p.reader == nil {
			c.considerRing(p)
		}
		c.queued++
	}
}

// take reads from p's queue.
func (c *Transport) take(p *peer, into []byte) (n int) {
	for p.first != 0 && n < len(into) {
		id, front := p.first, c.cell(p.first)
		copied := copy(into[n:], front.bytes[p.offset:front.length])
		if n, p.offset = n+copied, p.offset+copied; p.offset < int(front.length) {
			break
		}
		p.first, p.offset = front.next, 0
		p.box.holders[(id-1)%cellCount].Store(0)
		p.box.returned.Add(1)
		if c.queued--; c.queued == 0 {
			c.hasUnread.Store(false)
		}
	}
	if n > 0 {
		wakeWriter(&p.box.wantsRoom, p.door)
	}
	return n
}

// wakeHolders is WakeReaders for cells.
func (c *Transport) wakeHolders(onlyStalled bool) {
	for i, left, woken := 0, c.lent(), int32(0); i < cellCount && left > 0; i++ {
		holder := c.own.holders[i].Load()
		if holder == 0 {
			continue
		}
		if left--; (!onlyStalled || c.stale[i].Swap(true)) && holder != woken {
			c.host.Door(int(holder - 1)).WakePoller()
			woken = holder
		}
	}
}
