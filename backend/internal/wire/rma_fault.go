package wire

import (
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/internal/request"
)

// maxFaults bounds the memory that a peer's fault frames can take.
const maxFaults = 1 << 20

// faults is the range errors that a target has reported and no call has yet returned. The fault
// of a fetch is for whichever call completes that fetch first. Any other fault is for the next flush.
type faults struct {
	byRegion map[uint32]map[uint64]fault // and then by the fetch's number, or 0
	count    atomic.Int32
}

type fault struct {
	start, end int
	byValue    bool
}

func (c *conn) serveFault(f *faultFrame) error {
	if f.flags&wantsData == 0 {
		c.faults.add(f.region, 0, fault{start: f.start, end: f.end})
		return nil
	}
	r := c.findPending(f.replyID)
	if r == nil {
		return violation("a fault in place of a reply that was not asked for")
	}
	if !r.partial && !r.dropped { // every piece of a fetch has the same fault
		c.faults.add(f.region, r.number, fault{f.start, f.end, r.byValue})
	}
	c.advanceReply(r, r.left)
	return nil
}

func (all *faults) add(region uint32, number uint64, f fault) {
	if _, known := all.byRegion[region][number]; known || all.count.Load() >= maxFaults {
		return
	}
	if all.byRegion[region] == nil {
		all.byRegion[region] = map[uint64]fault{}
	}
	all.byRegion[region][number] = f
	all.count.Add(1)
}

// Finish implements request.Source. It returns, once, the error of a fetch that was out of range.
func (p *Port) Finish(ticket uint64) (request.Status, error) {
	if p.conn.faults.count.Load() == 0 || ticket&fetches == 0 {
		return request.Status{}, nil
	}
	p.e.lock()
	defer p.e.unlock()
	return request.Status{}, p.takeFault(ticket >> 1)
}

// flushFault drops the faults that are a flush's to report, and returns one of them.
func (p *Port) flushFault() (err error) {
	if p.last.Load() == 0 || p.conn.faults.count.Load() == 0 {
		return nil
	}
	p.e.lock()
	defer p.e.unlock()
	for number, f := range p.conn.faults.byRegion[p.region] {
		if !f.byValue {
			err = p.takeFault(number)
		}
	}
	return err
}

// takeFault drops a fault, and returns its error. In a failed job a rank frees a region without waiting for its
// origins, so a fault may be no fault of theirs. The target tells of the failure first, and that is then the error.
func (p *Port) takeFault(number uint64) error {
	all := &p.conn.faults
	f, ok := all.byRegion[p.region][number]
	if !ok {
		return nil
	}
	if delete(all.byRegion[p.region], number); len(all.byRegion[p.region]) == 0 {
		delete(all.byRegion, p.region)
	}
	all.count.Add(-1)
	if failure := p.e.config.Job.Failure(); failure != nil {
		return failure.Err()
	}
	return engine.NotAttached(p.rank, f.start, f.end)
}
