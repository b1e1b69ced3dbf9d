//go:build ofi && cgo && linux

package fabric

import (
	"slices"
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/fifo"
	"github.com/oriel-rma/oriel/internal/wait"
)

// maxPiece bounds an RMA operation, and with it how much memory is registered for
// transfers at once, and how long a frame waits behind them.
const maxPiece = 1 << 20

var forTransfer = wait.Reason{Text: "an RMA transfer to complete", Mode: wait.Transfer}

// Remote is how peers name a place in registered memory.
type Remote struct{ Address, Key uint64 }

// Registration is memory that peers can write and read.
type Registration struct {
	Remote
	memory memory
}

// Register opens mem, which is not empty, to whoever knows its Remote, until Unregister or Close.
func (c *Transport) Register(mem []byte) (*Registration, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unusable != nil {
		return nil, c.unusable
	}
	r := &Registration{}
	if err := c.hold(&r.memory, mem, forPeers); err != nil {
		return nil, err
	}
	if r.Key = r.memory.key; c.virtual {
		r.Address = uint64(addressOf(mem))
	}
	return r, nil
}

// Unregister undoes Register. No peer may have a transfer under way there.
func (c *Transport) Unregister(r *Registration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unusable == nil {
		c.release(&r.memory)
	}
}

// transfer is what has yet to start of a write or a read.
type transfer struct {
	verb   verb
	local  []byte
	remote Remote
}

// transfers is a link's RMA. Transfers are cut into pieces, which are numbered from
// 1 and may complete in any order. A transfer is known by its last piece.
//
// Invariant: ended <= started <= ended+perPeer. All pieces up to ended are complete,
// and bit i of endedEarly says whether piece ended+1+i is.
type transfers struct {
	waiting           fifo.Queue[transfer]
	numbered, started uint64
	ended             atomic.Uint64
	endedEarly        uint64
	lastWrite         uint64
	stall             int // beats for which pieces have been under way, and none has ended
}

// issue starts t, or queues it, and returns its last piece.
func (l *link) issue(t transfer) (uint64, error) {
	c := l.c
	c.mu.Lock()
	defer c.unlock()
	if err := l.err(); err != nil {
		return 0, err
	}
	if c.unusable != nil {
		return 0, c.unusable
	}
	l.numbered += uint64((len(t.local) + c.pieceSize - 1) / c.pieceSize)
	if t.verb == write {
		l.lastWrite = l.numbered
	}
	*l.waiting.Push() = t
	l.use()
	l.advance()
	return l.numbered, nil
}

func (l *link) startPieces() {
	c := l.c
	for l.waiting.Len() > 0 && l.proven && l.started-l.ended.Load() < perPeer && len(c.sparePieces) > 0 {
		t, s := l.waiting.Front(), c.sparePieces.pop()
		n := min(len(t.local), c.pieceSize)
		if err := c.hold(s.memory, t.local[:n], forTransfers); err != nil {
			c.sparePieces.push(s)
			l.fail(err)
			return
		}
		l.started++
		s.link, s.verb, s.bytes, s.remote, s.piece = l, t.verb, t.local[:n], t.remote, l.started
		if t.local, t.remote.Address = t.local[n:], t.remote.Address+uint64(n); len(t.local) == 0 {
			l.waiting.Pop()
		}
		l.submit(s)
	}
}

func (l *link) endPiece(piece uint64) {
	ended := l.ended.Load()
	for l.endedEarly |= 1 << (piece - ended - 1); l.endedEarly&1 != 0; l.endedEarly >>= 1 {
		ended++
	}
	l.ended.Store(ended)
	l.silence, l.stall, l.c.completed = 0, 0, true
}

// isOver reports whether the pieces up to last are complete, or never will be.
func (l *link) isOver(last uint64) bool { return l.ended.Load() >= last || l.err() != nil }

// outcome is that of pieces that are over.
func (l *link) outcome(last uint64) error {
	if l.ended.Load() >= last {
		return nil
	}
	return l.err()
}

func (l *link) await(w *wait.Waiter, last uint64) error {
	if last == 0 {
		return nil
	}
	if err := w.Until(forTransfer, func() int { return l.peer }, func() bool { return l.isOver(last) }); err != nil {
		return err
	}
	return l.outcome(last)
}

// Transferring reports whether any RMA that this rank has issued is incomplete.
func (c *Transport) Transferring() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.open, func(l *link) bool { return !l.isOver(l.numbered) })
}

// AwaitWrites returns once all earlier RMA writes to peer are in its memory, so that no frame can overtake them.
func (c *Transport) AwaitWrites(w *wait.Waiter, peer int) error {
	var last uint64
	c.mu.Lock()
	l := c.links[peer]
	if l != nil {
		last = l.lastWrite
	}
	c.mu.Unlock()
	return l.await(w, last)
}
