package profile

import "time"

// Mark is where and when an epoch began or ended. The zero Mark is none.
type Mark struct {
	site *site
	at   time.Duration
}

// Mark is the step's site, and the present time.
func (s Span) Mark() Mark { return Mark{s.counter.site, s.counter.recorder.now()} }

// Epoch adds an epoch to the trace, under the site that opened it.
func (r *Recorder) Epoch(kind EventKind, from, to Mark) {
	if from.site == nil || to.site == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trace.add(Event{kind, from.site.index, Nobody, from.at, to.at - from.at})
}

type lockKey struct {
	site      *site
	window    Window
	target    int
	exclusive bool
}

// Hold is a lock that the rank holds. The zero Hold is none.
type Hold struct {
	use             *LockUse
	asked, acquired time.Duration
}

// Acquired ends a step of the kind Lock, which has taken the lock of target or of EveryRank.
func (s Span) Acquired(target int, exclusive bool) Hold {
	c := s.counter
	r := c.recorder
	now := r.now()
	r.mu.Lock()
	defer r.mu.Unlock()
	s.settle(now)
	key := lockKey{c.site, c.link.Window, target, exclusive}
	use := r.locks[key]
	if use == nil {
		use = &LockUse{Site: c.site.index, Window: key.window.index(), Target: target, Exclusive: exclusive}
		r.locks[key] = use
	}
	use.Blocked += min(time.Duration(c.site.blocked.Load()-s.blocked), now-s.start) // other goroutines may add to the site's
	return Hold{use, s.start, now}
}

// Released ends a hold, and its epoch.
func (r *Recorder) Released(h Hold) {
	if h.use == nil {
		return
	}
	now, kind := r.now(), SharedEpoch
	r.mu.Lock()
	defer r.mu.Unlock()
	if h.use.Holding += now - h.acquired; h.use.Exclusive {
		kind = ExclusiveEpoch
	}
	r.trace.add(Event{kind, h.use.Site, h.use.Target, h.asked, now - h.asked})
}
