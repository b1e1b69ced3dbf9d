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

// Gatherv is Gather with blocks of any size. Only the root knows them, so it hears from each rank itself.
func (g *Group) Gatherv(send layout.Buffer, recv Varying, root int) error {
	if g.begin(); !g.checkRoot(root) {
		return g.end()
	}
	if g.sign(gathervCall, root, 0); g.all.member != root {
		g.sendData(root, g.data(send))
		return g.end()
	}
	parts := g.borrowParts(1)
	if g.cut(recv, parts); !send.IsInPlace() {
		g.copyOwn(parts[root], g.data(send))
	}
	for rank, part := range parts {
		if rank != root {
			g.receiveData(rank, part)
		}
	}
	return g.end()
}

// Scatterv is the reverse of Gatherv.
func (g *Group) Scatterv(send Varying, recv layout.Buffer, root int) error {
	if g.begin(); !g.checkRoot(root) {
		return g.end()
	}
	if g.sign(scattervCall, root, 0); g.all.member != root {
		g.receiveData(root, g.data(recv))
		return g.end()
	}
	parts := g.borrowParts(1)
	if g.cut(send, parts); !recv.IsInPlace() {
		g.copyOwn(g.data(recv), parts[root])
	}
	for rank, part := range parts {
		if rank != root {
			g.sendData(rank, part)
		}
	}
	return g.end()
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

// Alltoallv is Alltoall with blocks of any size. All of its messages are under way at once.
func (g *Group) Alltoallv(send, recv Varying) error {
	g.begin()
	g.sign(alltoallvCall, 0, 0)
	n, me := g.all.size(), g.all.member
	parts := g.borrowParts(2)
	from, to := parts[:n], parts[n:]
	if g.cut(recv, to); send.Buffer.IsInPlace() {
		for rank, part := range to {
			from[rank] = layout.BytesData(g.snapshot(part))
		}
	} else {
		g.cut(send, from)
	}
	g.copyOwn(to[me], from[me])
	for step := 1; step < n; step++ {
		g.sendData((me+step)%n, from[(me+step)%n])
	}
	for step := 1; step < n; step++ {
		g.receiveData((me-step+n)%n, to[(me-step+n)%n])
	}
	return g.end()
}
