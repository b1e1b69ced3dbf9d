package profile

import (
	"slices"
	"time"
)

// EventKind is what a stretch of the trace shows.
type EventKind int

// The kinds. Where two events take the same time, the earlier kind holds the later.
const (
	FenceEpoch EventKind = iota
	AccessEpoch
	ExposureEpoch
	SharedEpoch
	ExclusiveEpoch
	CallEvent
	WaitEvent
)

// Event is a stretch of a rank's time.
type Event struct {
	Kind            EventKind
	Site, Peer      int
	Start, Duration time.Duration
}

const (
	// A rank keeps mostEvents, unless that would give the job more than jobEvents; but at least fewestEvents.
	mostEvents, fewestEvents, jobEvents = 4096, 32, 1 << 17
	// shortestCall keeps out of the trace the calls of which only a sample is timed.
	shortestCall = 20 * time.Microsecond
)

// trace is a rank's longest events.
type trace struct {
	events   []Event
	room     int
	shortest time.Duration
}

func newTrace(ranks int) trace {
	const firstEvents = 64 // a short job needs no more, and so pays for no growth
	return trace{events: make([]Event, 0, firstEvents), room: min(max(jobEvents/ranks, fewestEvents), mostEvents)}
}

func (t *trace) add(e Event) {
	if e.Duration < t.shortest {
		return
	}
	if len(t.events) == cap(t.events) { // append would allocate a dozen times on the way
		t.events = slices.Grow(t.events, min(3*len(t.events), t.room-len(t.events)))
	}
	if t.events = append(t.events, e); len(t.events) == t.room {
		t.thin()
	}
}

// thin drops the shorter half of the events, and keeps out any like them from now on.
func (t *trace) thin() {
	durations := make([]time.Duration, len(t.events))
	for i, e := range t.events {
		durations[i] = e.Duration
	}
	slices.Sort(durations)
	t.shortest = durations[len(durations)/2-1] + 1
	t.events = slices.DeleteFunc(t.events, func(e Event) bool { return e.Duration < t.shortest })
}
