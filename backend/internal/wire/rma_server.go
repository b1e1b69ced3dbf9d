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

// locate is the one range check between a peer and this rank's memory. It covers the whole target of the
// arriving operation. If any byte is outside the region, the origin gets a fault frame and the guards are nil.
func (c *conn) locate(region uint32, at engine.Span) (data layout.Data, guards memory.Guards) {
	if r := c.e.regions.find(region); r != nil {
		data, guards = r.Table.Locate(at)
	}
	if guards == nil {
		h := header{kind: faultKind, flags: c.in.flags & wantsData, replyID: c.in.replyID}
		emit(c, faultFrame{header: h, region: region, start: at.Offset, end: memory.End(at)})
	}
	return data, guards
}

// locateAccess is locate for f, whose payload must also lie within its target. The guards are nil after an error too.
func (c *conn) locateAccess(f *accessFrame) (layout.Data, memory.Guards, error) {
	var t *layout.Type
	if element := kernel.Kind(f.datatype); element.Size() > 0 {
		t = layout.Basic(element)
	} else if index := f.datatype - firstDerived; index < maxDerived {
		t = c.derived[index]
	}
	if t == nil {
		return layout.Data{}, nil, violation("the undefined datatype %d", f.datatype)
	}
	data, guards := c.locate(f.region, engine.Span{Offset: f.offset, Shape: layout.Shape{Type: t, Count: f.count}})
	if size := data.Bytes(); guards != nil && (f.position < 0 || f.position >= size || int(f.length) > size-f.position) {
		return layout.Data{}, nil, violation("%d bytes at %d of a target of %d", f.length, f.position, size)
	}
	return data, guards, nil
}

// reply appends a reply to the arriving frame, and returns the room for its n bytes.
func (c *conn) reply(n int) []byte {
	f, payload := c.addFrame(n)
	f.kind, f.replyID, f.length = replyKind, c.in.replyID, uint32(n)
	return payload
}

func (c *conn) servePut(f *accessFrame, payload []byte) error {
	target, guards, err := c.locateAccess(f)
	switch {
	case guards == nil:
	case len(payload) == int(f.length):
		target.Unpack(payload, f.position)
	default:
		c.in.into(target, f.position, int(f.length))
	}
	return err
}

func (c *conn) serveGet(f *accessFrame) error {
	target, guards, err := c.locateAccess(f)
	switch size := target.Bytes(); {
	case guards == nil:
	case size <= copyLimit:
		target.Pack(c.reply(size), 0)
	case c.out.bulk.Len() > maxPending+len(c.e.messages.all):
		return violation("more gets than it may have pending")
	default:
		*c.out.bulk.Push() = transfer{frame: frame{header: header{kind: replyKind, replyID: f.replyID}}, data: target, size: size}
	}
	return err
}

func (c *conn) serveAccumulate(f *accessFrame) error {
	target, guards, err := c.locateAccess(f)
	if guards == nil {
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
		earlier = c.reply(n)
	}
	return c.e.config.AtomicContext.AccumulatePiece(in.guards, in.data, in.at, as[accessFrame](&in.frame).op, src, earlier)
}

func (c *conn) serveAtomic(f *atomicFrame) error {
	if !kernel.Supports(f.op, f.element) {
		return violation("%v on one %v", f.op, f.element)
	}
	target, guards := c.locate(f.region, engine.Element(f.offset, f.element))
	if guards == nil {
		return nil
	}
	operand, compare := f.operand, f.operand.Hi
	if f.op == kernel.CompareSwap {
		operand.Hi = 0
	}
	old, err := c.e.config.AtomicContext.Update(guards, target.Ptr, f.op, f.element, operand, compare)
	if size := f.element.Size(); err == nil && f.flags&wantsData != 0 {
		kernel.Store(layout.BytesData(c.reply(size)).Ptr, size, old)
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
