package wire

// A target serves its ring on a goroutine, so one that keeps every P busy answers only when Go preempts
// something, after 10 ms or more. An origin on the same host need not wait for that, because package cma reaches the memory itself.
//
//	origin                                   target
//	get                    ---------->       does not read its ring
//	after 0.1 ms, reads the memory itself
//	later operations bypass the ring
//	                       <----------       reply, which is dropped
//	flush, as a probe      ---------->
//	                       <----------       a prompt reply, after which operations use the ring again
//
// A read that is in the ring can be repeated like that, since the target's copy of it does no harm. A write can't,
// so the first one to a busy target waits, and it is the length of that wait that starts the bypass.
// An operation bypasses the ring only if all before it are complete, which keeps their order.

import (
	"sync/atomic"
	"time"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/wait"
)

const (
	// patience is how long a read waits for its target. One that has a P, but has to be woken, answers sooner.
	patience = 100 * time.Microsecond
	// A write that takes longer than stall has waited for more than a nap of the progress goroutine.
	stall = 2 * time.Millisecond
	// A probe has been answered promptly if an operation finds the reply within prompt. So one is sent only
	// if operations are closer than that, as even those are that the kernel makes block by block.
	prompt = time.Millisecond
	// A contiguous transfer of singleCopySize bypasses the ring too, whose two copies would take longer. But from
	// sharedCopySize on they overlap well, and so are faster if the target has nothing else to do.
	singleCopySize, sharedCopySize = 32 << 10, 256 << 10
)

var forRead = wait.Reason{Text: forReply.Text, Mode: wait.Repoll | wait.Transfer}

// bypassState is what a port knows of a target on its host that may be busy.
type bypassState struct {
	stalled            atomic.Bool
	lastBypass, probed time.Time
}

// repeatable is a read that is in the ring, as its origin would make it itself.
type repeatable struct {
	port   *Port
	span   engine.Span
	atomic bool
}

// note fills r from a small frame that has just been built, if that only reads.
func (r *repeatable) note(p *Port, f *frame) {
	switch access, element := as[accessFrame](f), as[atomicFrame](f); {
	case f.kind == getKind:
		r.port, r.span.Offset, r.span.Shape = p, access.offset, layout.BytesAt(nil, access.count).Shape
	case f.kind == atomicKind && element.op == kernel.NoOp:
		r.port, r.span, r.atomic = p, engine.Element(element.offset, element.element), true
	}
}

// bypasses reports whether the next operation, which copies size bytes to or from at, is to go by cma.
func (p *Port) bypasses(at engine.Span, size int) bool {
	return (p.stalled.Load() || size >= singleCopySize) && p.mayBypass(at, size)
}

func (p *Port) mayBypass(at engine.Span, size int) bool {
	if p.Memory == nil || !p.Memory.Usable() {
		p.stalled.Store(false)
		return false
	}
	isFaster := size >= singleCopySize && at.Type.Dense() && (size < sharedCopySize || !p.Memory.Owner.Waiting())
	c := p.lock()
	defer p.e.unlock()
	return c.completed.Load() == c.issued && (isFaster || p.stalled.Load() && p.stillStalled(size))
}

// stillStalled ends the bypass if the last probe has been answered promptly, and may send another.
func (p *Port) stillStalled(size int) bool {
	c := p.conn
	c.serveNow()
	now, before := time.Now(), p.lastBypass
	switch p.lastBypass = now; {
	case c.pending.Len() > 0:
	case now.Sub(p.probed) < prompt || p.Memory.Owner.Polling():
		p.probed = time.Time{}
		p.stalled.Store(false)
	case c.hasOutput():
	case size >= sharedCopySize: // The next operation may come too late to judge the probe, so this one waits for it.
		for c.probe(); c.pending.Len() > 0 && time.Since(now) < patience; cpu.Pause() {
			c.serveNow()
		}
		p.stalled.Store(c.pending.Len() > 0)
	case now.Sub(before) < prompt:
		p.probed = now
		c.probe()
	}
	return p.stalled.Load()
}

