package check

import (
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/caller"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/race"
)

// A loop of one atomic by value needs only one record for as long as its rank's clock stands still, and no other
// record or rank comes to the target's ledger. Nobody can then know the record's tick, so that may stand for the repeats too.

// latestRecord identifies the last record that a ledger has had, or is 0 once another rank may have learnt its tick.
type latestRecord struct{ id atomic.Uint64 }

// rankBits leaves enough bits for a rank to tick ten million times a second for a week. After that it only repeats no record.
const rankBits = 21

func recordID(issued stamp) uint64 {
	if issued.Rank>>rankBits != 0 || issued.Tick>>(64-rankBits) != 0 {
		return 0
	}
	return issued.Tick<<rankBits | uint64(issued.Rank)
}

// visit says that a rank of the job enters records, or reads.
func (l *latestRecord) visit(from int, records []record) {
	if len(records) == 1 {
		l.id.Store(recordID(records[0].issued))
	} else if id := l.id.Load(); id != 0 && (len(records) > 0 || int(id%(1<<rankBits)) != from) {
		l.id.Store(0)
	}
}

// fetchKey is equal for atomics by value that have the same record but for its clock.
type fetchKey struct {
	site   *caller.Site
	offset int
	op     kernel.Op
	kind   kernel.Kind
}

// lastFetch is an atomic by value, and its record.
type lastFetch struct {
	fetchKey
	records [1]record
	runs    [1]run
	changes uint64        // of the rank's timeline, at the issue
	latest  *latestRecord // the target's
	id      uint64
}

// isLatest reports whether the target's ledger is as f left it.
func (f *lastFetch) isLatest() bool { return f.latest.id.Load() == f.id }

// repeated returns the port's last atomic by value, if its record may stand for this one.
func (p *port) repeated(key fetchKey) *lastFetch {
	if f := p.last.Load(); f != nil && f.fetchKey == key && f.changes == p.window.checker.timeline.changes.Load() && f.isLatest() {
		return f
	}
	return nil
}

// allowRepeats follows an atomic that has acquired all that it had to. In race builds each needs a snapshot of its own.
func (p *port) allowRepeats(f *lastFetch) {
	w := p.window
	if race.Enabled {
		return
	}
	if owner := w.checker.network.Sibling(w.team.Member(p.rank)); owner != nil {
		f.latest = owner.ledger.latest
	} else if part := w.ports[p.rank].shared.Load(); part != nil && part.ledger != nil && !p.inOrder {
		f.latest = &part.ledger.latest
	}
	if f.id = recordID(f.records[0].issued); f.latest != nil && f.id != 0 {
		p.last.Store(f)
	}
}
