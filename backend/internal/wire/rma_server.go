package wire

import (
	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
)

// serverState is the target's side of RMA on a conn.
type serverState struct {
	derived [maxDerived]*layout.Type // as the origin has defined them
}

// locate is the range check between a peer and this rank's memory. It covers the whole target of the arriving
// operation, which is count items of a datatype at offset. If any byte is outside the region, the origin gets
// a fault frame. The guards are nil then, and after an error.
func (c *conn) locate(region uint32, offset int, datatype uint8, count int) (data layout.Data, guards memory.Guards, err error) {
	r, element := c.e.regions.find(region), kernel.Kind(datatype)
	switch index := datatype - firstDerived; {
	case element.Size() > 0:
		data.Type = layout.Basic(element)
	case index < maxDerived && c.derived[index] != nil:
		data.Type = c.derived[index]
	default:
		return data, nil, violation("the undefined datatype %d", datatype)
	}
	data.Count = count
	if r != nil && element.Size() > 0 && uint(count-1) < copyLimit {
		// Fast path: a few basic elements in one attachment.
		if a := r.Table.Find(offset); a != nil && count*element.Size() <= a.End-offset {
			data.Ptr = a.Pointer(offset)
			return data, a.Guards, nil
		}
	}
	return c.locateSlow(r, region, engine.Span{Offset: offset, Shape: data.Shape})
}

func (c *conn) locateSlow(r *RegisteredRegion, region uint32, at engine.Span) (data layout.Data, guards memory.Guards, err error) {
	if r != nil {
		data, guards = r.Table.Locate(at)
	}
	if guards == nil {
		c.tellFailure() // see takeFault
		h := header{kind: faultKind, flags: c.in.flags & wantsData, replyID: c.in.replyID}
		emit(c, faultFrame{header: h, region: region, start: at.Offset, end: memory.End(at)})
	}
	return data, guards, nil
}

// checkPiece makes sure that f's payload lies within a target of that size.
func (f *accessFrame) checkPiece(size int) error {
	if uint(f.position) >= uint(size) || int(f.length) > size-f.position {
		return violation("%d bytes at %d of a target of %d", f.length, f.position, size)
	}
	return nil
}

// reply replies to the arriving frame. If that came alone its origin is probably spinning, so the reply leaves at once.
func (c *conn) reply(data []byte) {
	if c.in.lone && frameSize+len(data) <= slotSize {
		if f, room := c.claimSlot(); f != nil {
			f.kind, f.replyID, f.length = replyKind, c.in.replyID, uint32(len(data))
			move(room, data)
			c.sendSlot(f, false)
			return
		}
	}
	move(c.addReply(len(data)), data)
}

// addReply appends a reply to the batch, and returns the room for its n bytes.
func (c *conn) addReply(n int) []byte {
	f, payload := c.addFrame(n)
	f.kind, f.replyID, f.length = replyKind, c.in.replyID, uint32(n)
	return payload
}

func (c *conn) servePut(f *accessFrame, payload []byte) error {
	target, guards, err := c.locate(f.region, f.offset, f.datatype, f.count)
	if guards == nil {
		return err
	}
	if mem, ok := target.Contiguous(); ok && len(payload) == len(mem) && len(payload) == int(f.length) {
		move(mem, payload)
		return nil
	}
	c.in.into(target, f.position, int(f.length))
	return f.checkPiece(target.Bytes())
}

func (c *conn) serveGet(f *accessFrame) error {
	target, guards, err := c.locate(f.region, f.offset, f.datatype, f.count)
	if guards == nil {
		return err
	}
	mem, contiguous := target.Contiguous()
	switch size := target.Bytes(); {
	case size <= copyLimit && contiguous:
		c.reply(mem)
	case size <= copyLimit:
		target.Pack(c.addReply(size), 0)
	case c.out.bulk.Len() > maxPending+len(c.e.messages.all):
		return violation("more gets than it may have pending")
	default:
		*c.out.bulk.Push() = transfer{frame: frame{header: header{kind: replyKind, replyID: f.replyID}}, data: target, size: size}
	}
	return nil
}

func (c *conn) serveAccumulate(f *accessFrame) error {
	target, guards, err := c.locate(f.region, f.offset, f.datatype, f.count)
	if guards == nil {
		return err
	}
	if err := f.checkPiece(target.Bytes()); err != nil {
		return err
	}
	element, length := target.Type.Kind(), int(f.length)
	if !kernel.Supports(f.op, element) || f.op == kernel.CompareSwap || (f.position|length)&(element.Size()-1) != 0 {
		return violation("%v on %d bytes at %d of %v", f.op, length, f.position, element)
	}
	c.in.into(target, f.position, length)
	if c.in.guards = guards; length == 0 {
		return c.accumulate(nil, min(fetchPiece, target.Bytes()-f.position))
	}
	return nil
}

// accumulate applies src, which is empty for a plain read, to the next n bytes of the arriving frame's target.
func (c *conn) accumulate(src []byte, n int) error {
	in := &c.in
	if n == 0 {
		return nil
	}
	var earlier []byte
	if in.flags&wantsData != 0 {
		earlier = c.addReply(n)
	}
	return c.e.config.AtomicContext.AccumulatePiece(in.guards, in.data, in.at, as[accessFrame](&in.frame).op, src, earlier)
}

func (c *conn) serveAtomic(f *atomicFrame) error {
	if !kernel.Supports(f.op, f.element) {
		return violation("%v on one %v", f.op, f.element)
	}
	target, guards, err := c.locate(f.region, f.offset, uint8(f.element), 1)
	if guards == nil {
		return err
	}
	operand, compare := f.operand, f.operand.Hi
	if f.op == kernel.CompareSwap {
		operand.Hi = 0
	}
	old, err := c.e.config.AtomicContext.Update(guards, target.Ptr, f.op, f.element, operand, compare)
	if size := f.element.Size(); err == nil && f.flags&wantsData != 0 {
		c.reply(wordBytes(&old)[:size])
	}
	return err
}

func (c *conn) serveDefine() error {
	index := as[defineFrame](&c.in.frame).index
	t, err := layout.Parse(c.in.gathered)
	if err != nil || index >= maxDerived {
		return violation("a bad datatype for index %d: %v", index, err)
	}
	c.derived[index] = t
	return nil
}
