package check

import (
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/cpu"
)

// A loop of one atomic by value needs only one record for as long as its rank's clock stands still, and no other
// record or rank comes to the target's ledger. Nobody can then know the record's tick, so that may stand for the repeats too.

// latestRecord identifies the last record that a ledger has had, or is 0 once another rank may have learnt its tick.
type latestRecord struct{ id atomic.Uint64 }

// rankBits leaves enough bits for a rank to tick ten million times a second for a week. After that it only repeats no record.
const rankBits = 21

func recordID(issued *stamp) uint64 {
	if issued.Rank>>rankBits != 0 || issued.Tick>>(64-rankBits) != 0 {
		return 0
	}
	return issued.Tick<<rankBits | uint64(issued.Rank)
}

// visit says that a rank of the job enters records, or reads.
func (l *latestRecord) visit(from int, records []record) {
	if len(records) == 1 {
		cpu.StoreRelease64(&l.id, recordID(&records[0].issued))
	} else if id := l.id.Load(); id != 0 && (len(records) > 0 || int(id%(1<<rankBits)) != from) {
		l.id.Store(0)
	}
}

// isLatest reports whether the target's ledger is known to be as f left it.
func (f *fetch) isLatest() bool {
	id := recordID(&f.records[0].issued)
	return f.latest != nil && id != 0 && f.latest.id.Load() == id
}

// repeats reports whether the record of the port's last fetch may stand for a new one.
func (p *port) repeats(last *fetch, key fetchKey) bool {
	return last.fetchKey == key && last.changes == p.window.checker.timeline.changes.Load() && last.isLatest()
}
