package main

import "github.com/oriel-rma/oriel/mpi"

// collective times collectives and messages between two ranks.
func collective(r *rank) {
	world, me := r.world, r.world.Rank()
	send, recv := ones(mebibyte), ones(mebibyte)

	// The ranks take turns as the root, so neither can run ahead of the other.
	root := 0
	bcast := func(data []float64) {
		root ^= 1
		world.Bcast(mpi.Buf(data), root)
	}
	pingPong := func(data []float64) {
		if me == 0 {
			world.Send(mpi.Buf(data), 1, 0)
		}
		world.Recv(mpi.Buf(data), 1-me, 0)
		if me == 1 {
			world.Send(mpi.Buf(data), 0, 0)
		}
	}

	r.row("allreduce8", true, 2000, func() { world.Allreduce(mpi.Buf(send[:1]), mpi.Buf(recv[:1]), mpi.Sum) })
	r.row("allreduce1M", true, 20, func() { world.Allreduce(mpi.Buf(send), mpi.Buf(recv), mpi.Sum) })
	r.row("bcast8", true, 2000, func() { bcast(recv[:1]) })
	r.row("bcast1M", true, 20, func() { bcast(recv) })
	r.row("pingpong8", true, 2000, func() { pingPong(recv[:1]) })
	r.row("pingpong1M", true, 20, func() { pingPong(recv) })
}
