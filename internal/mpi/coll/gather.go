package coll

import (
	"slices"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/pattern"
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
	var parent edge
	g.edges, parent = g.node.branch(g.edges[:0])
	for _, child := range g.edges {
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

// bruckUpTo is the largest block for which Alltoall saves more in messages than it loses by forwarding.
const bruckUpTo = 512

// directUpTo is the most ranks for which forwarding saves next to no messages.
const directUpTo = 4

// Alltoall puts block j of rank i's send into block i of rank j's recv.
func (g *Group) Alltoall(send, recv layout.Buffer) error {
	g.begin()
	n, me := g.all.size(), g.all.member
	out := g.data(recv)
	in := out
	if !send.IsInPlace() {
		in = g.data(send)
	}
	if !g.checkBlocks(in) || !g.checkBlocks(out) || !g.checkFit(in.Bytes(), out.Bytes()) {
		in, out = layout.Data{}, layout.Data{}
	}
	each := in.Bytes() / n
	from, to := blocks{mem: g.packed(in), each: each}, blocks{mem: g.room(out), each: each}
	if same(from.mem, to.mem) {
		from.mem = g.snapshot(in)
	}
	g.sign(alltoallCall, 0, each)
	if n > directUpTo {
		if each <= bruckUpTo {
			g.forward(&to, &from)
			g.deliver(out, to.mem)
			return g.end()
		}
		// The same steps without data tell every rank whether all have chosen alike.
		if g.forward(&blocks{}, &blocks{}); g.err != nil {
			return g.end()
		}
	}
	for step := 1; step < n; step++ {
		peer := (me + step) % n
		g.send(peer, from.span(peer, peer+1))
	}
	copy(to.span(me, me+1), from.span(me, me+1))
	for step := 1; step < n; step++ {
		peer := (me - step + n) % n
		g.receive(peer, to.span(peer, peer+1))
	}
	g.deliver(out, to.mem)
	return g.end()
}

// forward is Bruck's alltoall: a block that has i ranks to go moves by each power of two in i.
func (g *Group) forward(to, from *blocks) {
	n, me := g.all.size(), g.all.member
	held := blocks{mem: g.scratch.take(len(from.mem)), each: from.each}
	out, in := g.scratch.take(len(from.mem)), g.scratch.take(len(from.mem))
	copy(held.span(0, n-me), from.span(me, n))
	copy(held.span(n-me, n), from.span(0, me))
	for round := range pattern.Dissemination(me, n) {
		distance, size := round.Distance, 0
		for i := distance; i < n; i += 2 * distance {
			size += copy(out[size:], held.span(i, i+distance))
		}
		g.send(round.To, out[:size])
		g.receive(round.From, in[:size])
		g.settle()
		for i, at := distance, 0; i < n; i += 2 * distance {
			at += copy(held.span(i, i+distance), in[at:])
		}
	}
	for i := range n {
		source := (me - i + n) % n
		copy(to.span(source, source+1), held.span(i, i+1))
	}
}
