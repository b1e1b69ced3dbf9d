package profile

import (
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/oriel-rma/oriel/internal/caller"
)

// Kind is what one step of a call does.
type Kind uint8

// The kinds. Those up to Send move bytes: Get from its peer, and the others to it.
const (
	Put Kind = iota
	Get
	Update // an accumulate that fetches nothing
	Fetch  // one that fetches, and may write
	Send
	Receive
	Flush
	Sync // any other call on an epoch
	Lock
	Collective // it holds all other steps of its call
	Call       // it only counts its call
	kinds
)

// Route is how a rank reaches a peer.
type Route struct {
	Peer     int
	Engine   string
	Indirect bool // the engine is not Direct
	Ordinary bool // it would be, if the peer's memory were in its heap
}

// link is a route to the windows of one site. A recorder has one of each, so a program may make any number of windows.
type link struct {
	Window
	Route
}

// Meter counts the steps on one target. Connect must come before any other call.
type Meter struct {
	recent   [kinds]atomic.Pointer[counter] // the last of each kind to time a step
	recorder *Recorder
	link     *link
}

// noCounter matches no step, so that an empty Meter needs no test of its own.
var noCounter = counter{size: -1}

// Connect says what m counts for.
func (m *Meter) Connect(r *Recorder, w Window, route Route) {
	for k := range m.recent {
		m.recent[k].Store(&noCounter)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	l := link{w, route}
	if r.links[l] == nil {
		r.links[l] = &l
	}
	m.recorder, m.link = r, r.links[l]
}

// counterKey is what the steps of a counter have in common.
type counterKey struct {
	goroutine uintptr // 0 if any may use it
	class     int     // of the size
	position
	link *link
	kind Kind
}

// counter counts steps. Only its own goroutine counts, so it needs no atomic instruction, which would cost as
// much as a small operation. The runtime gives the number of a goroutine that has ended to another, which then takes over.
type counter struct {
	left int64 // the steps before the next to be timed; the fast path writes nothing else
	// The fast path takes a step of this size, from this goroutine, with the program's return address at this depth.
	size, depth int
	owner, pc   uintptr
	counterKey

	due    int64 // the number of steps once none is left
	excess int64 // the bytes of all steps, less what they would be if each had had that size

	recorder *Recorder
	site     *site
	timed    int64         // the last step that was
	mean     time.Duration // of the last few that were
	moving   time.Duration // of the steps up to that one
}

const (
	// ownCounters is how many counters a rank makes before further goroutines share theirs, under the lock.
	ownCounters = 1 << 15
	// sampleEvery is how much time in a counter's steps goes by between two that are timed.
	sampleEvery = 100 * time.Microsecond
	maxUntimed  = 1024
	// outlier is how many times the mean a sample counts for at most. One that lost its core would be multiplied too.
	outlier = 128
)

// classOf is the least n for which size is at most 1<<n. A size of 0 has a class of its own.
func classOf(size int) int { return bits.Len(uint(size - 1)) }

// Span is a step under way. The zero Span is one that does not count.
type Span struct {
	counter *counter
	start   time.Duration // 0 if it is not timed
	blocked int64         // the site's, at the start
}

// Frame is where on its stack a goroutine has called Count. It is only compared: in a build
// that inlines nothing the frame is gone by then, and a step that can't find it never takes the fast path.
type Frame uintptr

// Count is the fast path of Begin. It counts a step that is like the last one of its kind to be
// timed, and is not due for timing itself. If it declines, the caller gives the frame to BeginAt.
func (m *Meter) Count(k Kind, size int) (at Frame, counted bool) {
	return count(unsafe.Pointer(&m.recent[k]), size)
}

// Begin counts a step of size bytes, at the caller's site.
func (m *Meter) Begin(k Kind, size int) Span {
	c := m.recent[k].Load()
	if at, counted := count(unsafe.Pointer(&c), size); !counted {
		return m.BeginAt(at, k, size)
	}
	return Span{counter: c}
}

// BeginAt is the slow path of Begin.
//
//go:norace
func (m *Meter) BeginAt(at Frame, k Kind, size int) Span {
	fp, goroutine := caller.ThisFrame()
	position, depth := locate(fp, at)
	c := m.recorder.counterFor(counterKey{goroutine, classOf(size), position, m.link, k})
	if !c.add(1, size) {
		return Span{counter: c}
	}
	if c.goroutine != 0 && depth > 0 {
		if c.size != size {
			c.resize(size)
		}
		if c.depth = depth; m.recent[k].Load() != c {
			m.recent[k].Store(c)
		}
	}
	return Span{c, m.recorder.now(), c.site.blocked.Load()}
}

// countPortable is count for the stack at fp. A counter that is in a Meter has a depth of at least 1.
//
//go:norace
func countPortable(c *counter, size int, fp *caller.Frame, goroutine uintptr) bool {
	if c.owner != goroutine || c.size != size || c.left <= 0 || c.pc != returnAddress(fp, c.depth) {
		return false
	}
	c.left--
	return true
}

//go:norace
func (c *counter) steps() int64 { return c.due - c.left }

// resize has the fast path take steps of another size. It takes the lock, so that no record sees half of the change.
//
//go:norace
func (c *counter) resize(size int) {
	c.recorder.mu.Lock()
	defer c.recorder.mu.Unlock()
	c.excess += c.steps() * int64(c.size-size)
	c.size = size
}

// add reports whether the step is to be timed.
//
//go:norace
func (c *counter) add(steps int64, size int) (due bool) {
	if c.goroutine == 0 {
		c.recorder.mu.Lock()
		defer c.recorder.mu.Unlock()
	}
	c.left -= steps
	c.excess += steps * int64(size-c.size)
	return c.left < 0
}

func (r *Recorder) counterFor(key counterKey) *counter {
	hash := mix(key.goroutine ^ key.program.pc<<8 ^ uintptr(unsafe.Pointer(key.link))<<3 ^ uintptr(key.class)<<4 ^ uintptr(key.kind))
	slot := &r.recentCounters[hash%uintptr(len(r.recentCounters))]
	if c := slot.Load(); c != nil && c.counterKey == key {
		return c
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.counters[key]
	if c == nil && len(r.counters) >= ownCounters {
		key.goroutine = 0
		c = r.counters[key]
	}
	if c == nil {
		c = &counter{counterKey: key, owner: key.goroutine, pc: key.program.pc, recorder: r, site: r.siteAt(key.position)}
		r.counters[key] = c
	}
	slot.Store(c)
	return c
}

// Undo takes back a step of size bytes that has done nothing.
func (s Span) Undo(size int) {
	if s.counter != nil {
		s.counter.add(-1, size)
	}
}

// End ends the step.
func (s Span) End() {
	if s.start != 0 {
		s.end()
	}
}

func (s Span) end() {
	r := s.counter.recorder
	now := r.now()
	r.mu.Lock()
	defer r.mu.Unlock()
	s.settle(now)
}

// settle accounts for a timed step, and for those before it that were not, and chooses the next. It needs the lock.
//
//go:norace
func (s Span) settle(now time.Duration) {
	c, r, took := s.counter, s.counter.recorder, now-s.start
	moving := max(took-r.clockCost-time.Duration(c.site.blocked.Load()-s.blocked), 0) // its waits have timed themselves
	typical := min(moving, outlier*(c.mean+1))
	if c.timed == 0 {
		typical, c.mean = moving, moving
	}
	steps := c.steps()
	c.moving += moving + typical*time.Duration(max(steps-c.timed-1, 0))
	c.mean += (typical - c.mean) / 4
	c.timed, c.left = steps, 0
	if gap := c.gap(); gap > 0 {
		c.left = rand.Int64N(2 * gap) // a fixed number could keep step with a batch
	}
	c.due = steps + c.left
	if took >= shortestCall && c.site.Call != "" {
		r.trace.add(Event{CallEvent, c.site.index, c.link.Peer, s.start, took})
	}
}

// gap is how many steps may go untimed from now on, on average. Locks and collective calls need all their times, and so does the trace.
func (c *counter) gap() int64 {
	if c.kind == Lock || c.kind == Collective || c.mean >= shortestCall {
		return 0
	}
	return min(int64(sampleEvery/(c.mean+1)), c.timed/8, maxUntimed)
}

// totals reads a counter whose goroutine may be at work. It needs the lock.
//
//go:norace
func (c *counter) totals() (steps, bytes int64, moving time.Duration) {
	steps = c.steps()
	return steps, steps*int64(c.size) + c.excess, c.moving + c.mean*time.Duration(max(steps-c.timed, 0))
}
