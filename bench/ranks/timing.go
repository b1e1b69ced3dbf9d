package main

import (
	"fmt"
	"slices"
	"time"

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

// row reports the time of one pass of body. Ranks that are not active wait in the barrier.
func (r *rank) row(name string, active bool, count int, body func()) {
	passes := r.passes(count)
	r.timeBatches(name, passes, func() time.Duration {
		if !active {
			return 0
		}
		return timed(passes, body)
	})
}

// jointRow is row with every rank active, and a batch lasts until all have finished it.
func (r *rank) jointRow(name string, count int, body func()) {
	passes := r.passes(count)
	r.timeBatches(name, passes, func() time.Duration {
		return timed(passes, body) + timed(1, func() { r.world.Barrier() })
	})
}

func (r *rank) passes(count int) int { return max(count/r.scale, 1) }

// timeBatches reports the time of one pass in the median batch, after a batch that warms up.
func (r *rank) timeBatches(name string, passes int, batch func() time.Duration) {
	var took [1 + batches]time.Duration
	for i := range took {
		r.world.Barrier()
		took[i] = batch()
	}
	r.world.Barrier()
	slices.Sort(took[1:])
	r.report(name, float64(took[1+batches/2])/float64(passes), "ns")
}

func timed(passes int, body func()) time.Duration {
	began := time.Now()
	for range passes {
		body()
	}
	return time.Since(began)
}

func (r *rank) report(name string, value float64, unit string) {
	if r.first {
		fmt.Printf("%s %.3f %s\n", name, value, unit)
	}
}

// ones is written memory. Memory that is never written is one shared page of
// zeros, which is too quick to read.
func ones(bytes int) []float64 { return slices.Repeat([]float64{1}, bytes/8) }
