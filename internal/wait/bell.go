package wait

import (
	"sync"
	"sync/atomic"
	"time"
)

// A bell's word counts wake-ups, and is odd while someone may sleep. A sleeper makes
// it odd, tests its condition and sleeps only while the word is unchanged; a
// waker changes the condition and then moves an odd word on. So either the
// sleeper sees the condition or the waker sees the sleeper.
//
// On a shared bell one goroutine sleeps in the kernel and wakes the others, which
// park in Go, or threads would run out.
type bell struct {
	word   *atomic.Uint32
	shared bool

	mu       sync.Mutex
	inKernel bool
	parked   pool[struct{}]
}

const forever = 1000 * time.Hour

func (b *bell) wake() {
	if b.word.Load()&1 != 0 {
		b.advance()
	}
}

func (b *bell) advance() {
	// If the swap fails, another waker got there first.
	if v := b.word.Load(); v&1 != 0 && b.word.CompareAndSwap(v, v+1) {
		b.wakeSleepers()
	}
}

func (b *bell) wakeSleepers() {
	if b.shared {
		futexWake(b.word)
		return
	}
	b.mu.Lock()
	b.unparkAll()
	b.mu.Unlock()
}

// listen registers a sleeper, and returns the word's value for sleep.
func (b *bell) listen() uint32 { return b.word.Or(1) | 1 }

// sleep returns once the word is not the one that listen saw, after the limit, or for no reason.
func (b *bell) sleep(seen uint32, limit time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.word.Load() != seen:
	case b.shared && !b.inKernel:
		b.inKernel = true
		b.mu.Unlock()
		futexWait(b.word, seen, limit)
		b.mu.Lock()
		b.inKernel = false
		b.unparkAll()
	default:
		p := b.parked.take()
		b.mu.Unlock()
		p.park(limit, nil)
		b.mu.Lock()
		b.parked.give(p)
	}
}

func (b *bell) unparkAll() {
	for _, p := range b.parked.taken() {
		p.unpark()
	}
}
