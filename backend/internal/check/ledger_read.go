package check

// reader is a rank that reads by an atomic, or by a wait.
type reader struct {
	now    stamp // some of what it knows
	learnt clock // nil until it has learnt anything
	// ask says that it has read bytes which no entry has written, and some rank has a mapping, whose stores leave no record.
	ask bool
}

// knows reports whether r has nothing to learn from an entry.
func (l *ledger) knows(r *reader, at link, e *entry) bool {
	origin := int(e.origin)
	if origin != r.now.Rank && e.issued > max(r.now.at(origin), r.learnt.at(origin)) {
		return false
	}
	return !e.takenOver || r.now.covers(l.known(at)) // its origin may have passed its tick on before it had learnt the rest
}

// clock is learnt, for a ledger to add to.
func (r *reader) clock(ranks int) clock {
	if r.learnt == nil {
		r.learnt = make(clock, ranks)
		copy(r.learnt, r.now.Known) // so that its timeline can take this clock as it is
	}
	return r.learnt
}

// read has r learn the clocks of the entries whose values it may see at these addresses.
func (l *ledger) read(bytes run, r *reader) {
	var written bool
	for _, at := range l.overlapping(bytes, new(few)) {
		written = l.readEntry(at, l.entry(at), bytes, r) || written
	}
	l.endRead(r, written)
}

// readEntry is read for one entry, and reports whether that may have written the bytes.
// A put that the owner has seen is complete for the owner, though its origin may have yet to learn of that.
func (l *ledger) readEntry(at link, e *entry, bytes run, r *reader) bool {
	if !e.releases || e.runs > 1 && !overlap([]run{bytes}, l.runsOf(e)) {
		return false
	}
	if !l.knows(r, at, e) {
		l.releaseTo(r.clock(l.ranks), at)
	}
	if r.now.Rank == l.owner && e.mode == write && e.seen == 0 {
		e.seen = l.target.saw(e)
	}
	return true
}

func (l *ledger) endRead(r *reader, written bool) {
	if l.hasForgotten && !r.now.covers(l.forgotten) {
		r.clock(l.ranks).raise(l.forgotten)
	}
	r.ask = r.ask || !written && l.mapped > 0
}
