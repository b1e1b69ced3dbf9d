package main

import (
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
)

// The scattered rows draw from a table of 32 MiB, and scattered-add has scatteredMany atomics for each Quiet.
const tableWords, scatteredMany = 4 << 20, 1000

// bridge times the shmem API between two PEs.
func bridge(r *rank) {
	pe := mpi.Must(shmem.Open(r.world))
	word := &mpi.Must(shmem.Malloc[int64](pe, 1))[0]
	flag := &mpi.Must(shmem.Malloc[int64](pe, 1))[0]
	block := mpi.Must(shmem.Malloc[float64](pe, mebibyte/8))
	table := mpi.Must(shmem.Malloc[int64](pe, tableWords))
	for i := range table { // so that no row pays for the first touch of a page
		table[i] = 1
	}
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
	signalled := func(words int) {
		turn++
		if origin {
			shmem.PutSignal(pe, block, local[:words], flag, turn, shmem.SignalSet, 1)
		}
		shmem.SignalWaitUntil(pe, flag, shmem.CmpEQ, turn)
		if !origin {
			shmem.PutSignal(pe, block, local[:words], flag, turn, shmem.SignalSet, 0)
		}
	}
	r.row("put8-signal-pingpong", true, 10000, func() { signalled(1) })
	r.row("put4K-signal-pingpong", true, 5000, func() { signalled(512) })
	var draw random
	r.row("scattered-add", origin, 50, func() {
		for range scatteredMany {
			shmem.AtomicAdd(pe, &table[draw.below(tableWords)], 1, 1)
		}
		pe.Quiet()
	})
	r.row("scattered-fetch-add", origin, 20000, func() { shmem.AtomicFetchAdd(pe, &table[draw.below(tableWords)], 1, 1) })
	r.row("barrier-all", true, 10000, func() { pe.BarrierAll() })
	pe.Close()
}
