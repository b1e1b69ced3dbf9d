package wire

import (
	"cmp"
	"sync/atomic"
	"unsafe"

	"github.com/oriel-rma/oriel/backend/internal/cma"
	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
)

// Port is an engine.Port whose operations the peer's runtime applies.
type Port struct {
	e      *Endpoint
	peer   int    // in the job
	rank   int    // the peer's in the region, for errors
	region uint32 // as the peer knows it
	// InRange says that no operation can be out of range. Puts may then be joined, since none can make another fail.
	InRange bool
	// Memory, if not nil, is another way to the peer's part, which is on this host; see rma_bypass.go.
	Memory *cma.Memory

	conn            *conn         // set at first use, before last is
	last, lastFetch atomic.Uint64 // the numbers of operations
	lockClient
	bypassState
}

// NewPort returns a port on the region that peer has registered under that id.
func (e *Endpoint) NewPort(peer, rank int, region uint32) *Port {
	return &Port{e: e, peer: peer, rank: rank, region: region}
}

// A ticket is an operation's number, shifted left, with this bit set if the operation fetches, or lends its buffer, and so needs a reply.
const fetches = 1

// lock takes the endpoint's lock, and returns the conn to the port's peer.
func (p *Port) lock() *conn {
	if p.e.lock(); p.conn == nil {
		p.conn = p.e.conn(p.peer)
	}
	return p.conn
}

// submit is the slow path of every operation. It issues t, and then waits if too much is queued.
// A small operation is batched unless now is set.
func (p *Port) submit(t *transfer, now bool) (ticket engine.Ticket, err error) {
	c := p.lock()
	batched, lent := c.issue(t), c.lends(t)
	if lent {
		c.askForLent(t.data)
	}
	if now || !batched || c.batchIsFull() || t.resultSize > copyLimit {
		c.push()
	} else {
		c.later()
	}
	if ticket = p.record(t.flags&wantsData != 0 || lent); !batched && ticket == 0 && t.size > 0 {
		ticket = engine.Ticket(t.number << 1)
	}
	isFull := c.out.operations.Len() >= maxQueued
	p.e.unlock()
	if isFull { // the queue holds consecutive numbers, so this waits until half of it has left
		err = c.await(forRoom.On(&c.firstUnsent), func() bool { return c.isSent(t.number - maxQueued/2) })
	}
	return ticket, err
}

// record makes the conn's last operation the port's, and returns its ticket if it is a fetch.
func (p *Port) record(isFetch bool) engine.Ticket {
	number := p.conn.issued
	if cpu.StoreRelease64(&p.last, number); !isFetch {
		return 0
	}
	cpu.StoreRelease64(&p.lastFetch, number)
	return engine.Ticket(number<<1 | fetches)
}

// aim makes t a put, a get or an accumulate on at. A dense datatype needs no definition,
// and only an accumulate needs to know what its elements are.
func (p *Port) aim(t *transfer, k kind, at engine.Span) *accessFrame {
	f := p.aimBytes(&t.frame, k, at.Offset, at.Bytes())
	if element := at.Type.Kind(); !at.Type.Dense() {
		t.derived, f.count = at.Type, at.Count
	} else if k == accumulateKind && element != kernel.Mixed {
		f.datatype, f.count = uint8(element), f.count/element.Size()
	}
	return f
}

func (t *transfer) fetchInto(result layout.Data, size int) {
	t.flags, t.result, t.resultSize = wantsData, result, size
}

// Put implements engine.Port.
func (p *Port) Put(at engine.Span, src layout.Data) (engine.Ticket, error) {
	if p.bypasses(at, src.Bytes()) && p.Memory.Put(at, src) {
		return 0, nil
	}
	if mem, ok := src.Contiguous(); ok && len(mem) <= copyLimit && at.Type.Dense() && at.Bytes() == len(mem) {
		c := p.lock()
		if p.extendLastPut(at.Offset, mem) {
			p.e.unlock()
			return 0, nil
		}
		if c.mayBatch() {
			f, payload := c.beginSmall(len(mem))
			p.aimBytes(f, putKind, at.Offset, len(mem))
			f.length = uint32(len(mem))
			move(payload, mem)
			return p.endSmall(f, layout.Data{}, 0, false), nil
		}
		p.e.unlock()
	}
	t := transfer{data: src, size: src.Bytes()}
	p.aim(&t, putKind, at)
	return p.submit(&t, false)
}

