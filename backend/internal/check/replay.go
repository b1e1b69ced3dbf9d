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

// replayer is the part of a target that race builds use.
type replayer struct {
	awaited map[uint64]*awaited // by the id of the entry
	waiting map[backlogKey]*backlog
	due     []*awaited

	// A stand-in has to follow those on the same bytes, or the detector would report the pair.
	replayed   *interval.Tree[*standIn]
	serial     uint64
	remembered int
	floor      uint64 // a tick that follows all the stand-ins that have been forgotten
}

// awaited is an entry of the ledger that has yet to be replayed.
type awaited struct {
	access // its runs are addresses
	window *Window
	memory layout.Data // at its first byte; it keeps that memory from the collector
	issued stamp       // of the first record that it stands for
	done   uint64      // of the last
}

type backlogKey struct {
	window *Window
	origin int
}

// backlog is one origin's entries in one window that are not known to be complete.
type backlog struct {
	entries map[*awaited]struct{}
	known   uint64 // the origin's last tick that is known
}

// await has e, which stands for r, replayed once it is known to be complete. The owner's own
// operations that are complete at their issue leave its program no time to race with them.
func (t *target) await(w *Window, e *entry, r *record, memory layout.Data) {
	if !w.replays {
		return
	}
	if a := t.awaited[e.id]; a != nil {
		a.done = e.done
		return
	}
	if r.issued.Rank == w.checker.rank && e.done == r.issued.Tick {
		return
	}
	key := backlogKey{w, r.issued.Rank}
	b := t.waiting[key]
	if b == nil {
		b = &backlog{entries: map[*awaited]struct{}{}}
		insert(&t.waiting, key, b)
	}
	if e.done > b.known { // or else the program may already have gone on to use the bytes
		a := &awaited{access{By: r.By, Mode: r.Mode, Runs: appendShifted(nil, r.Runs, w.own.base), id: e.id}, w, memory, r.issued, e.done}
		insert(&t.awaited, e.id, a)
		b.entries[a] = struct{}{}
	}
}

// cancel returns the entry with an id, if that was awaited. Other builds leave the map alone, since their origins come here without the target's lock.
func (t *target) cancel(id uint64) *awaited {
	if !race.Enabled {
		return nil
	}
	a := t.awaited[id]
	if a != nil {
		delete(t.awaited, id)
		delete(t.waiting[backlogKey{a.window, a.issued.Rank}].entries, a)
	}
	return a
}

func (t *target) makeDue(id uint64) {
	if a := t.cancel(id); a != nil {
		t.due = append(t.due, a)
	}
}

// replayRest has the next catchUp replay every put and get. It leaves out
// atomics, whose stand-in would touch memory that the program may have unmapped.
func (t *target) replayRest() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, a := range t.awaited {
		if !a.Mode.atomic() {
			t.makeDue(id)
		}
	}
}

// catchUp replays the entries that are complete by now, which is the clock of the owner or of a rank that has mapped its memory.
func (t *target) catchUp(now stamp) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, b := range t.waiting {
		if now.at(key.origin) <= b.known || now.Rank != key.window.checker.rank && !slices.Contains(key.window.mappers, now.Rank) {
			continue
		}
		b.known = now.at(key.origin)
		for a := range b.entries {
			if a.done <= b.known {
				t.makeDue(a.id)
			}
		}
	}
	replays := make([]replay, len(t.due))
	for i, a := range t.due {
		replays[i] = a.replay()
	}
	t.due = nil
	t.run(replays)
}

func (a *awaited) replay() replay {
	w := a.window
	r := replay{
		access: &a.access, memory: a.memory, since: a.issued.at(w.checker.rank),
		place: func(bytes run) string { return w.placeAndMaker(w.offsets(bytes), w.team.Rank()) },
		remedy: "synchronise the two ranks between them, after a flush, an unlock or a quiet if the operation is first; " +
			"to poll, use win.Load, win.Await or the bridge's waits",
	}
	for _, rank := range w.mappers {
		if mapper := w.checker.network.Sibling(rank); mapper != nil {
			r.after = append(r.after, mapper.timeline.snapshot(a.issued.at(rank)))
		}
	}
	return r
}

// replayBuffers shows the detector that operations have owned their buffers until now.
func (t *target) replayBuffers(replays []replay) {
	if len(replays) > 0 {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.run(replays)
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
func (t *target) run(replays []replay) {
	if len(replays) == 0 {
		return
	}
	slices.SortFunc(replays, func(a, b replay) int { return cmp.Or(cmp.Compare(a.since, b.since), cmp.Compare(a.id, b.id)) })
	s := new(standIn)
	var accesses []race.Access
	for _, r := range replays {
		since := max(r.since, t.floor)
		after := t.follow(s, bounds(r.Runs), since, append(r.after, t.timeline.snapshot(since)))
		for _, bytes := range r.Runs {
			a := r.raceAccess(bytes)
			a.After, after = after, nil
			accesses = append(accesses, a)
		}
	}
	race.Replay(accesses, &s.token)
	if s.tick = t.timeline.current().Tick; t.remembered > maxReplayed {
		t.replayed, t.remembered, t.floor = nil, 0, t.timeline.release().Tick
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
func (t *target) follow(s *standIn, bytes run, since uint64, after []*race.Token) []*race.Token {
	for earlier := range t.replayed.All(bytes.Start, bytes.End) {
		if other := earlier.Value; other != s && other.tick >= since {
			after = append(after, &other.token)
		}
		if bytes.Start <= earlier.Start && earlier.End <= bytes.End { // whoever follows s follows that too
			t.replayed = t.replayed.Without(earlier.Start, earlier.ID)
			t.remembered--
		}
	}
	t.serial++
	t.replayed = t.replayed.With(interval.Entry[*standIn]{Start: bytes.Start, End: bytes.End, ID: t.serial, Value: s})
	t.remembered++
	return after
}
