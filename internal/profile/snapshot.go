package profile

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"
	"time"
)

// Record is what the rank has done so far. The program may go on meanwhile.
func (r *Recorder) Record() *Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.now()
	record := &Record{
		Identity: r.identity, Start: r.start.UnixNano(), Offsets: slices.Clone(r.offsets),
		Elapsed: now, Waiting: r.waits.until(now), Trace: slices.Clone(r.trace.events), Shortest: r.trace.shortest,
		Sites: make([]Site, 0, len(r.sites)), Locks: make([]LockUse, 0, len(r.locks)), Sizes: make([]int64, 0, bits.UintSize),
	}
	for _, s := range r.sites {
		record.Sites = append(record.Sites, s.record())
	}
	for key, took := range r.long {
		if 2*took > key.site.long {
			record.Sites[key.site.index].Awaited = key.peer
		}
	}
	r.addCounters(record)
	// Records are made while the program runs, so they allocate little: most sites have one use, and those share an array.
	firsts := make([]CollectiveUse, len(r.collectives.uses))
	for key, use := range r.collectives.uses {
		s := &record.Sites[key.site.index]
		if s.Collectives == nil {
			s.Collectives, firsts = firsts[:0:1], firsts[1:]
		}
		s.Collectives = append(s.Collectives, *use)
	}
	for _, use := range r.locks {
		record.Locks = append(record.Locks, *use)
	}
	for _, w := range r.waits.open {
		if w.site != nil {
			record.addOpenWait(w.site.index, w.start, now-w.start)
		}
	}
	return record
}

func (s *site) record() Site {
	return Site{
		Place: s.Place, Waiting: s.waiting, Moving: time.Duration(s.blocked.Load()) - s.waiting,
		LongWaits: s.longWaits, LongWaiting: s.long, Window: NoSite, Awaited: Nobody,
	}
}

func (r *Record) addOpenWait(site int, start, took time.Duration) {
	s := &r.Sites[site]
	s.Calls = max(s.Calls, 1)
	if s.Waiting += took; took >= longWait {
		s.LongWaits++
		s.LongWaiting += took
	}
	r.Trace = append(r.Trace, Event{WaitEvent, site, Nobody, start, took})
}

// addCounters sums the counters by site, by peer and by size.
func (r *Recorder) addCounters(record *Record) {
	type sums struct {
		moving  [kinds]time.Duration
		busiest int64 // the steps of the counter that gave the site its window
	}
	bySite, byPeer := make([]sums, len(r.sites)), map[Peer]Peer{}
	for _, c := range r.counters {
		steps, bytes, moving := c.totals()
		s, sum := &record.Sites[c.site.index], &bySite[c.site.index]
		s.Steps[c.kind] += steps
		s.Bytes += bytes
		sum.moving[c.kind] += moving
		if c.link.made != nil && steps > sum.busiest {
			s.Window, sum.busiest = c.link.index(), steps
		}
		if bytes == 0 {
			continue
		}
		if c.link.Indirect {
			s.Indirect += steps
		}
		if c.link.Ordinary {
			s.Ordinary += steps
		}
		record.Sizes = append(record.Sizes, make([]int64, max(c.class+1-len(record.Sizes), 0))...)
		record.Sizes[c.class] += steps
		key := Peer{Rank: c.link.Peer, Engine: c.link.Engine}
		peer := cmp.Or(byPeer[key], key)
		if c.kind == Get {
			peer.Fetched += bytes
		} else {
			peer.Sent += bytes
		}
		byPeer[key] = peer
	}
	record.Peers = slices.AppendSeq(make([]Peer, 0, len(byPeer)), maps.Values(byPeer))
	for i := range record.Sites {
		record.Sites[i].sumSteps(&bySite[i].moving, max(r.sites[i].waits, r.sites[i].transfers.Load()))
	}
}

// sumSteps finds a site's calls and time from its steps. Apart from collective calls, no call takes two steps of its most frequent kind.
// The calls of package req take no step, so they are known only by their waits.
func (s *Site) sumSteps(moving *[kinds]time.Duration, waits int64) {
	if s.Calls = cmp.Or(s.Steps[Call], s.Steps[Collective], slices.Max(s.Steps[:]), waits); s.Steps[Collective] > 0 {
		s.Moving += moving[Collective]
		return
	}
	for _, took := range moving {
		s.Moving += took
	}
}