// extendLastPut joins a put to the batch's last frame, if that is a whole put of bytes and ends at offset.
func (p *Port) extendLastPut(offset int, mem []byte) bool {
	c := p.conn
	if c.lastOperation == notInBatch || !p.InRange {
		return false
	}
	f, end := as[accessFrame](frameAt(c.out.batch[c.lastOperation:])), len(c.out.batch)
	if f.offset+f.count != offset || f.region != p.region || f.kind != putKind || f.datatype != uint8(kernel.Uint8) {
		return false
	}
	isWholeAndLast := f.count == int(f.length) && c.lastOperation+frameSize+f.count == end
	if !isWholeAndLast || f.count+len(mem) > copyLimit || end+len(mem) > min(cap(c.out.batch), batchSize) {
		return false
	}
	f.count += len(mem)
	f.length, c.out.batch = uint32(f.count), c.out.batch[:end+len(mem)]
	move(c.out.batch[end:], mem)
	p.record(false) // the frame may be that of another port on the region
	if c.batchIsFull() {
		c.push() // or else the batch is already due to leave
	}
	return true
}

// Get implements engine.Port.
func (p *Port) Get(at engine.Span, dst layout.Data) (engine.Ticket, error) {
	size := at.Bytes()
	if p.bypasses(at, size) && p.Memory.Get(at, dst) {
		return 0, nil
	}
	if size <= copyLimit && at.Type.Dense() {
		if c := p.lock(); c.mayBatch() {
			f, _ := c.beginSmall(0)
			p.aimBytes(f, getKind, at.Offset, size)
			return p.endSmall(f, dst, size, false), nil
		}
		p.e.unlock()
	}
	var t transfer
	p.aim(&t, getKind, at)
	if t.fetchInto(dst, size); p.Memory != nil && size <= bodyLimit {
		t.repeatable = repeatable{p, at, false}
	}
	return p.submit(&t, false)
}

// Accumulate implements engine.Port.
func (p *Port) Accumulate(at engine.Span, op kernel.Op, src, result layout.Data) (engine.Ticket, error) {
	if p.bypasses(engine.Span{}, 0) && p.Memory.Accumulate(at, op, src, result) {
		return 0, nil
	}
	t := transfer{data: src, size: src.Bytes()}
	p.aim(&t, accumulateKind, at).op = op
	if result.Count != 0 {
		t.fetchInto(result, at.Bytes())
	}
	return p.submit(&t, false)
}

func (p *Port) atomic(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64, result unsafe.Pointer, byValue bool) (engine.Ticket, error) {
	if p.bypasses(engine.Span{}, 0) && p.Memory.Update(offset, op, k, operand, compare, result) {
		return 0, nil
	}
	if op == kernel.CompareSwap {
		operand.Hi = compare
	}
	size := 0
	if result != nil {
		size = k.Size()
	}
	fill := func(f *atomicFrame) {
		f.kind, f.region, f.offset, f.op, f.element, f.operand = atomicKind, p.region, offset, op, k, operand
	}
	if c := p.lock(); c.mayBatch() {
		f, _ := c.beginSmall(0)
		if fill(as[atomicFrame](f)); op != kernel.NoOp {
			c.lastAccumulate = c.issued + 1
		}
		return p.endSmall(f, layout.BytesAt(result, size), size, byValue), nil
	}
	p.e.unlock()
	t := transfer{operation: operation{byValue: byValue}}
	if fill(as[atomicFrame](&t.frame)); size > 0 {
		t.fetchInto(layout.BytesAt(result, size), size)
	}
	return p.submit(&t, byValue)
}

// Update implements engine.Port.
func (p *Port) Update(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64, result unsafe.Pointer) (engine.Ticket, error) {
	return p.atomic(offset, op, k, operand, compare, result, false)
}

// Fetch implements engine.Port. The reply goes to a message's buffer, because a stack can move while the reply is on its way.
func (p *Port) Fetch(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64) (kernel.Word, error) {
	p.e.lock()
	m := p.e.newMessage(p.peer, forReply)
	result := m.reserve(k.Size()).Ptr
	p.e.unlock()
	ticket, err := p.atomic(offset, op, k, operand, compare, result, true)
	if err == nil && ticket != 0 {
		err = p.Await(uint64(ticket))
	} else if err == nil {
		err = p.e.waiter.Polled() // it has bypassed the ring, so nothing has waited
	}
	// A live peer answers in a failed job too, and a program may be looping on a word that the failed rank was to change.
	if err = cmp.Or(err, p.e.waiter.Job.Err()); err != nil {
		return kernel.Word{}, err // the reply may yet come, so m is not reused
	}
	p.e.lock()
	defer p.e.unlock()
	m.recycle()
	if err := p.takeFault(uint64(ticket) >> 1); err != nil {
		return kernel.Word{}, err
	}
	return kernel.Load(result, k.Size()), nil
}
