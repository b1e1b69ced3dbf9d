package proof_test

import (
	"fmt"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/mpi"
)

// A program is legal by construction. Each phase cuts the parts of the window into
// zones, and uses each zone in one way whose outcome no interleaving can change.
type program struct {
	members []int // ranks of the job, in the order of the window's communicator
	flavor  flavor
	units   []int
	sizes   []int
	phases  []phase
}

type flavor string

const (
	created        flavor = "Create"
	createdOnHeap  flavor = "Create on AllocMem"
	allocated      flavor = "Allocate"
	shared         flavor = "AllocateShared" // or Allocate, across hosts
	attached       flavor = "Attach"
	attachedOnHeap flavor = "Attach of AllocMem"
)

func (f flavor) dynamic() bool { return f == attached || f == attachedOnHeap }

type synchronisation string

const (
	fence         synchronisation = "fence"
	generalActive synchronisation = "post and start"
	passive       synchronisation = "locks"
)

type locking string

const (
	lockAll       locking = "LockAll"
	lockShared    locking = "shared"
	lockExclusive locking = "exclusive"
)

// phase is one epoch on every rank.
type phase struct {
	sync    synchronisation
	asserts bool      // it makes the promises that it can
	locks   []locking // by origin
	steps   []step
}

type action string

const (
	put           action = "Put"
	get           action = "Get"
	accumulate    action = "Accumulate"
	getAccumulate action = "GetAccumulate"
	fetchAndOp    action = "FetchAndOp"
	swap          action = "CompareAndSwap"
	increase      action = "Get, Flush, add, Put" // right only if the lock excludes
)

// completion is what follows a step.
type completion string

const (
	atEpochsEnd   completion = ""
	byRequest     completion = "Wait"
	flushLocal    completion = "FlushLocal"
	flushLocalAll completion = "FlushLocalAll"
	flush         completion = "Flush"
	flushAll      completion = "FlushAll"
)

type step struct {
	origin, target int
	action         action
	op             mpi.Op
	element        element
	offset         int // in bytes
	local, remote  form
	values         int  // seeds the origin's data
	matches        bool // a swap's comparand
	then           completion
}

type element struct {
	datatype mpi.Datatype
	signed   bool
}

var elements = []element{{mpi.Int64, true}, {mpi.Uint8, false}, {mpi.Int32, true}, {mpi.Uint16, false}, {mpi.Int8, true}, {mpi.Uint64, false}}

type style string

const (
	contiguous style = "contiguous"
	vector     style = "vector"
	backwards  style = "backward vector"
	rotated    style = "indexed"
	resized    style = "resized"
	subarray   style = "subarray"
)

// form is blocks of elements with gaps between them, and a way to say so.
type form struct {
	style               style
	blocks, length, gap int
}

func (f form) count() int { return f.blocks * f.length }
func (f form) reach() int { return f.blocks*(f.length+f.gap) - f.gap }

// index is where the i'th element lies. It owes nothing to the library's datatypes.
func (f form) index(i int) int {
	block := i / f.length
	switch f.style {
	case backwards:
		block = f.blocks - 1 - block
	case rotated:
		block = (block + 1) % f.blocks
	}
	return block*(f.length+f.gap) + i%f.length
}

func (f form) datatype(t mpi.Datatype) (count int, _ mpi.Datatype) {
	stride := f.length + f.gap
	switch f.style {
	case vector:
		return 1, mpi.Must(t.Vector(f.blocks, f.length, stride))
	case backwards:
		fromTheEnd := []int{(f.blocks - 1) * stride * t.Size()}
		return 1, mpi.Must(mpi.Must(t.Vector(f.blocks, f.length, -stride)).Hindexed([]int{1}, fromTheEnd))
	case rotated:
		starts := make([]int, f.blocks)
		for block := range starts {
			starts[block] = f.index(block * f.length)
		}
		return 1, mpi.Must(t.IndexedBlock(f.length, starts))
	case resized:
		return f.blocks, mpi.Must(mpi.Must(t.Contiguous(f.length)).Resized(0, stride*t.Size()))
	case subarray:
		return 1, mpi.Must(t.Subarray([]int{f.blocks, stride}, []int{f.blocks, f.length}, []int{0, 0}, mpi.OrderC))
	}
	return f.count(), t
}

func (p *program) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s over ranks %v, sizes %v, units %v\n", p.flavor, p.members, p.sizes, p.units)
	for i, ph := range p.phases {
		fmt.Fprintf(&b, "phase %d: %s %v, asserts %t\n", i, ph.sync, ph.locks, ph.asserts)
		for j, s := range ph.steps {
			fmt.Fprintf(&b, "  %d: %d->%d %s %v of %v at byte %d, origin %v, target %v %s\n",
				j, s.origin, s.target, s.action, s.op, s.element.datatype, s.offset, s.local, s.remote, s.then)
		}
	}
	return b.String()
}

// drawer draws a program.
type drawer struct {
	*rapid.T
	program
	phase phase
	used  []int // bytes of each part, in this phase
}

// below is even, where rapid's own ranges favour their ends.
func (d *drawer) below(n int) int {
	x := rapid.Uint64().Draw(d.T, "") + rapid.Uint64().Draw(d.T, "")<<7
	return int(x * 0x9e3779b97f4a7c15 >> 40 % uint64(n))
}

func pick[T any](d *drawer, choices ...T) T { return choices[d.below(len(choices))] }

