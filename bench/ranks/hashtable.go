package main

import (
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

// inFlight is how many keys a rank works on at once.
const inFlight = 64

// A table counts keys. Its slots are spread over the ranks, and it probes them linearly.
type table struct {
	w      *win.Win
	watch  *stopwatch
	bits   int // a rank has 1<<bits slots
	mask   int // of the number of a slot in the whole table
	probes []probe
	empty  uint64
	one    uint64
}

// A probe is a key's search for its slot.
type probe struct {
	key   uint64
	slot  int
	found [2]uint64 // what the slot held: a key or 0, and its count
	want  uint64    // the count that a lookup must give
}

// hashTable has each rank count a run of keys, half of which the next rank counts too, and then look
// up as many, half of them absent. The ranks must be a power of two.
func hashTable(r *rank) {
	me, ranks, bits := r.world.Rank(), r.world.Size(), r.scaledBits(20, 8)
	run := 1 << bits / 2
	distinct := (ranks + 1) * run / 2
	w, slots := openOf[uint64](r, 2<<bits)
	t := &table{w: w, bits: bits, mask: ranks<<bits - 1, probes: make([]probe, 0, inFlight), one: 1}

	wrong, draw := 0, random(me)
	w.LockAll()
	r.program("hash", func(watch *stopwatch) {
		t.watch = watch
		for first := me * run / 2; first < me*run/2+run; first += inFlight {
			for i := range inFlight {
				t.begin(first+i, 0)
			}
			t.count()
		}
		watch.communicate(func() { w.FlushAll(); r.world.Barrier() })
		for range run / inFlight {
			for range inFlight {
				number, want := draw.below(2*distinct), uint64(0)
				for rank := range ranks {
					if first := rank * run / 2; first <= number && number < first+run {
						want++
					}
				}
				t.begin(number, want)
			}
			wrong += t.lookUp()
		}
	})
	w.Sync()

	var keys, counts int
	for i := 0; i < len(slots); i += 2 {
		keys += int(min(slots[i], 1))
		counts += int(slots[i+1])
	}
	keys, counts = mpi.Must(mpi.AllreduceValue(r.world, keys, mpi.Sum)), mpi.Must(mpi.AllreduceValue(r.world, counts, mpi.Sum))
	if keys != distinct || counts != ranks*run {
		wrong++
	}
	r.verify("hash", wrong)
	w.UnlockAll()
	w.Free()
}

// begin adds a probe for the key of that number.
func (t *table) begin(number int, want uint64) {
	key := mix(uint64(number) + 1)
	t.probes = append(t.probes, probe{key: key, slot: int(key) & t.mask, want: want})
}

func (t *table) home(p *probe) (rank, disp int) {
	return p.slot >> t.bits, 2 * (p.slot & (1<<t.bits - 1))
}

// count claims or finds each probe's slot by compare-and-swap, and adds one to the count there.
func (t *table) count() {
	for len(t.probes) > 0 {
		t.watch.communicate(func() {
			for i := range t.probes {
				p := &t.probes[i]
				rank, disp := t.home(p)
				t.w.CompareAndSwap(mpi.Val(&p.key), mpi.Val(&t.empty), mpi.Val(&p.found[0]), rank, disp)
			}
			t.w.FlushLocalAll()
			for i := range t.probes {
				if p := &t.probes[i]; p.ended() {
					rank, disp := t.home(p)
					t.w.Accumulate(mpi.Val(&t.one), rank, disp+1, mpi.Sum)
				}
			}
		})
		t.advance()
	}
}

// lookUp gets slots until each probe has met its key or an empty one, and returns how many counts were wrong.
func (t *table) lookUp() (wrong int) {
	for len(t.probes) > 0 {
		t.watch.communicate(func() {
			for i := range t.probes {
				p := &t.probes[i]
				rank, disp := t.home(p)
				t.w.Get(mpi.Buf(p.found[:]), rank, disp)
			}
			t.w.FlushLocalAll()
		})
		for i := range t.probes {
			if p := &t.probes[i]; p.ended() && p.found[1] != p.want {
				wrong++
			}
		}
		t.advance()
	}
	return wrong
}

func (p *probe) ended() bool { return p.found[0] == 0 || p.found[0] == p.key }

// advance keeps the probes that met another key, and moves them to the next slot.
func (t *table) advance() {
	left := t.probes[:0]
	for _, p := range t.probes {
		if !p.ended() {
			p.slot = (p.slot + 1) & t.mask
			left = append(left, p)
		}
	}
	t.probes = left
}
