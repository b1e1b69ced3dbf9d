package memory

import (
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/wait"
)

const guardStripes = 8

// Guard makes accumulates on one rank's memory atomic against each other. It
// lives in shared memory and belongs to the memory, not to a window, so that
// overlapping windows and symmetric objects agree.
//
// A single aligned element takes a hardware atomic while it holds a stripe, one of several
// flags on cache lines of their own. All else
// takes the writer lock, waits for the stripes to empty and uses plain loads and
// stores. Each side announces itself with an atomic write before it reads the
// other's word, so at least one of them sees the other, and a stripe's holder gives way.
// A mere read needs no stripe: it stands if no writer held the lock before it or came since.
// A large accumulate gives way between its pieces, so nobody waits for the whole of it.
type Guard struct {
	writer  atomic.Uint32 // counts locks and unlocks, so it is odd while held
	waiting atomic.Int32
	_       [cpu.CacheLine - 8]byte
	stripes [guardStripes]struct {
		busy atomic.Uint32
		_    [cpu.CacheLine - 4]byte
	}
}

// Guards is the guards of some memory, in the host's order. Only an access that
// spans attachments can have more than one.
type Guards []*Guard

func (g *Guard) locked() bool { return g.writer.Load()&1 != 0 }

func (g *Guard) tryLock() bool {
	turn := g.writer.Load()
	return turn&1 == 0 && g.writer.CompareAndSwap(turn, turn+1)
}

// TryRead reads an element, unless a writer is at work.
func (g *Guard) TryRead(element *atomic.Uint64) (value uint64, ok bool) {
	turn := g.writer.Load()
	value = element.Load()
	return value, turn&1 == 0 && g.writer.Load() == turn
}

// TryEnter returns the stripe, now held, or nil.
func (g *Guard) TryEnter(stripe uint) *atomic.Uint32 {
	busy := &g.stripes[stripe%guardStripes].busy
	if !busy.CompareAndSwap(0, 1) {
		return nil
	}
	if g.locked() {
		busy.Store(0)
		return nil
	}
	return busy
}

func (g *Guard) enter(stripe uint, w *wait.Waiter) (busy *atomic.Uint32, err error) {
	g.waiting.Add(1)
	defer g.waiting.Add(-1)
	err = w.SpinWithoutPolling(func() bool {
		if stripe++; !g.locked() {
			busy = g.TryEnter(stripe)
		}
		return busy != nil
	})
	return busy, err
}

// backOffRounds is how many rounds of a wait a writer lets those go first who were there before it.
const backOffRounds = 120

func (g *Guard) lock(w *wait.Waiter) error {
	if g.waiting.Load() != 0 || !g.tryLock() {
		rounds := 0
		err := w.SpinWithoutPolling(func() bool { rounds++; return rounds > backOffRounds || g.waiting.Load() == 0 })
		if err != nil {
			return err
		}
		g.waiting.Add(1)
		err = w.SpinWithoutPolling(g.tryLock)
		g.waiting.Add(-1)
		if err != nil {
			return err
		}
	}
	for i := range g.stripes {
		if busy := &g.stripes[i].busy; busy.Load() != 0 {
			if err := w.SpinWithoutPolling(func() bool { return busy.Load() == 0 }); err != nil {
				g.unlock()
				return err
			}
		}
	}
	return nil
}

func (g *Guard) unlock() { cpu.StoreRelease(&g.writer, g.writer.Load()+1) }

func (gs Guards) lock(w *wait.Waiter) error {
	for i, g := range gs {
		if err := g.lock(w); err != nil {
			gs[:i].unlock()
			return err
		}
	}
	return nil
}

// giveWay lets those who wait for one of the locked guards go first. After an error no guard is locked.
func (gs Guards) giveWay(w *wait.Waiter) error {
	for _, g := range gs {
		if g.waiting.Load() != 0 {
			gs.unlock()
			return gs.lock(w)
		}
	}
	return nil
}

func (gs Guards) unlock() {
	for _, g := range gs {
		g.unlock()
	}
}
