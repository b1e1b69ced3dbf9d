package main

import (
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
)

// bridge times the shmem API between two PEs.
func bridge(r *rank) {
	pe := mpi.Must(shmem.Open(r.world))
	word := &mpi.Must(shmem.Malloc[int64](pe, 1))[0]
	flag := &mpi.Must(shmem.Malloc[int64](pe, 1))[0]
	block := mpi.Must(shmem.Malloc[float64](pe, mebibyte/8))
	local := ones(mebibyte)
	origin := r.first

	r.row("p-quiet", origin, 20000, func() { shmem.P(pe, word, 1, 1); pe.Quiet() })
	r.row("g", origin, 20000, func() { shmem.G(pe, word, 1) })
	r.row("fetch-add", origin, 20000, func() { shmem.AtomicFetchAdd(pe, word, 1, 1) })
	r.row("put1M-quiet", origin, 100, func() { shmem.Put(pe, block, local, 1); pe.Quiet() })
	var turn int64
	r.row("flag-pingpong", true, 10000, func() {
		turn++
		if origin {
			shmem.P(pe, flag, turn, 1)
		}
		shmem.WaitUntil(pe, flag, shmem.CmpEQ, turn)
		if !origin {
			shmem.P(pe, flag, turn, 0)
		}
	})
	r.row("barrier-all", true, 10000, func() { pe.BarrierAll() })
	pe.Close()
}
