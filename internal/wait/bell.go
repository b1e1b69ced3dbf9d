package wait

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/oriel-rma/oriel/internal/cpu"
)

// Doorbell is the part of a rank's waiting that its host's other ranks see.
type Doorbell struct {
	program, service atomic.Uint32 // the words of two bells
	serviceIdle      atomic.Bool   // the service sleeps with no time limit
	watchers         atomic.Int32  // sleeping waits on user memory
	_                [cpu.CacheLine - 16]byte
	yielding         atomic.Int32 // waits that poll between yields; each looks again as it stops
	_                [cpu.CacheLine - 4]byte
}

// Door is a handle on a rank's Doorbell. Whoever changes what that rank may be
// waiting for makes the change, fences, and then calls one of its methods. None
// makes a system call unless someone sleeps.
type Door struct {
	state            *Doorbell
	program, service bell
}

// NewDoor returns the door of a rank in this process or, if shared, in any on
// this host. A rank in this process has just one Door, which all must use.
func NewDoor(state *Doorbell, shared bool) *Door {
	d := &Door{state: state}
	d.program.word, d.program.shared = &state.program, shared
	d.service.word, d.service.shared = &state.service, shared
	return d
}

// WakeWaiters wakes the rank's waiting goroutines.
func (d *Door) WakeWaiters() { d.program.ring() }

// Watched reports whether WakeWatchers has anyone to wake.
func (d *Door) Watched() bool { return d.state.watchers.Load() != 0 }

// WakeWatchers wakes those that wait on user memory.
func (d *Door) WakeWatchers() {
	if d.state.watchers.Load() != 0 {
		d.program.wake()
	}
}

// WakeIdleProgress makes sure that the rank's service polls within a nap.
func (d *Door) WakeIdleProgress() {
	if d.state.serviceIdle.Load() {
		d.wakeIdleService()
	}
}

func (d *Door) wakeIdleService() {
	if d.state.serviceIdle.Swap(false) {
		d.service.ring()
	}
}

// WakeAll wakes everyone, even if a ringer has died halfway through a ring.
func (d *Door) WakeAll() {
	for _, b := range [...]*bell{&d.program, &d.service} {
		b.word.Add(2)
		b.wakeSleepers()
	}
}

// WakeProgress has the rank's service poll now.
func (d *Door) WakeProgress() { d.service.ring() }

// WakePoller makes sure that someone in the rank polls now.
func (d *Door) WakePoller() {
	if d.state.yielding.Load() == 0 {
		d.service.ring()
	}
}

// A bell's word counts rings, and is odd while someone may sleep. A sleeper makes
// it odd, tests its condition and sleeps only while the word is unchanged; a
// ringer changes the condition and then moves an odd word on. So either the
// sleeper sees the condition or the ringer sees the sleeper.
//
// On a shared bell one goroutine sleeps in the kernel and wakes the others, which
// park in Go, or threads would run out.
type bell struct {
	word   *atomic.Uint32
	shared bool

	mu       sync.Mutex
	inKernel bool
	parked   pool[parking]
}

type parking struct {
	wake  chan struct{}
	timer *time.Timer
}

func newParking() parking {
	timer := time.NewTimer(forever)
	timer.Stop()
	return parking{wake: make(chan struct{}, 1), timer: timer}
}

const forever = 1000 * time.Hour

func (b *bell) ring() {
	if b.word.Load()&1 != 0 {
		b.wake()
	}
}

func (b *bell) wake() {
	// If the swap fails, another ringer got there first.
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

// listen registers a sleeper, and returns the ticket for sleep.
func (b *bell) listen() uint32 { return b.word.Or(1) | 1 }

// sleep returns once the bell has rung since listen, after the limit, or for no reason.
func (b *bell) sleep(ticket uint32, limit time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.word.Load() != ticket:
	case b.shared && !b.inKernel:
		b.inKernel = true
		b.mu.Unlock()
		futexWait(b.word, ticket, limit)
		b.mu.Lock()
		b.inKernel = false
		b.unparkAll()
	default:
		b.park(limit)
	}
}

func (b *bell) park(limit time.Duration) {
	entry := b.parked.take(newParking)
	p := &entry.value
	b.mu.Unlock()
	p.timer.Reset(limit)
	select {
	case <-p.wake:
		p.timer.Stop()
	case <-p.timer.C:
	}
	b.mu.Lock()
	b.parked.give(entry)
}

func (b *bell) unparkAll() {
	for _, entry := range b.parked.taken() {
		select {
		case entry.value.wake <- struct{}{}:
		default:
		}
	}
}

func (b *bell) prime() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.parked.give(b.parked.take(newParking))
}
