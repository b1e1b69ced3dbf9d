//go:build ofi && cgo && linux

package fabric

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/fifo"
	"github.com/oriel-rma/oriel/internal/wait"
)

// maxPiece bounds an RMA operation, and with it how long a frame waits behind those of a link.
const maxPiece = 1 << 20

var forTransfer = wait.Reason{Text: "an RMA transfer to complete", Mode: wait.Transfer}

// errUnregistered says that a transfer has not started, and has to go as frames.
var errUnregistered = errors.New("the provider refuses to register the buffer")

// transfer is what has yet to start of a write or a read.
type transfer struct {
	verb         verb
	local        []byte
	remote       Remote
	registration *registration // of local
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
	if t.registration = c.borrow(t.local); t.registration == nil {
		return 0, errUnregistered
	}
	l.enqueue(t)
	if t.verb == write {
		if c.readsBack {
			c.packets.users++
			l.enqueue(transfer{read, c.sink, Remote{t.remote.Address + uint64(len(t.local)-1), t.remote.Key}, &c.packets})
		}
		l.lastWrite = l.numbered
	}
	l.use()
	l.advance()
	return l.numbered, nil
}

func (l *link) enqueue(t transfer) {
	l.numbered += uint64((len(t.local) + l.c.pieceSize - 1) / l.c.pieceSize)
	*l.waiting.Push() = t
}

// dequeue removes the first waiting transfer.
func (l *link) dequeue() {
	l.c.giveBack(l.waiting.Front().registration)
	l.waiting.Pop()
}

func (l *link) startPieces() {
	c := l.c
	for l.waiting.Len() > 0 && l.proven && l.started-l.ended.Load() < perPeer && len(c.sparePieces) > 0 {
		t, s := l.waiting.Front(), c.sparePieces.pop()
		n := min(len(t.local), c.pieceSize)
		l.started++
		t.registration.users++
		s.link, s.verb, s.bytes, s.registration, s.remote, s.piece = l, t.verb, t.local[:n], t.registration, t.remote, l.started
		if t.local, t.remote.Address = t.local[n:], t.remote.Address+uint64(n); len(t.local) == 0 {
			l.dequeue()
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
