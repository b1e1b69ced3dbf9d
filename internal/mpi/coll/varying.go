package coll

import (
	"math"
	"slices"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
)

// Varying is a buffer with a block of its own size for each rank. Counts and
// Displs are in its items; nil Displs means packed.
type Varying struct {
	Buffer         layout.Buffer
	Counts, Displs []int
}

// cut checks v and stores each rank's block in parts. They are empty if the call has failed.
func (g *Group) cut(v Varying, parts []layout.Data) {
	n := len(parts)
	if g.data(v.Buffer); len(v.Counts) != n || v.Displs != nil && len(v.Displs) != n {
		g.check(errs.New(errs.Arg, "there are %d counts and %d displacements; give one for each of the %d ranks, or nil displacements",
			len(v.Counts), len(v.Displs), n))
	}
	for rank, first := 0, 0; rank < n && g.err == nil; rank++ {
		if v.Displs != nil {
			first = v.Displs[rank]
		}
		var err error
		if parts[rank], err = v.Buffer.Items(first, v.Counts[rank]).Data(); err != nil {
			g.check(errs.New(errs.ClassOf(err), "rank %d's block, at item %d: %s", rank, first, errs.Detail(err)))
		}
		first += v.Counts[rank]
	}
	if g.err != nil {
		clear(parts)
	}
}

// borrowParts is room for sets blocks for each rank, until the call's end.
func (g *Group) borrowParts(sets int) []layout.Data {
	n := sets * g.all.size()
	g.parts = slices.Grow(g.parts[:0], n)[:n]
	return g.parts
}

// copyOwn moves the block that this rank sends to itself.
func (g *Group) copyOwn(dst, src layout.Data) {
	if g.checkFit(src.Bytes(), dst.Bytes()) && src.Bytes() > 0 {
		layout.Copy(dst, src, src.Bytes())
	}
}

// checkSize wants the block that rank from sends to rank to, of sent bytes, to fill its room.
func (g *Group) checkSize(from, to, sent, room int) bool {
	if sent == room {
		return g.err == nil
	}
	class := errs.Count
	if sent > room {
		class = errs.Truncate
	}
	return g.check(errs.New(class, "rank %d sends %d bytes to rank %d, which expects %d; the counts must match", from, sent, to, room))
}

// treeUpTo is the largest block of Gatherv and Scatterv that travels along the tree.
// Of a larger one only the size does, and the block goes straight between its rank and the root.
const treeUpTo = 8 << 10

// Gatherv is Gather with blocks of any size. Only the root knows them all, so they travel as parcels.
func (g *Group) Gatherv(send layout.Buffer, recv Varying, root int) error {
	if g.begin(); !g.checkRoot(root) {
		return g.end()
	}
	g.sign(gathervCall, root, 0)
	switch me := g.all.member; {
	case me == root:
		parts := g.borrowParts(1)
		if g.cut(recv, parts); !send.IsInPlace() {
			g.copyOwn(parts[root], g.data(send))
		}
		g.gatherParts(parts)
	case g.few():
		g.sendData(root, g.data(send))
	default:
		part := g.data(send)
		g.held.add(me, root, part, treeUpTo)
		if g.ascend(g.tree(root, false)); part.Bytes() > treeUpTo {
			g.sendData(root, part)
		}
	}
	return g.end()
}

// gatherParts is the root's side of Gatherv.
func (g *Group) gatherParts(parts []layout.Data) {
	root := g.all.member
	if g.few() {
		for rank, part := range parts {
			if rank != root {
				g.receiveData(rank, part)
			}
		}
		return
	}
	// A rank that names a bad root loses the parcels of its subtree, for which the counts then have to speak.
	sizes := g.offsets[:0]
	for _, part := range parts {
		sizes = append(sizes, part.Bytes())
	}
	g.offsets, sizes[root] = sizes, 0
	children, parent := g.tree(root, false)
	for _, child := range children {
		sizes[child.rank] = 0 // if its parcel is missing, it has sent its one message
	}
	g.ascend(children, parent)
	for p := range g.held.all() {
		if sizes[p.from] = p.size; g.checkSize(p.from, root, p.size, parts[p.from].Bytes()) {
			g.deliver(parts[p.from], p.block)
		}
	}
	for rank, size := range sizes {
		switch {
		case size <= treeUpTo:
		case g.err == nil:
			g.expect(rank, parts[rank])
		default:
			g.receiveData(rank, layout.Data{})
		}
	}
}

// Scatterv is the reverse of Gatherv.
func (g *Group) Scatterv(send Varying, recv layout.Buffer, root int) error {
	if g.begin(); !g.checkRoot(root) {
		return g.end()
	}
	g.sign(scattervCall, root, 0)
	switch me := g.all.member; {
	case me == root:
		parts := g.borrowParts(1)
		if g.cut(send, parts); !recv.IsInPlace() {
			g.copyOwn(g.data(recv), parts[root])
		}
		g.scatterParts(parts)
	case g.few():
		g.receiveData(root, g.data(recv))
	default:
		g.descendFrom(root) // before this rank finds a fault of its own, which is no concern of its subtree
		part, mine := g.data(recv), parcel{}
		for p := range g.held.all() {
			mine = p
		}
		if g.checkSize(root, me, mine.size, part.Bytes()); mine.size > treeUpTo {
			g.receiveData(root, part)
		} else {
			g.deliver(part, mine.block)
		}
	}
	return g.end()
}

// scatterParts is the root's side of Scatterv.
func (g *Group) scatterParts(parts []layout.Data) {
	root, few := g.all.member, g.few()
	if !few {
		for rank, part := range parts {
			if rank != root && part.Bytes() > 0 && g.err == nil {
				g.held.add(root, rank, part, treeUpTo)
			}
		}
		g.descendFrom(root)
	}
	for rank, part := range parts {
		if rank != root && (few || part.Bytes() > treeUpTo && g.err == nil) {
			g.sendData(rank, part)
		}
	}
}

// Allgatherv is Allgather with blocks of any size.
func (g *Group) Allgatherv(send layout.Buffer, recv Varying) error {
	g.begin()
	parts := g.borrowParts(1)
	g.cut(recv, parts)
	own := parts[g.all.member]
	if !send.IsInPlace() {
		own = g.data(send)
		g.checkFit(own.Bytes(), parts[g.all.member].Bytes())
	}
	g.offsets = append(g.offsets[:0], 0)
	total, items := 0, 0
	for _, part := range parts {
		if part.Bytes() > math.MaxInt-total {
			g.check(errs.New(errs.Count, "the blocks' total size overflows; it must fit an int"))
		}
		total, items = total+part.Bytes(), items+part.Count
		g.offsets = append(g.offsets, total)
	}
	switch all := (blocks{offsets: g.offsets}); {
	case g.err != nil:
		g.allgather(&blocks{}, layout.Data{})
	case recv.Displs == nil:
		whole := g.data(recv.Buffer.Items(0, items))
		all.mem = g.room(whole)
		g.allgather(&all, own)
		g.deliver(whole, all.mem)
	default:
		all.mem = g.scratch.take(total)
		g.allgather(&all, own)
		for rank, part := range parts {
			g.deliver(part, all.span(rank, rank+1))
		}
	}
	return g.end()
}
