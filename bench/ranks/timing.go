package main

import (
	"fmt"
	"slices"

	"github.com/oriel-rma/oriel/mpi"
)

const (
	mebibyte = 1 << 20
	batches  = 7
)

// rank is one rank's view of a run.
type rank struct {
	world  *mpi.Comm
	first  bool // rank 0: the origin of one-sided rows, and the one that prints
	scale  int
	flavor string
}

// row reports the time of one pass of body: the median of the batches, after one
// that warms up. Ranks that are not active wait in the barrier.
func (r *rank) row(name string, active bool, count int, body func()) {
	passes := max(count/r.scale, 1)
	var ns [1 + batches]float64
	for batch := range ns {
		r.world.Barrier()
		began := mpi.Wtime()
		if active {
			for range passes {
				body()
			}
		}
		ns[batch] = (mpi.Wtime() - began) * 1e9 / float64(passes)
	}
	r.world.Barrier()
	slices.Sort(ns[1:])
	r.report(name, ns[1+batches/2], "ns")
}

func (r *rank) report(name string, value float64, unit string) {
	if r.first {
		fmt.Printf("%s %.3f %s\n", name, value, unit)
	}
}

// ones is written memory. Memory that is never written is one shared page of
// zeros, which is too quick to read.
func ones(bytes int) []float64 { return slices.Repeat([]float64{1}, bytes/8) }
