package coll

import (
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/pattern"
)

// bruckUpTo is the largest block for which an all-to-all saves more in messages than it loses by passing it on.
const bruckUpTo = 512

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
	sent := func(rank int) layout.Data { return layout.BytesData(from.span(rank, rank+1)) }
	wanted := func(rank int) layout.Data { return layout.BytesData(to.span(rank, rank+1)) }
	copy(to.span(me, me+1), from.span(me, me+1))
	switch {
	case n <= directUpTo:
		g.swapWithAll(sent, wanted)
	case each > bruckUpTo:
		// The same steps without data tell every rank whether all have chosen alike.
		if g.route(); g.err == nil {
			g.swapAbove(0, sent, wanted)
		}
	case g.tiered:
		g.routeUpTo(bruckUpTo, sent, wanted)
	default:
		g.forward(&to, &from)
	}
	g.settle()
	g.deliver(out, to.mem)
	return g.end()
}

// forward is Bruck's alltoall for blocks of one size, which need no labels: one that has i ranks to go moves by each power of two in i.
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

// blockOf is the block that this rank sends to a rank, or the room for that rank's.
type blockOf func(rank int) layout.Data

// swapWithAll has a message for every other rank, even an empty one, by which each checks the other's size.
func (g *Group) swapWithAll(sent, wanted blockOf) {
	n, me := g.all.size(), g.all.member
	for step := 1; step < n; step++ {
		g.sendData((me+step)%n, sent((me+step)%n))
	}
	for step := 1; step < n; step++ {
		g.receiveData((me-step+n)%n, wanted((me-step+n)%n))
	}
}

// swapAbove starts a message for each block of more than limit bytes. The ranks have agreed on the sizes.
func (g *Group) swapAbove(limit int, sent, wanted blockOf) {
	n, me := g.all.size(), g.all.member
	for step := 1; step < n; step++ {
		if room := wanted((me - step + n) % n); room.Bytes() > limit {
			g.expect((me-step+n)%n, room)
		}
	}
	for step := 1; step < n; step++ {
		if block := sent((me + step) % n); block.Bytes() > limit {
			g.sendData((me+step)%n, block)
		}
	}
}

// routeUpTo moves the blocks of 1 to limit bytes, as parcels.
func (g *Group) routeUpTo(limit int, sent, wanted blockOf) {
	me := g.all.member
	for rank := range g.all.size() {
		if block := sent(rank); rank != me && block.Bytes() > 0 && block.Bytes() <= limit {
			g.held.add(me, rank, block, limit)
		}
	}
	g.route()
	for p := range g.held.all() {
		if room := wanted(p.from); g.checkSize(p.from, me, p.size, room.Bytes()) {
			g.deliver(room, p.block)
		}
	}
}

// directDegree is the most small blocks that the average rank sends straight to their receivers.
const directDegree = 64

// Alltoallv is Alltoall with blocks of any size. Among more than a few ranks an empty block costs no message.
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
	sent, wanted := func(rank int) layout.Data { return from[rank] }, func(rank int) layout.Data { return to[rank] }
	if g.few() {
		g.swapWithAll(sent, wanted)
		return g.end()
	}
	switch matched, small := g.census(from, to); {
	case g.err != nil:
	case !matched:
		g.findMismatch(from, to)
	case small > n*min(n/2, directDegree):
		g.routeUpTo(bruckUpTo, sent, wanted)
		g.swapAbove(bruckUpTo, sent, wanted)
	default:
		g.swapAbove(0, sent, wanted)
	}
	return g.end()
}

// census tells every rank whether all counts match, and how many small blocks there are in all. Each block adds
// a hash of its two ranks and its size at the sender, and takes that away at the receiver, so the sum must be 0.
func (g *Group) census(from, to []layout.Data) (matched bool, small int) {
	mem, me := g.scratch.take(16), g.all.member
	sums := layout.View[uint64](mem)
	clear(sums)
	for rank := range from {
		sent := from[rank].Bytes()
		if sums[0] += hashOf(me, rank, sent) - hashOf(rank, me, to[rank].Bytes()); sent > 0 && sent <= bruckUpTo && rank != me {
			sums[1]++
		}
	}
	r := reduction{Group: g, op: kernel.Sum, kind: kernel.Uint64, unit: 8}
	r.allreduce(mem, mem)
	return sums[0] == 0, int(sums[1])
}

func hashOf(from, to, size int) uint64 {
	if size == 0 {
		return 0
	}
	mix := func(x uint64) uint64 {
		const odd = 0x9e3779b97f4a7c15
		x = (x ^ x>>32) * odd
		x = (x ^ x>>29) * odd
		return x ^ x>>32
	}
	return mix(mix(uint64(from)<<32|uint64(to)) + uint64(size))
}

// findMismatch tells each rank the sizes that are meant for it, so that the error can name the pair, and then fails on all.
func (g *Group) findMismatch(from, to []layout.Data) {
	me, sizes := g.all.member, make([]int, len(to))
	for rank, block := range from {
		if block.Bytes() > 0 {
			g.held.add(me, rank, block, 0)
		}
	}
	g.route()
	for p := range g.held.all() {
		sizes[p.from] = p.size
	}
	for rank, room := range to {
		g.checkSize(rank, me, sizes[rank], room.Bytes())
	}
	g.held.reset()
	g.route()
}
