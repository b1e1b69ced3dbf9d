package wire

import (
	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/backend/internal/rwlock"
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
)

// RegisteredRegion is this rank's part of a region, as its server sees it.
type RegisteredRegion struct {
	Table *memory.Table
	Space *shm.Space
	Lock  *rwlock.Lock
	// WakeLockers wakes those on this host who wait for Lock.
	WakeLockers func()

	tenants tenants
}

type exposures struct {
	byID   map[uint32]*RegisteredRegion
	nextID uint32
	lastID uint32
	last   *RegisteredRegion
}

// Register serves requests for x under the id returned.
func (e *Endpoint) Register(x *RegisteredRegion) (id uint32) {
	e.lock()
	defer e.unlock()
	s := &e.exposures
	if s.byID == nil {
		s.byID = map[uint32]*RegisteredRegion{}
	}
	for s.nextID++; s.nextID == 0 || s.byID[s.nextID] != nil; {
		s.nextID++
	}
	s.byID[s.nextID], s.lastID, s.last = x, 0, nil
	return s.nextID
}

// Unregister undoes Register.
func (e *Endpoint) Unregister(id uint32) {
	e.lock()
	defer e.unlock()
	delete(e.exposures.byID, id)
	e.exposures.lastID, e.exposures.last = 0, nil
}

// Registered is what is exposed under id, or nil.
func (e *Endpoint) Registered(id uint32) *RegisteredRegion {
	e.lock()
	defer e.unlock()
	return e.exposures.find(id)
}

func (s *exposures) find(id uint32) *RegisteredRegion {
	if id != s.lastID {
		s.lastID, s.last = id, s.byID[id]
	}
	return s.last
}

func (c *conn) typeOf(shape uint8) *layout.Type {
	switch {
	case kernel.Kind(shape).Size() > 0:
		return layout.Basic(kernel.Kind(shape))
	case shape >= firstSlot && shape < firstSlot+typeSlots:
		return c.served[shape-firstSlot]
	}
	return nil
}

func (c *conn) serveDefine(h *header) error {
	t, err := layout.Parse(c.in.gathered)
	if err != nil || h.shape < firstSlot || h.shape >= firstSlot+typeSlots {
		return violation("a bad datatype for slot %d: %v", h.shape, err)
	}
	c.served[h.shape-firstSlot] = t
	return nil
}

// locate checks a request's whole target against the region. If it is out of
// range the origin is told, and the guards are nil.
func (c *conn) locate(h *header, at engine.Span) (data layout.Data, guards memory.Guards) {
	if x := c.e.exposures.find(h.region); x != nil {
		data, guards = x.Table.Locate(at)
	}
	if guards == nil {
		refusal := header{kind: faultFrame, region: h.region, offset: at.Offset, count: memory.End(at)}
		if h.flags&wantsReply != 0 {
			refusal.kind, refusal.id, refusal.flags = replyFrame, h.id, failed|h.flags&byValue
		}
		c.frame(&refusal)
	}
	return data, guards
}

func (c *conn) beginAccess(h *header) error {
	t := c.typeOf(h.shape)
	if t == nil {
		return violation("the undefined datatype %d", h.shape)
	}
	data, guards := c.locate(h, engine.Span{Offset: h.offset, Shape: layout.Shape{Type: t, Count: h.count}})
	if guards == nil {
		return nil
	}
	size, length := data.Bytes(), int(h.length)
	if h.skip < 0 || h.skip >= size || length > size-h.skip {
		return violation("%d bytes at %d of a target of %d", length, h.skip, size)
	}
	switch h.kind {
	case getFrame:
		return c.serveGet(h, data)
	case accumulateFrame:
		k := t.Kind()
		if !kernel.Supports(h.op, k) || h.op == kernel.CompareSwap || (h.skip|length)&(k.Size()-1) != 0 {
			return violation("%v on %d bytes at %d of %v", h.op, length, h.skip, k)
		}
		c.in.guards = guards
	}
	c.in.into(data, h.skip, length)
	if h.kind == accumulateFrame && length == 0 {
		return c.accumulate(nil, min(fetchPiece, size-h.skip))
	}
	return nil
}

func (c *conn) serveGet(h *header, data layout.Data) error {
	t := transfer{header: header{kind: replyFrame, id: h.id}, data: data, size: data.Bytes()}
	switch {
	case t.size <= copyLimit:
		c.piece(&t, copyLimit, nil)
	case c.streams.Len() > maxExpected+len(c.e.all):
		return violation("more gets than it may have unanswered")
	default:
		*c.streams.Push() = t
	}
	return nil
}

// accumulate applies src to the next n bytes of the arriving frame's target.
func (c *conn) accumulate(src []byte, n int) error {
	in := &c.in
	if n == 0 {
		return nil
	}
	var earlier []byte
	if in.flags&wantsReply != 0 {
		earlier = c.frame(&header{kind: replyFrame, id: in.id, length: uint32(n)})
	}
	return c.e.config.AtomicContext.AccumulatePiece(in.guards, in.data, in.at, in.op, src, earlier)
}

func (c *conn) serveAtomic(h *header) error {
	k := kernel.Kind(h.shape)
	if !kernel.Supports(h.op, k) || h.length != 0 {
		return violation("%v on one %v, with %d bytes of payload", h.op, k, h.length)
	}
	data, guards := c.locate(h, engine.Span{Offset: h.offset, Shape: layout.Shape{Type: layout.Basic(k), Count: 1}})
	if guards == nil {
		return nil
	}
	return c.update(h, guards, data.Ptr)
}
