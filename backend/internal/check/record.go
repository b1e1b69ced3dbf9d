package check

import (
	"cmp"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/race"
)

// This file is the origin's side of the ledger.

// maxPosted is how many queries a port sends before it waits for an answer.
const maxPosted = 256

// issueRecord fills in a record that has its access, and returns the timeline's count of changes.
func (p *port) issueRecord(r *record, k kernel.Kind) uint64 {
	changes := p.window.checker.timeline.releaseInto(&r.issued)
	r.kind, r.done, r.port, r.releases = k, r.issued.Tick, p.id, r.Mode.writes()
	return changes
}

// tell returns once the target has the records, and acquires from whoever has written the bytes of reads.
// A race is kept for the next flush to report.
func (p *port) tell(records []record, reads []run) error {
	w := p.window
	if to := w.sharedPart(p.rank); to.ledger != nil {
		if ask, err := p.tellShared(to, records, reads); !ask {
			return err
		}
		records = nil
	}
	c := w.checker
	p.posted.Store(0)
	a, err := c.ask(w.team.Member(p.rank), &query{window: w.id, records: records, reads: reads})
	if err != nil {
		return err
	}
	if p.keepRace(a.report); len(reads) > 0 {
		return c.acquireRead(a)
	}
	if w.replays && (p.rank == w.team.Rank() || w.ports[p.rank].mapped.Load()) {
		c.catchUp(c.timeline.current())
	}
	return nil
}

func (p *port) keepRace(report string) {
	if report != "" && p.race.CompareAndSwap(nil, new(errs.New(errs.RMAConflict, "%s", report))) {
		p.window.checker.unreported.Store(p, nil)
	}
}

// tellAhead makes sure that the target has an operation's one record before the operation, which is about to go there.
func (p *port) tellAhead(records []record) error {
	if w := p.window; p.inOrder && p.posted.Load() < maxPosted {
		w.checker.post(w.team.Member(p.rank), &query{window: w.id, records: records})
		p.posted.Add(1)
		return nil
	}
	return p.tell(records, nil)
}

// tellComplete sends the records of puts and gets that are about to be let go, unless they have been sent.
func (p *port) tellComplete(ops []*operation) error {
	if records := p.completeRecords(ops); len(records) > 0 {
		return p.tell(records, nil)
	}
	return nil
}

// tellAround is tellComplete and then flush, which lets the puts go. On a stream the two share one round trip.
func (p *port) tellAround(puts []*operation, flush func() error) error {
	w := p.window
	if !p.inOrder || w.replays {
		return cmp.Or(p.tellComplete(puts), flush())
	}
	records := p.completeRecords(puts)
	if len(records) == 0 {
		return flush()
	}
	p.posted.Store(0)
	asked := w.checker.begin(w.team.Member(p.rank), &query{window: w.id, records: records}, withNextFrame)
	failure := flush()
	a, err := w.checker.finish(asked)
	p.keepRace(a.report)
	return cmp.Or(err, failure)
}

// completeRecords returns the records that the target has yet to get, which are complete at a new tick.
func (p *port) completeRecords(ops []*operation) (records []record) {
	var done uint64
	for _, o := range ops {
		if o.told {
			continue
		}
		if done == 0 {
			done = p.window.checker.timeline.release().Tick
		}
		o.told, o.target.done = true, done
		records = append(records, o.target)
	}
	return records
}

// takeRace returns, once, a race of this port's operations.
func (p *port) takeRace() error {
	if p.posted.Load() != 0 {
		if err := p.tell(nil, nil); err != nil {
			return err
		}
	}
	if p.window.checker.finalizing.Load() {
		return nil
	}
	if report := p.race.Swap(nil); report != nil {
		p.window.checker.unreported.Delete(p)
		return *report
	}
	return nil
}

// Finalize keeps races from the flushes that Finalize makes, whose errors nobody gets. What it returns follows the job's last barrier.
func (c *Checker) Finalize() (ended func() error) {
	c.finalizing.Store(true)
	return c.finalized
}

// finalized replays what is left, and returns a race that no call has.
func (c *Checker) finalized() error {
	c.target.replayRest()
	c.acquire(nil)
	for p := range c.unreported.Range {
		if report := p.(*port).race.Swap(nil); report != nil {
			return *report
		}
	}
	return nil
}

// mayWrite is the record that goes ahead of a compare-and-swap: one that fails is a read.
func mayWrite(r record) record {
	r.Mode = atomicRead
	return r
}

func swapped(k kernel.Kind, old kernel.Word, compare uint64) bool {
	return (old.Lo^compare)<<(64-8*uint(k.Size())) == 0
}

// maxSources is how many sources of signalled puts wait for their replay.
const maxSources = 1024

// keepSources puts off the replay of puts that a signal has delivered. Their sources are the
// program's again after a flush, or once this rank has learnt anything, which may be that the signal was seen.
func (c *Checker) keepSources(replays []replay) {
	c.mu.Lock()
	c.sources = append(c.sources, replays...)
	full := len(c.sources) > maxSources
	c.mu.Unlock()
	if full {
		c.returnSources()
	}
}

func (c *Checker) returnSources() {
	if !race.Enabled {
		return
	}
	c.returning.Lock() // whoever finds none must still follow their stand-in
	defer c.returning.Unlock()
	c.mu.Lock()
	sources := c.sources
	c.sources = nil
	c.mu.Unlock()
	c.target.replayBuffers(sources)
}
