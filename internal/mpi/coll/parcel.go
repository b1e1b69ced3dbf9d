package coll

// A rank that passes on the blocks of others can't know their sizes. Such blocks travel as parcels,
// many to a message, each behind a label. A rank that has found a fault still passes parcels
// on, because one may announce a large block that its receiver has to take, if only to drop it.

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/pattern"
)

// parcel is a block on its way between two ranks, or only the news of its size.
type parcel struct {
	from, to, size int
	block          []byte // empty if it travels apart
}

// A label holds from, to and the block's length in four bytes each, and then the size in eight.
const labelSize = 20

// parcels is a series of labels, each followed by its block.
type parcels []byte

// add appends a parcel, which holds the block unless that has more than limit bytes.
func (s *parcels) add(from, to int, block layout.Data, limit int) {
	length, order := block.Bytes(), binary.LittleEndian
	if length > limit {
		length = 0
	}
	at := len(*s)
	*s = slices.Grow(*s, labelSize+length)[:at+labelSize+length]
	label := (*s)[at:]
	order.PutUint32(label, uint32(from))
	order.PutUint32(label[4:], uint32(to))
	order.PutUint32(label[8:], uint32(length))
	order.PutUint64(label[12:], uint64(block.Bytes()))
	if length > 0 {
		block.Pack(label[labelSize:], 0)
	}
}

// front returns the first parcel and the bytes that it takes, which are 0 if s does not start with a whole one.
func (s parcels) front() (p parcel, bytes int) {
	order := binary.LittleEndian
	if len(s) < labelSize || int(order.Uint32(s[8:])) > len(s)-labelSize {
		return p, 0
	}
	bytes = labelSize + int(order.Uint32(s[8:]))
	return parcel{int(order.Uint32(s)), int(order.Uint32(s[4:])), int(order.Uint64(s[12:])), s[labelSize:bytes]}, bytes
}

func (s parcels) all() iter.Seq[parcel] {
	return func(yield func(parcel) bool) {
		for p, bytes := s.front(); bytes > 0 && yield(p); p, bytes = s.front() {
			s = s[bytes:]
		}
	}
}

// valid reports whether s is nothing but whole parcels among n ranks.
func (s parcels) valid(n int) bool {
	for len(s) > 0 {
		p, bytes := s.front()
		if bytes == 0 || p.from >= n || p.to >= n || len(p.block) != 0 && len(p.block) != p.size {
			return false
		}
		s = s[bytes:]
	}
	return true
}

func (s *parcels) reset() {
	if *s = (*s)[:0]; cap(*s) > keptScratch {
		*s = nil
	}
}

// sendParcels sends those of the parcels held whose receivers lie beyond peer.
func (g *Group) sendParcels(peer int, beyond func(rank int) bool) {
	g.settle() // the last message may still need g.out
	rest := g.held
	g.held, g.out = g.held[:0], g.out[:0]
	for p, bytes := rest.front(); bytes > 0; p, bytes = rest.front() {
		if beyond(p.to) {
			g.out = append(g.out, rest[:bytes]...)
		} else {
			g.held = append(g.held, rest[:bytes]...)
		}
		rest = rest[bytes:]
	}
	g.post(peer, layout.BytesData(g.out))
}

// receiveParcels adds peer's next message of this call to the parcels held. It takes no memory for one of another call.
func (g *Group) receiveParcels(peer int) {
	for !g.broken {
		message, _, err := g.team.Probe(g.lane, peer, backend.AnyTag, true)
		if g.note(err); g.broken {
			return
		}
		var room parcels
		if g.isCurrent(message) && (g.isSigned(message) || message.Tag&failedFlag != 0) {
			g.held = slices.Grow(g.held, message.Bytes)
			room = g.held[len(g.held):][:message.Bytes]
		}
		_, err = g.team.ReceiveNow(g.lane, layout.BytesData(room), peer, message.Tag)
		if g.note(err); g.broken || !g.isCurrent(message) {
			continue
		}
		valid := room.valid(g.all.size())
		if valid {
			g.held = g.held[:len(g.held)+len(room)]
		}
		if g.err == nil && (!valid || !g.isSigned(message)) {
			g.reject(message, false)
		}
		return
	}
}

// ascend gathers the parcels of a tree at its root.
func (g *Group) ascend(children []edge, parent edge) {
	for _, child := range children {
		g.receiveParcels(child.rank)
	}
	if parent.rank != absent {
		g.sendParcels(parent.rank, func(int) bool { return true })
	}
}

// descend hands parcels down c's tree, each to the member that answers for its receiver.
func (g *Group) descend(c *circle, memberFor func(rank int) int) {
	tree := pattern.Binomial(c.member, c.size(), c.rootMember)
	if tree.Parent.Peer != pattern.None {
		g.receiveParcels(c.rank(tree.Parent.Peer))
	}
	for child := range tree.Down() {
		g.sendParcels(c.rank(child.Peer), func(rank int) bool {
			member := memberFor(rank)
			return child.Lo <= member && member < child.Hi
		})
	}
}

// descendFrom takes root's parcels to their receivers.
func (g *Group) descendFrom(root int) {
	inner, outer := g.stages(root, false)
	if outer.member != absent {
		g.descend(&outer, g.NodeOf)
	}
	g.descend(&inner, inner.ranks.Index)
}

// route takes every rank's parcels to their receivers: up to the leaders, among those by Bruck's
// algorithm, and down again. It is also a barrier, after which either every rank knows of a fault, or all have signed alike.
func (g *Group) route() {
	c, memberFor := &g.all, func(rank int) int { return rank }
	if g.tiered {
		c, memberFor = &g.leaders, g.NodeOf
		g.ascend(g.nodeTree())
	}
	if c.member != absent {
		for round := range pattern.Dissemination(c.member, c.size()) {
			g.sendParcels(c.rank(round.To), func(rank int) bool {
				return (memberFor(rank)-c.member+c.size())%c.size()&round.Distance != 0
			})
			g.receiveParcels(c.rank(round.From))
		}
	}
	if g.tiered {
		g.descend(&g.node, g.node.ranks.Index)
	}
}