// probe sends a flush that nothing waits for. No other reply is pending.
func (c *conn) probe() {
	c.issue(&transfer{frame: frame{header: header{kind: flushKind, flags: wantsAck}}})
	c.drop(c.pending.Front())
	c.push()
	c.e.rings.WakeReaders(false)
}

// serveNow is a poll of c alone, by the holder of the lock.
func (c *conn) serveNow() {
	if c.receiveSafely() {
		if c.hasOutput() {
			c.push()
		}
		c.e.waiter.Door.WakeWaiters()
	}
}

// drop counts the operation of r as complete, with no need of its reply. All before it are complete.
func (c *conn) drop(r *pendingReply) {
	r.dropped, r.data = true, layout.Data{}
	c.completed.Store(r.number)
}

// awaitCompletion is the conn's, except that it does not wait long for a read.
func (p *Port) awaitCompletion(number uint64) error {
	c := p.conn
	if p.Memory == nil {
		return c.awaitCompletion(number)
	}
	done := func() bool { return c.completed.Load() >= number }
	if done() || c.e.waiter.Spin(done) {
		return nil
	}
	return p.awaitBusyTarget(done)
}

// awaitBusyTarget is the rest of a wait for a target on this host that has not answered at once.
func (p *Port) awaitBusyTarget(done func() bool) error {
	start, c := time.Now(), p.conn
	shouldBeBrief := !c.hasBulk()
	if cost := c.costOfRepeating(); cost > 0 {
		if err := c.await(forRead, func() bool { return done() || time.Since(start) > patience+cost }); err != nil || done() {
			return err
		}
		c.repeatReads()
	}
	err := c.await(forReply.On(&c.completed), done)
	if shouldBeBrief && time.Since(start) > stall {
		p.stalled.Store(true)
	}
	return err
}

// hasBulk reports whether so much is on its way that a long wait for it says nothing about the target.
func (c *conn) hasBulk() bool {
	c.e.lock()
	defer c.e.unlock()
	return c.owed > bodyLimit || c.out.operations.Len() > 0
}

// nextRepeatable is the reply of the first incomplete operation, if that is a read which has not begun to arrive.
// It looks from pending's item with that index on, and returns where to look next.
func (c *conn) nextRepeatable(index uint64) (*pendingReply, uint64) {
	for ; index < c.pending.Next(); index++ {
		if r := c.pending.At(index); r != nil && !r.dropped {
			whole := r.port != nil && r.at == 0 && !r.arrived && c.in.left == 0
			// The target may have applied a later accumulate already, which an atomic read must not see.
			if !whole || r.atomic && r.number < c.lastAccumulate || r.number != c.completed.Load()+1 || r.port.Memory.Refused() {
				break
			}
			return r, index + 1
		}
	}
	return nil, index
}

func (c *conn) firstPending() uint64 { return c.pending.Next() - uint64(c.pending.Len()) }

// costOfRepeating is about how long repeatReads would take, or 0 if the first incomplete operation can't be repeated.
func (c *conn) costOfRepeating() time.Duration {
	const perRead, perByte = 2 * time.Microsecond, time.Nanosecond
	c.e.lock()
	defer c.e.unlock()
	if r, _ := c.nextRepeatable(c.firstPending()); r != nil {
		return time.Duration(c.pending.Len())*perRead + time.Duration(r.left)*perByte
	}
	return 0
}

// repeatReads completes the incomplete operations itself, up to the first that is not a read.
func (c *conn) repeatReads() {
	c.e.lock()
	defer c.e.unlock()
	c.serveNow()
	for r, next := c.nextRepeatable(c.firstPending()); r != nil && r.repeat(r.data); r, next = c.nextRepeatable(next) {
		r.port.stalled.Store(true)
		c.drop(r)
		c.serveNow() // or else the peer might take this rank for busy too
	}
	c.e.waiter.Door.WakeWaiters()
}

func (r *repeatable) repeat(dst layout.Data) bool {
	switch mem := r.port.Memory; {
	case !mem.Usable():
		return false
	case r.atomic:
		return mem.Accumulate(r.span, kernel.NoOp, layout.Data{}, dst)
	default:
		return mem.Get(r.span, dst)
	}
}
