package profile

import (
	"slices"
	"time"

	"github.com/oriel-rma/oriel/internal/caller"
)

// maxCollectives bounds the sets of ranks, and their uses, in a program that keeps making new ones.
const maxCollectives = 4096

// collectives is what tells which rank comes late to a collective call: the one that had most to do since the one before.
type collectives struct {
	sets   map[Members]*memberSet
	uses   map[collectiveKey]*CollectiveUse
	inside []openCall
}

// openCall is the collective call that a goroutine is in.
type openCall struct {
	goroutine uintptr
	site      *site
}

type memberSet struct {
	calls  int64
	leftAt time.Duration // by a clock that stands still while the rank waits
}

type collectiveKey struct {
	site *site
	Members
}

// CollectiveSpan is a collective call under way. The zero CollectiveSpan is a step of another.
type CollectiveSpan struct {
	Span
	goroutine uintptr
	set       *memberSet
	use       *CollectiveUse // nil past maxCollectives
	waiting   time.Duration  // the site's, at the start
}

// BeginCollective is Meter.BeginCollective for a call that has no window.
func (r *Recorder) BeginCollective(members Members) CollectiveSpan {
	return r.local.BeginCollective(members)
}

// BeginCollective begins a collective call among members. The same goroutine ends it.
func (m *Meter) BeginCollective(members Members) CollectiveSpan {
	r, all := m.recorder, &m.recorder.collectives
	_, goroutine := caller.ThisFrame()
	if r.collectiveSite(goroutine) != nil { // as when shmem's Close frees each team and window
		return CollectiveSpan{}
	}
	s := CollectiveSpan{Span: m.Begin(Collective, 0), goroutine: goroutine}
	r.mu.Lock()
	defer r.mu.Unlock()
	if goroutine != 0 {
		all.inside = append(all.inside, openCall{goroutine, s.counter.site})
	}
	if s.set, s.use = all.find(collectiveKey{s.counter.site, members}); s.use != nil {
		work := max(s.start-r.waits.until(s.start)-s.set.leftAt, 0)
		s.use.Calls++
		s.use.Work += work
		s.use.Squares += float64(work) * float64(work)
		s.waiting = s.counter.site.waiting
	}
	return s
}

// collectiveSite is that of the collective call that the goroutine is in, or nil.
func (r *Recorder) collectiveSite(goroutine uintptr) *site {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, call := range r.collectives.inside {
		if call.goroutine == goroutine {
			return call.site
		}
	}
	return nil
}

// find counts a call among the key's members.
func (all *collectives) find(key collectiveKey) (*memberSet, *CollectiveUse) {
	if all.sets == nil {
		all.sets, all.uses = map[Members]*memberSet{}, map[collectiveKey]*CollectiveUse{}
	}
	set, use := all.sets[key.Members], all.uses[key]
	if use == nil && len(all.uses) == maxCollectives {
		return nil, nil
	}
	if set == nil {
		set = new(memberSet)
		all.sets[key.Members] = set
	}
	if set.calls++; use == nil {
		use = &CollectiveUse{Members: key.Members, Number: set.calls}
		all.uses[key] = use
	}
	return set, use
}

// End ends the call, and returns the place and time of that, or the zero Mark for a step of another call.
func (s CollectiveSpan) End() Mark {
	if s.counter == nil {
		return Mark{}
	}
	r := s.counter.recorder
	now := r.now()
	r.mu.Lock()
	defer r.mu.Unlock()
	s.settle(now)
	r.collectives.inside = slices.DeleteFunc(r.collectives.inside, func(call openCall) bool { return call.goroutine == s.goroutine })
	if s.use != nil {
		s.use.Waiting += s.counter.site.waiting - s.waiting
		s.set.leftAt = now - r.waits.until(now)
	}
	return Mark{s.counter.site, now}
}
