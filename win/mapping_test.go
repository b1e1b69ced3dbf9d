package win_test

import (
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func TestFastPathsAgreeWithPorts(t *testing.T) {
	ranktest.Run(t, 2, once(agreesWithoutAMapping[int8], agreesWithoutAMapping[int16], agreesWithoutAMapping[int32], agreesWithoutAMapping[int64]))
}

// The same random calls go to three windows. On Direct the first has its memory mapped for every
// call but one. The second is ordinary memory, which another process can't map. In the third each
// call goes to another attachment than the last, so that the port has to find it, in any mode.
func agreesWithoutAMapping[T int8 | int16 | int32 | int64](r *rank) {
	const size, calls = 32, 400
	mapped := mpi.Must(win.Allocate(size, 1, nil, r.world))
	ordinary := mpi.Must(win.Create(mpi.Buf(make([]int64, size/8)), 1, nil, r.world))
	dynamic, attached := mpi.Must(win.CreateDynamic(nil, r.world)), mpi.Must(mpi.AllocMem[byte](r.world, 2*size))
	r.ok(dynamic.Attach(mpi.Buf(attached[:size])), dynamic.Attach(mpi.Buf(attached[size:])))
	base := mpi.Must(mpi.BcastValue(r.world, mpi.Address(mpi.Buf(attached)), 1))

	type step struct {
		Form    string
		Fetched T
		Memory  [size]byte
	}
	trace := func(w *win.Win, base int, between func()) (steps []step) {
		random, in, out := rand.New(rand.NewPCG(5, 6)), new(T), new(T)
		forms := everyForm(in, out)
		r.ok(w.Lock(1, epoch.Exclusive))
		for range calls {
			f, disp := forms[random.IntN(len(forms))], []int{0, 8, 3}[random.IntN(3)]
			*in = T(random.Uint64())
			between()
			r.ok(f.call(w, base+disp), w.Flush(1))
			s := step{Form: f.name, Fetched: *out}
			r.ok(w.Get(mpi.Buf(s.Memory[:]), 1, base), w.Flush(1))
			steps = append(steps, s)
		}
		r.ok(w.Unlock(1))
		return steps
	}
	if r.me == 0 {
		want := trace(mapped, 0, func() {})
		assert.NotZero(r, want[calls-1].Memory)
		assert.Empty(r, cmp.Diff(want, trace(ordinary, 0, func() {})))
		assert.Empty(r, cmp.Diff(want, trace(dynamic, base, func() { mpi.Must(win.Load[T](dynamic, 1, base+size)) })))
	}
	r.ok(mapped.Free(), ordinary.Free(), dynamic.Free(), mpi.FreeMem(r.world, attached))
}
