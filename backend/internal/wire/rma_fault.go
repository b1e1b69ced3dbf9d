package wire

import (
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/engine"
)

// faults is the range errors that a peer has reported and no call has yet returned.
// A fetch's is for whichever call completes it first; the rest are for a flush.
type faults struct {
	byRegion map[uint32]map[uint64]fault // and then by the fetch's number, or 0
	count    atomic.Int32
}

type fault struct {
	start, end int
	byValue    bool
}

func (f *faults) note(h *header, seq uint64) {
	if _, known := f.byRegion[h.region][seq]; known || f.count.Load() >= maxFaults {
		return
	}
	if f.byRegion == nil {
		f.byRegion = map[uint32]map[uint64]fault{}
	}
	if f.byRegion[h.region] == nil {
		f.byRegion[h.region] = map[uint64]fault{}
	}
	f.byRegion[h.region][seq] = fault{h.offset, h.count, h.flags&byValue != 0}
	f.count.Add(1)
}

// fetchFault returns, once, the error of the operation with that ticket, if it is a fetch that was refused.
func (p *Port) fetchFault(ticket uint64) error {
	if p.conn.faults.count.Load() == 0 || ticket&fetches == 0 {
		return nil
	}
	p.e.lock()
	defer p.e.unlock()
	return p.takeFault(ticket >> 1)
}

// flushFault drops the errors that a flush answers for, and returns one of them.
func (p *Port) flushFault() (err error) {
	if p.conn.faults.count.Load() == 0 {
		return nil
	}
	p.e.lock()
	defer p.e.unlock()
	for seq, f := range p.conn.faults.byRegion[p.region] {
		if !f.byValue {
			err = p.takeFault(seq)
		}
	}
	return err
}

func (p *Port) takeFault(seq uint64) error {
	all := &p.conn.faults
	f, ok := all.byRegion[p.region][seq]
	if !ok {
		return nil
	}
	if delete(all.byRegion[p.region], seq); len(all.byRegion[p.region]) == 0 {
		delete(all.byRegion, p.region)
	}
	all.count.Add(-1)
	return engine.NotAttached(p.rank, f.start, f.end)
}
