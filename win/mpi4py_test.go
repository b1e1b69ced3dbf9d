package win_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func TestMpi4pySpellings(t *testing.T) {
	ranktest.Run(t, 2, ranktest.InTurn(onBothMemories(spelledOperations), once(spelledConstructors)))
}

func spelledOperations(r *rank) {
	w, peer, got := openHolding[int64](r, 0, 1), r.next(), make([]int64, 4)
	r.refused(w.Lock_all(epoch.NoPut), mpi.ErrAssert)
	r.ok(w.Lock_all())
	r.ok(w.Get_accumulate(scalar[int64](1), mpi.Val(&got[0]), peer, 1, mpi.Sum), w.Flush_local(peer))
	finish(r)(w.Rget_accumulate(scalar[int64](3), mpi.Val(&got[1]), peer, 1, mpi.Prod, win.As(1, mpi.Int64)))
	r.ok(w.Fetch_and_op(scalar[int64](7), mpi.Val(&got[2]), peer, 1, mpi.Max), w.Flush_local_all())
	assert.Equal(r, []int64{1, 2, 6}, got[:3])
	r.ok(w.Compare_and_swap(scalar[int64](8), scalar[int64](7), mpi.Val(&got[3]), peer, 1), w.Flush_all())
	assert.EqualValues(r, 7, got[3])
	w.holds(r.me, 0, 8)
	r.ok(w.Unlock_all())
	w.free()
}

func spelledConstructors(r *rank) {
	dynamic := mpi.Must(win.Create_dynamic(mpi.Info{"no_locks": "true"}, r.world))
	assert.Equal(r, win.FlavorDynamic, dynamic.Flavor())
	assert.Equal(r, "true", dynamic.Info()["no_locks"])

	w := mpi.Must(win.Allocate_shared(24, 4, nil, r.world.Self()))
	mem, unit, err := w.Shared_query(0)
	assert.Equal(r, win.FlavorShared, w.Flavor())
	assert.Equal(r, []int{24, 4}, []int{len(mem), unit})
	r.ok(err, w.Free(), dynamic.Free())
}
