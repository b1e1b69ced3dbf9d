package profile

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/oriel-rma/oriel/internal/caller"
)

// Recorder keeps one rank's profile. Any number of goroutines may use it at once.
type Recorder struct {
	identity  Identity
	start     time.Time
	clockCost time.Duration // of a reading
	local     Meter         // for calls that have no target

	recentCounters [512]atomic.Pointer[counter]

	mu          sync.Mutex
	offsets     []Offset
	sites       []*site
	byPlace     map[Place]*site
	byPosition  map[position]*site
	links       map[link]*link
	counters    map[counterKey]*counter
	waits       waits
	long        map[awaited]time.Duration // the time of long waits
	collectives collectives
	locks       map[lockKey]*LockUse
	trace       trace
}

// site is what is known of a place besides its counters. The recorder's lock guards it.
type site struct {
	Place
	index     int
	blocked   atomic.Int64 // the time of all its waits, those for transfers too
	transfers atomic.Int64 // the number of those
	waiting   time.Duration
	waits     int64 // those for another rank
	longWaits int64
	long      time.Duration // the time of those
}

// New starts a rank's clock.
func New(id Identity) *Recorder {
	r := &Recorder{
		identity: id, start: time.Now(), clockCost: time.Hour, trace: newTrace(id.Size),
		byPlace: map[Place]*site{}, byPosition: map[position]*site{}, links: map[link]*link{},
		counters: map[counterKey]*counter{}, locks: map[lockKey]*LockUse{}, long: map[awaited]time.Duration{},
	}
	for range 16 {
		before := r.now()
		r.clockCost = min(r.clockCost, r.now()-before)
	}
	r.local.Connect(r, Window{}, Route{Peer: Nobody})
	return r
}

// now is never 0, which stands for a call that is not timed.
func (r *Recorder) now() time.Duration { return time.Since(r.start) | 1 }

// siteOf is the site that the stack at fp leads to. It asks a counter that never counts, since those are found without the lock.
func (r *Recorder) siteOf(fp *caller.Frame) *site {
	p, _ := locate(fp, 0)
	return r.counterFor(counterKey{position: p, link: r.local.link}).site
}

// siteAt needs the lock.
func (r *Recorder) siteAt(p position) *site {
	s := r.byPosition[p]
	if s != nil {
		return s
	}
	place := Place{File: p.program.file, Line: p.program.line}
	if p.call != nil {
		place.Call = p.call.call
	}
	if s = r.byPlace[place]; s == nil {
		s = &site{Place: place, index: len(r.sites)}
		r.sites, r.byPlace[place] = append(r.sites, s), s
	}
	r.byPosition[p] = s
	return s
}

// Window stands for all windows that one site makes. The zero Window is none.
type Window struct{ made *site }

// Window is that of the constructor which the caller is in.
func (r *Recorder) Window() Window {
	fp, _ := caller.ThisFrame()
	return Window{r.siteOf(fp)}
}

func (w Window) index() int {
	if w.made == nil {
		return NoSite
	}
	return w.made.index
}

// Begin is Meter.Begin for a step that has no target and no window.
func (r *Recorder) Begin(k Kind) Span { return r.local.Begin(k, 0) }

// Called counts a public call whose steps don't tell how often it was made. R may be nil.
func (r *Recorder) Called() {
	if r != nil {
		r.called()
	}
}

func (r *Recorder) called() { r.Begin(Call).End() }
