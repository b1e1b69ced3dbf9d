package profile

import (
	"time"

	"github.com/oriel-rma/oriel/internal/caller"
)

// longWait is more than a message takes, so a wait that long was for another rank's program.
const longWait = time.Millisecond

// awaited is a rank that a site has waited for.
type awaited struct {
	site *site
	peer int
}

// Wait is a wait under way. The zero Wait is one that does not count.
type Wait struct {
	site     *site
	start    time.Duration
	transfer bool
	slot     int // in waits.open, unless it is for a transfer
}

// waits is the time in which any goroutine of a rank waited for another rank.
type waits struct {
	open  []Wait // for a record made meanwhile, as in a job that hangs
	spare []int  // the slots of open that are free
	since time.Duration
	total time.Duration // up to since
}

func (w *waits) until(now time.Duration) time.Duration {
	if len(w.open) == len(w.spare) {
		return w.total
	}
	return w.total + max(now-w.since, 0)
}

func (w *waits) advance(now time.Duration) { w.total, w.since = w.until(now), max(now, w.since) }

// BeginWait begins a wait at the caller's site. One for a transfer needs no other rank's program, and counts as moving data.
func (r *Recorder) BeginWait(transfer bool) Wait {
	// A collective call knows its site already. Its waits lie deep, and a short job would notice a search of all their frames.
	fp, goroutine := caller.ThisFrame()
	s := r.collectiveSite(goroutine)
	if s == nil {
		s = r.siteOf(fp)
	}
	if s.Call == "" { // a goroutine of the library's own holds nobody up
		return Wait{}
	}
	w := Wait{site: s, start: r.now(), transfer: transfer}
	if transfer {
		return w
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	all := &r.waits
	if all.advance(w.start); len(all.spare) == 0 {
		all.spare, all.open = append(all.spare, len(all.open)), append(all.open, Wait{})
	}
	w.slot, all.spare = all.spare[len(all.spare)-1], all.spare[:len(all.spare)-1]
	all.open[w.slot] = w
	return w
}

// EndWait ends a wait for peer, which may be Nobody.
func (r *Recorder) EndWait(w Wait, peer int) {
	if w.site == nil {
		return
	}
	now := r.now()
	s, took := w.site, now-w.start
	if w.transfer {
		s.transfers.Add(1)
		s.blocked.Add(int64(took))
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waits.advance(now)
	r.waits.open[w.slot], r.waits.spare = Wait{}, append(r.waits.spare, w.slot)
	s.blocked.Add(int64(took))
	s.waits++
	if s.waiting += took; took >= longWait {
		s.longWaits++
		s.long += took
		r.long[awaited{s, peer}] += took
	}
	r.trace.add(Event{WaitEvent, s.index, peer, w.start, took})
}
