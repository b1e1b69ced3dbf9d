package check

// link is the number of an entry, from 1. It gives the entry's place in the ring, until a later one has that.
type link uint64

const none link = 0

func (l *ledger) place(at link) int    { return int(at-1) & (l.capacity - 1) }
func (l *ledger) entry(at link) *entry { return &l.entries[l.place(at)] }

// known is what the origins of an entry knew when they issued its records. The last one's own tick is in the entry.
func (l *ledger) known(at link) clock {
	if l.shared {
		return l.clocks[l.place(at)*l.ranks:][:l.ranks]
	}
	return l.entry(at).known
}

func (l *ledger) setKnown(at link, c clock) {
	if l.shared {
		clear(l.known(at)[copy(l.known(at), c):])
	} else {
		l.entry(at).known = c
	}
}

func (l *ledger) raiseKnown(at link, c clock) {
	if known := l.known(at); l.shared {
		known.raise(c)
	} else {
		l.entry(at).known = known.join(c)
	}
}

// releaseTo joins to c the clock of an entry's issue.
func (l *ledger) releaseTo(c clock, at link) {
	e := l.entry(at)
	c.raise(l.known(at))
	c[e.origin] = max(c[e.origin], e.issued)
}

// oldest is the first entry that is still in the ring.
func (l *ledger) oldest() link { return max(l.newest, link(l.capacity)) - link(l.capacity) + 1 }

// dropBatch is how many old entries are dropped at a time, so that the clock which every read needs seldom changes.
const dropBatch = 64

// renew returns a vacant entry for none. It moves any other out of the older half of the ring, so
// most repeated records write no entry but their own, which matters when origins run on several cores.
func (l *ledger) renew(old link) link {
	if old != none && l.newest-old < link(l.capacity/2) {
		return old
	}
	return l.add(old)
}

// add moves old to the head of the ring, or adds a vacant entry there for none.
func (l *ledger) add(old link) link {
	e := entry{id: uint64(l.newest + 1)}
	if old != none {
		e = *l.entry(old)
		l.entry(old).runs = 0
	}
	l.newest++
	at := l.newest
	if n := l.place(at); n == len(l.entries) {
		extend(&l.entries, n+1)
	} else if l.oldest() > 1 && n%dropBatch == 0 {
		for i := range link(dropBatch) {
			l.drop(at + i)
		}
	}
	if *l.entry(at) = e; old == none {
		l.setKnown(at, nil)
	} else {
		l.setKnown(at, l.known(old))
		l.file(at, e.extent)
	}
	return at
}

// drop makes an entry vacant.
func (l *ledger) drop(at link) {
	e := l.entry(at)
	if e.runs == 0 {
		return
	}
	l.forgetClock(at)
	if e.runs = 0; l.target != nil {
		l.target.cancel(e.id)
	}
}

// forgetClock has every read acquire what an entry has released.
func (l *ledger) forgetClock(at link) {
	if l.entry(at).releases {
		l.releaseTo(l.forgotten, at)
		l.hasForgotten = true
	}
}

// dropWindow drops the entries of a window, which all come after since. It takes them out
// of the grid, or those of many windows at one address would fill a bucket.
func (l *ledger) dropWindow(window uint64, since link) {
	first := max(since+1, l.oldest())
	for at := l.newest; at >= first; at-- {
		e := l.entry(at)
		if bucket := l.bucketOf(e.bounds); *bucket == at {
			*bucket = e.next
		}
		if e.window == window {
			l.drop(at)
		}
	}
	for at := first; at <= l.newest; at++ {
		if e := l.entry(at); e.runs > 0 {
			l.file(at, e.extent)
		}
	}
}

func (l *ledger) runsOf(e *entry) []run {
	if e.runs == 1 {
		return []run{e.bounds}
	}
	return l.runs[e.firstRun:][:e.runs]
}

// keepRuns gives a new entry its runs. It drops the entries whose own are in the way, many at a time, since it has to look at all.
func (l *ledger) keepRuns(e *entry, runs []run) {
	if len(runs) == 1 {
		return
	}
	if l.nextRun+len(runs) > l.endOfFreeRuns {
		if l.nextRun+len(runs) > maxRuns {
			l.nextRun = 0
		}
		l.endOfFreeRuns = min(l.nextRun+max(len(runs), maxRuns/8), maxRuns)
		for at := l.oldest(); at <= l.newest; at++ {
			if other := l.entry(at); other.runs > 1 && int(other.firstRun) < l.endOfFreeRuns && l.nextRun < int(other.firstRun+other.runs) {
				l.drop(at)
			}
		}
	}
	extend(&l.runs, l.nextRun+len(runs))
	e.firstRun = int32(l.nextRun)
	l.nextRun += copy(l.runs[l.nextRun:], runs)
}
