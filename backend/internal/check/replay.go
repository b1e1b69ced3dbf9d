package check

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/oriel-rma/oriel/internal/interval"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/race"
)

// The race detector knows the program's loads and stores, but the runtime's own locks order nearly everything for it.
// So in race builds it never sees an operation move its bytes (see hiddenPort). It is shown a replay instead, by
// a stand-in: a goroutine that follows only what the memory's owner had done by the last tick that the origin knew.
//
// The replay comes late, when the owner learns that the operation is complete. Each load or store that races with the
// operation has then been made, and the detector reports it. Each later one follows the stand-in.
// An origin's buffers are replayed in the same way, when their operation gives them back.

// replay is one access of a stand-in.
type replay struct {
	*access             // its runs are addresses
	memory  layout.Data // at its first byte
	since   uint64      // the last tick of the owner's that it follows
	after   []*race.Token
	place   func(run) string
	remedy  string
}

// standIn is one that has finished. The owner's snapshots after tick follow it.
type standIn struct {
	token race.Token
	tick  uint64
}

// maxReplayed is how many replays a replayer remembers.
const maxReplayed = 1 << 13

// replayer is the part of a ledger that race builds use.
type replayer struct {
	waiting map[backlogKey]*backlog
	due     []*entry

	// A stand-in has to follow those on the same bytes, or the detector would report the pair.
	replayed   *interval.Tree[*standIn]
	remembered int
	floor      uint64 // a tick that follows all the stand-ins that have been forgotten
}

type backlogKey struct {
	window *Window
	origin int
}

func (e *entry) backlogKey() backlogKey { return backlogKey{e.window, e.issued.Rank} }

// backlog is one origin's entries in one window that are not known to be complete.
type backlog struct {
	entries map[*entry]struct{}
	known   uint64 // the origin's last tick that is known
}

// await has e replayed once it is known to be complete. The owner's own operations
// that are complete at their issue leave its program no time to race with them.
func (l *ledger) await(e *entry, issued stamp) {
	if !e.window.replays || e.awaited != nil || issued.Rank == e.window.checker.rank && e.done == issued.Tick {
		return
	}
	b := l.waiting[e.backlogKey()]
	if b == nil {
		b = &backlog{entries: map[*entry]struct{}{}}
		insert(&l.waiting, e.backlogKey(), b)
	}
	if e.done > b.known { // or else the program may already have gone on to use the bytes
		e.awaited, b.entries[e] = new(issued), struct{}{}
	}
}

func (l *ledger) cancel(e *entry) {
	if e.awaited != nil {
		delete(l.waiting[e.backlogKey()].entries, e)
		e.awaited = nil
	}
}

func (l *ledger) makeDue(e *entry) {
	if e.awaited != nil {
		due := *e
		l.due = append(l.due, &due)
		l.cancel(e)
	}
}

// replayRest has the next catchUp replay every put and get. It leaves out
// atomics, whose stand-in would touch memory that the program may have unmapped.
func (l *ledger) replayRest() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range l.waiting {
		for e := range b.entries {
			if !e.Mode.atomic() {
				l.makeDue(e)
			}
		}
	}
}

// catchUp replays the entries that are complete by now, which is the clock of the owner or of a rank that has mapped its memory.
func (l *ledger) catchUp(now stamp) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, b := range l.waiting {
		if now.at(key.origin) <= b.known || now.Rank != key.window.checker.rank && !slices.Contains(key.window.mappers, now.Rank) {
			continue
		}
		b.known = now.at(key.origin)
		for e := range b.entries {
			if e.done <= b.known {
				l.makeDue(e)
			}
		}
	}
	replays := make([]replay, len(l.due))
	for i, e := range l.due {
		replays[i] = e.replay()
	}
	l.due = nil
	l.run(replays)
}

func (e *entry) replay() replay {
	w := e.window
	r := replay{
		access: &e.access, memory: e.memory, since: e.awaited.at(w.checker.rank),
		place: func(bytes run) string { return w.ownPlace(w.offsets(bytes)) },
		remedy: "synchronise the two ranks between them, after a flush, an unlock or a quiet if the operation is first; " +
			"to poll, use win.Load, win.Await or the bridge's waits",
	}
	for _, rank := range w.mappers {
		if mapper := w.checker.network.Sibling(rank); mapper != nil {
			r.after = append(r.after, mapper.timeline.snapshot(e.awaited.at(rank)))
		}
	}
	return r
}

// replayBuffers shows the detector that operations have owned their buffers until now.
func (l *ledger) replayBuffers(replays []replay) {
	if len(replays) > 0 {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.run(replays)
	}
}

func (b *buffer) replay(since uint64) replay {
	start, owned := addressOf(b.data), b.access
	owned.Mode = read
	if b.Mode.writes() {
		owned.Mode = write
	}
	return replay{
		access: &owned, memory: b.data, since: since,
		place:  func(r run) string { return fmt.Sprintf("bytes %d..%d of its buffer", r.Start-start, r.End-start) },
		remedy: "leave a buffer alone until a flush, a quiet or its request has completed its operation",
	}
}

// run has one stand-in make the replays. It can't forget what it has followed, so those that follow least come first.
func (l *ledger) run(replays []replay) {
	if len(replays) == 0 {
		return
	}
	slices.SortFunc(replays, func(a, b replay) int { return cmp.Or(cmp.Compare(a.since, b.since), cmp.Compare(a.id, b.id)) })
	s := new(standIn)
	var accesses []race.Access
	for _, r := range replays {
		since := max(r.since, l.floor)
		after := l.follow(s, bounds(r.Runs), since, append(r.after, l.timeline.snapshot(since)))
		for _, bytes := range r.Runs {
			a := r.raceAccess(bytes)
			a.After, after = after, nil
			accesses = append(accesses, a)
		}
	}
	race.Replay(accesses, &s.token)
	if s.tick = l.timeline.current().Tick; l.remembered > maxReplayed {
		l.replayed, l.remembered, l.floor = nil, 0, l.timeline.release().Tick
	}
	for _, r := range replays {
		if i := slices.IndexFunc(accesses[:len(r.Runs)], func(a race.Access) bool { return a.Raced }); i >= 0 {
			fmt.Fprintf(os.Stderr, "oriel: in the race above, the goroutine from race.Replay stands in for %v, on %s; %s\n",
				r.By, r.place(r.Runs[i]), r.remedy)
		}
		accesses = accesses[len(r.Runs):]
	}
}

// follow notes that s touches some of bytes. It adds to after the earlier stand-ins there that the snapshot of since does not follow.
func (l *ledger) follow(s *standIn, bytes run, since uint64, after []*race.Token) []*race.Token {
	for earlier := range l.replayed.All(bytes.Start, bytes.End) {
		if other := earlier.Value; other != s && other.tick >= since {
			after = append(after, &other.token)
		}
		if bytes.Start <= earlier.Start && earlier.End <= bytes.End { // whoever follows s follows that too
			l.replayed = l.replayed.Without(earlier.Start, earlier.ID)
			l.remembered--
		}
	}
	l.serial++
	l.replayed = l.replayed.With(interval.Entry[*standIn]{Start: bytes.Start, End: bytes.End, ID: l.serial, Value: s})
	l.remembered++
	return after
}
