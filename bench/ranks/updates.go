package main

import "github.com/oriel-rma/oriel/mpi"

// updates is HPC Challenge's RandomAccess. Each number of one pseudo-random stream is XORed into the
// word of a global table that its low bits name. The stream is four times as long as the table, and
// a rank may look 1,024 numbers ahead. The ranks must be a power of two.
func updates(r *rank) {
	const lookAhead = 1024
	me, ranks, bits := r.world.Rank(), r.world.Size(), r.scaledBits(20, 10)
	words := 1 << bits
	home := func(x uint64) (rank, index int) { return int(x>>bits) & (ranks - 1), int(x) & (words - 1) }
	w, table := openOf[uint64](r, words)
	for i := range table {
		table[i] = uint64(me*words + i)
	}

	ahead := make([]uint64, lookAhead)
	w.LockAll()
	r.program("updates", func(watch *stopwatch) {
		x := streamAt(me * 4 * words)
		for range 4 * words / lookAhead {
			for i := range ahead {
				x = streamNext(x)
				ahead[i] = x
			}
			watch.communicate(func() {
				for i := range ahead {
					rank, index := home(ahead[i])
					w.Accumulate(mpi.Val(&ahead[i]), rank, index, mpi.Bxor)
				}
				w.FlushLocalAll()
			})
		}
		watch.communicate(func() { w.FlushAll() })
	})
	w.Sync()

	// A second XOR undoes the first. HPC Challenge lets 1% of the words be wrong, and this lets none.
	for x, left := uint64(1), 4*words*ranks; left > 0; left-- {
		x = streamNext(x)
		if rank, index := home(x); rank == me {
			table[index] ^= x
		}
	}
	wrong := 0
	for i, word := range table {
		if word != uint64(me*words+i) {
			wrong++
		}
	}
	r.verify("updates", wrong)
	w.UnlockAll()
	w.Free()
}

// streamNext multiplies by t, modulo t^64 + t^2 + t + 1 over GF(2).
func streamNext(x uint64) uint64 { return x<<1 ^ x>>63*7 }

// streamAt is t^n, the stream's number after n steps, by repeated squaring.
func streamAt(n int) uint64 {
	if n == 0 {
		return 1
	}
	root, square := streamAt(n/2), uint64(0)
	for bit := 63; bit >= 0; bit-- {
		square = streamNext(square) ^ root>>bit&1*root
	}
	if n%2 == 1 {
		return streamNext(square)
	}
	return square
}