func programs(ranks int) *rapid.Generator[*program] {
	everyone := make([]int, ranks)
	for rank := range everyone {
		everyone[rank] = rank
	}
	return rapid.Custom(func(t *rapid.T) *program {
		d := &drawer{T: t}
		d.members = rapid.Permutation(everyone).Draw(t, "members")[:pick(d, ranks, ranks, ranks, ranks-1, 2, 1)]
		d.flavor = pick(d, created, createdOnHeap, allocated, shared, attached, attachedOnHeap)
		d.sizes = make([]int, len(d.members))
		for range d.members {
			unit := 1
			if !d.flavor.dynamic() {
				unit = pick(d, 1, 1, 3, 4, 8)
			}
			d.units = append(d.units, unit)
		}
		for range 2 + d.below(4) {
			d.drawPhase()
		}
		return &d.program
	})
}

func (d *drawer) drawPhase() {
	d.phase = phase{sync: pick(d, fence, generalActive, passive, passive), asserts: pick(d, false, true)}
	d.used = make([]int, len(d.members))
	if d.phase.sync == passive {
		for range d.members {
			d.phase.locks = append(d.phase.locks, pick(d, lockAll, lockShared, lockExclusive, lockExclusive))
		}
	}
	for range d.below(10) {
		d.drawZone()
	}
	d.phases = append(d.phases, d.phase)
}

func (d *drawer) drawZone() {
	s := step{origin: d.below(len(d.members)), target: d.below(len(d.members)), element: pick(d, elements...)}
	s.remote = d.drawForm(d.drawExtent(s.element.datatype.Size()))
	unit := d.units[s.target]
	s.offset = (d.used[s.target] + d.below(3) + unit - 1) / unit * unit
	d.used[s.target] = s.offset + s.remote.reach()*s.element.datatype.Size()
	d.sizes[s.target] = max(d.sizes[s.target], d.used[s.target])
	pick(d, d.oneWriter, d.readers, d.contributors, d.orderedAccumulates, d.flushedSequence, d.counters)(s)
}

func (d *drawer) drawExtent(size int) (blocks, length int) {
	switch n := d.below(20); {
	case n < 6:
		return 1, 1
	case n < 19 || race.Enabled && d.below(4) != 0:
		return 1 + d.below(6), 1 + d.below(9)
	}
	blocks = pick(d, 1, 2, 64) // now it is about as large as one of the engines' limits
	return blocks, pick(d, 2<<10, 16<<10, 32<<10, 64<<10)/size/blocks + d.below(2)
}

func (d *drawer) drawForm(blocks, length int) form {
	f := form{pick(d, contiguous, contiguous, contiguous, vector, backwards, rotated, resized, subarray), blocks, length, 0}
	if f.style != contiguous {
		f.gap = d.below(3)
	}
	return f
}

// add appends s as the action a, with an origin of its own.
func (d *drawer) add(s step, a action, op mpi.Op, then ...completion) {
	s.action, s.op, s.values, s.matches = a, op, d.below(1<<16), pick(d, false, true)
	s.local = d.drawForm(s.remote.blocks, s.remote.length)
	if s.remote.length < 100 && d.below(2) == 0 {
		s.local.blocks, s.local.length = s.local.length, s.local.blocks
	}
	if then == nil && d.phase.sync == passive {
		then = []completion{atEpochsEnd, atEpochsEnd, byRequest, byRequest, flushLocal, flushLocalAll, flush, flushAll}
	}
	if then != nil {
		s.then = pick(d, then...)
	}
	if a == fetchAndOp || a == swap || a == increase {
		if s.then == byRequest {
			s.then = atEpochsEnd
		}
		s.local = form{contiguous, 1, 1, 0}
		s.remote = s.local
	}
	d.phase.steps = append(d.phase.steps, s)
}

var commutative = []mpi.Op{mpi.Sum, mpi.Prod, mpi.Min, mpi.Max, mpi.Land, mpi.Lor, mpi.Lxor, mpi.Band, mpi.Bor, mpi.Bxor}

func (d *drawer) anyOp() mpi.Op { return pick(d, pick(d, commutative...), mpi.Sum, mpi.Replace) }

func (d *drawer) oneWriter(s step) {
	if d.below(4) != 0 {
		d.add(s, put, 0)
		return
	}
	for range 1 + d.below(3) {
		d.add(s, swap, 0)
	}
}

func (d *drawer) readers(s step) {
	for range 1 + d.below(3) {
		s.origin = d.below(len(d.members))
		d.add(s, get, 0)
	}
}

func (d *drawer) contributors(s step) {
	op := pick(d, commutative...)
	for range 2 + d.below(4) {
		s.origin = d.below(len(d.members))
		d.add(s, accumulate, op)
	}
}

// orderedAccumulates come from one origin, with one op or NoOp, as the default of accumulate_ops wants.
func (d *drawer) orderedAccumulates(s step) {
	op := d.anyOp()
	for range 1 + d.below(4) {
		if a := pick(d, accumulate, getAccumulate, fetchAndOp); a == accumulate {
			d.add(s, a, op)
		} else {
			d.add(s, a, pick(d, op, op, mpi.NoOp))
		}
	}
}

func (d *drawer) flushedSequence(s step) {
	if d.phase.sync != passive {
		d.oneWriter(s)
		return
	}
	for range 2 + d.below(4) {
		var op mpi.Op
		a := pick(d, put, get, accumulate, getAccumulate, fetchAndOp, swap)
		if !slices.Contains([]action{put, get, swap}, a) {
			op = d.anyOp()
		}
		d.add(s, a, op, flush, flushAll)
	}
}

func (d *drawer) counters(s step) {
	if !slices.Contains(d.phase.locks, lockExclusive) {
		d.orderedAccumulates(s)
	}
	for origin, l := range d.phase.locks {
		if s.origin = origin; l == lockExclusive {
			d.add(s, increase, mpi.Sum, atEpochsEnd)
		}
	}
}
