package win_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func TestSharedMemory(t *testing.T) {
	ranktest.Run(t, 4, ranktest.InTurn(
		onMemory([]memoryKind{shared}, partsFollowInRankOrder, emptyPartsKeepTheirPlace, noncontiguousPartsAreShared),
		onBothMemories(queryGivesWhatIsMapped),
		onMemory([]memoryKind{allocated, shared}, pairsDoNotCollide),
		once(sharingStopsAtTheHost),
	))
}

func query(r *rank, w *win.Win, peer int) []byte {
	mem, _, err := w.SharedQuery(peer)
	r.ok(err)
	return mem
}

func addressOf(mem []byte) int { return mpi.Address(mpi.Buf(mem)) }

func partsFollowInRankOrder(r *rank) {
	w := mpi.Must(win.AllocateShared(r.me, 1+r.me, nil, r.world))
	copy(w.Memory(), slices.Repeat([]byte{byte(r.me)}, r.me))
	r.ok(w.Sync(), r.world.Barrier(), w.Sync())
	block := mpi.Must(w.SharedBlock())
	assert.Equal(r, []byte{1, 2, 2, 3, 3, 3}, block)
	assert.Zero(r, addressOf(block)%64)
	assert.Same(r, &block[3], &query(r, w, 3)[0])

	first, unit, err := w.SharedQuery(mpi.ProcNull)
	r.ok(err)
	assert.Equal(r, []byte{1}, first)
	assert.Equal(r, 2, unit)
	r.ok(w.Free())
}

func emptyPartsKeepTheirPlace(r *rank) {
	sizes := []int{64, 0, 64, 0}
	w := openHolding(r, slices.Repeat([]byte{byte(10 + r.me)}, sizes[r.me])...)
	start := addressOf(query(r, w.Win, 0))
	for peer, offset := range []int{0, 64, 64, 128} {
		part := query(r, w.Win, peer)
		assert.Equal(r, slices.Repeat([]byte{byte(10 + peer)}, sizes[peer]), part)
		assert.Equal(r, offset, addressOf(part)-start, "rank %d", peer)
	}
	assert.Equal(r, start, addressOf(query(r, w.Win, mpi.ProcNull)))
	w.free()

	w = openWindow[byte](r, 0)
	for _, peer := range []int{0, 1, 2, 3, mpi.ProcNull} {
		assert.Empty(r, query(r, w.Win, peer))
	}
	assert.Empty(r, mpi.Must(w.SharedBlock()))
	w.free()
}

func noncontiguousPartsAreShared(r *rank) {
	w := openWithInfo[byte](r, 3, mpi.Info{"alloc_shared_noncontig": "true"})
	copy(query(r, w.Win, r.next()), []byte{1, 2, byte(r.next())})
	w.holds(r.me, 1, 2, byte(r.me))
	_, err := w.SharedBlock()
	r.refused(err, mpi.ErrRMAFlavor, "alloc_shared_noncontig")
	w.free()
}

func queryGivesWhatIsMapped(r *rank) {
	w := openHolding(r, byte(r.me), 9)
	for peer := range r.size {
		if part := query(r, w.Win, peer); engineTo(r, peer) == backend.Direct {
			assert.Equal(r, []byte{byte(peer), 9}, part)
		} else {
			assert.Empty(r, part)
		}
	}
	w.free()
}

func pairsDoNotCollide(r *rank) {
	pair := r.over(mpi.Must(r.world.Split(r.me/2, 0)))
	for round := range scaled(100) {
		pattern := counting[int64](r.me/2<<32+round<<16, 512)
		w := openWindow[int64](pair, 512)
		byFence(pair, w.Win, func() { r.ok(w.Put(mpi.Buf(pattern), pair.next(), 0)) })
		assertSame(r, pattern, w.mem)
		w.free()
	}
	r.ok(pair.world.Free())
}

func sharingStopsAtTheHost(r *rank) {
	if r.Hosts > 1 {
		_, err := win.AllocateShared(8, 1, nil, r.world)
		r.refused(err, mpi.ErrRMAShared, "ranks 0 and 2", "SplitShared")
	}
	host := r.over(mpi.Must(r.world.SplitShared(0)))
	require.Equal(r, r.size/r.Hosts, host.size)
	host.kind = shared
	w := openHolding(host, byte(host.me))
	assert.Equal(r, tabulate(host.size, func(i int) byte { return byte(i) }), mpi.Must(w.SharedBlock()))
	w.free()
}
