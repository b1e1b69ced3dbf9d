package coll

import (
	"slices"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
)

// checkBlocks wants d to hold an equal block for each rank.
func (g *Group) checkBlocks(d layout.Data) bool {
	if n := g.all.size(); d.Count%n != 0 {
		g.check(errs.New(errs.Count, "a buffer with a block for each rank has %d items; that must be a multiple of %d", d.Count, n))
	}
	return g.err == nil
}

// partAndWhole checks a buffer with a block for each rank, and the one for this
// rank's block, which may be InPlace. Both are empty if the call has failed.
func (g *Group) partAndWhole(part, whole layout.Buffer, gathering bool) (p, w layout.Data) {
	n := g.all.size()
	switch w = g.data(whole); {
	case !g.checkBlocks(w):
	case part.IsInPlace():
		p = g.data(whole.Items(g.all.member*(w.Count/n), w.Count/n))
	case gathering:
		p = g.data(part)
		g.checkFit(n*p.Bytes(), w.Bytes())
	default:
		p = g.data(part)
		g.checkFit(w.Bytes(), n*p.Bytes())
	}
	if g.err != nil {
		return layout.Data{}, layout.Data{}
	}
	return p, w
}

// Gather puts every rank's send into its block of root's recv.
func (g *Group) Gather(send, recv layout.Buffer, root int) error {
	if g.begin(); !g.checkRoot(root) {
		return g.end()
	}
	var part, whole layout.Data
	me := g.all.member
	if me == root {
		part, whole = g.partAndWhole(send, recv, true)
	} else {
		part = g.data(send)
	}
	g.sign(gatherCall, root, part.Bytes())
	children, parent := g.tree(root, true)
	held := blocks{each: part.Bytes()}
	switch {
	case me == root:
		held.mem = g.room(whole)
	case len(children) > 0:
		held.mem = g.scratch.take((parent.hi - parent.lo) * held.each)
	default:
		g.sendData(parent.rank, part)
		return g.end()
	}
	part.Pack(held.span(me-parent.lo, me-parent.lo+1), 0)
	for _, child := range children {
		g.receive(child.rank, held.span(child.lo-parent.lo, child.hi-parent.lo))
	}
	if me == root {
		g.deliver(whole, held.mem)
	} else {
		g.send(parent.rank, held.mem)
	}
	return g.end()
}

// Scatter gives every rank its block of root's send.
func (g *Group) Scatter(send, recv layout.Buffer, root int) error {
	if g.begin(); !g.checkRoot(root) {
		return g.end()
	}
	var part, whole layout.Data
	me := g.all.member
	if me == root {
		part, whole = g.partAndWhole(recv, send, false)
	} else {
		part = g.data(recv)
	}
	g.sign(scatterCall, root, part.Bytes())
	children, parent := g.tree(root, true)
	held := blocks{each: part.Bytes()}
	switch {
	case me == root:
		held.mem = g.packed(whole)
	case len(children) > 0:
		held.mem = g.scratch.take((parent.hi - parent.lo) * held.each)
		g.receive(parent.rank, held.mem)
	default:
		g.receiveData(parent.rank, part)
		return g.end()
	}
	for _, child := range slices.Backward(children) {
		g.send(child.rank, held.span(child.lo-parent.lo, child.hi-parent.lo))
	}
	if !recv.IsInPlace() {
		g.deliver(part, held.span(me-parent.lo, me-parent.lo+1))
	}
	return g.end()
}

// Allgather puts every rank's send into its block of every rank's recv.
func (g *Group) Allgather(send, recv layout.Buffer) error {
	g.begin()
	part, whole := g.partAndWhole(send, recv, true)
	all := blocks{mem: g.room(whole), each: part.Bytes()}
	g.allgather(&all, part)
	g.deliver(whole, all.mem)
	return g.end()
}

func (g *Group) allgather(all *blocks, own layout.Data) {
	g.sign(allgatherCall, 0, len(all.mem))
	own.Pack(all.span(g.all.member, g.all.member+1), 0)
	if !g.inTiers(true) {
		g.disseminate(&g.all, all, absent)
		return
	}
	children, parent := g.nodeTree()
	for _, child := range children {
		g.receive(child.rank, all.span(child.lo, child.hi))
	}
	if parent.rank == absent {
		g.disseminate(&g.leaders, all, absent)
	} else {
		g.send(parent.rank, all.span(parent.lo, parent.hi))
		g.settle()
	}
	g.large = len(all.mem) >= scatterFrom
	g.broadcast(&g.node, all.mem)
}
