package main

import (
	"fmt"
	"time"

	"github.com/oriel-rma/oriel/mpi"
)

// programs runs the whole programs. Each checks its own result, and ends the job if that is wrong.
func programs(r *rank) {
	updates(r)
	multiply(r)
	hashTable(r)
}

// A stopwatch adds up the time that a rank spends in communication.
type stopwatch struct{ spent time.Duration }

func (s *stopwatch) communicate(calls func()) {
	began := time.Now()
	calls()
	s.spent += time.Since(began)
}

// program reports the time until every rank has finished body, and the most that any spent in communication.
func (r *rank) program(name string, body func(*stopwatch)) {
	var watch stopwatch
	r.world.Barrier()
	total := timed(1, func() { body(&watch); r.world.Barrier() })
	r.report(name+"-total", mpi.Must(mpi.AllreduceValue(r.world, float64(total), mpi.Max)), "ns")
	r.report(name+"-communication", mpi.Must(mpi.AllreduceValue(r.world, float64(watch.spent), mpi.Max)), "ns")
}

// verify ends the job if this rank found anything wrong.
func (r *rank) verify(name string, wrong int) {
	if wrong > 0 {
		panic(fmt.Sprintf("%s: %d results are wrong", name, wrong))
	}
}

// scaledBits is the exponent of 1<<bits over the scale, but no lower than least.
func (r *rank) scaledBits(bits, least int) int {
	for scale := r.scale; scale > 1 && bits > least; scale /= 2 {
		bits--
	}
	return bits
}
