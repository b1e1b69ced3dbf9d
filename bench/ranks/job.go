package main

import (
	"time"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/mpi"
)

// crowd times a step of a ring, which is meant to have more ranks than there are cores.
func crowd(r *rank) {
	w, at := r.open(8)
	one, next := int64(1), (r.world.Rank()+1)%r.world.Size()
	w.Fence()
	r.row("ring-put8-fence", true, 100, func() { w.Put(mpi.Val(&one), next, at); w.Fence() })
	w.Fence(epoch.NoSucceed)
	w.Free()
}

// idle reports the share of a core that rank 0's process uses while it waits for rank 1.
func idle(r *rank) {
	r.world.Barrier()
	began, before := time.Now(), mpi.Must(cpuTime())
	if !r.first {
		time.Sleep(time.Second / time.Duration(r.scale))
	}
	r.world.Barrier()
	used := mpi.Must(cpuTime()) - before
	r.report("waiting-cpu", 100*used.Seconds()/time.Since(began).Seconds(), "%")
}

// start prints nothing: it is timed from outside.
func start(r *rank) {
	w, _ := r.open(4096)
	w.Free()
}

// resident reports the most memory that any rank has had, after a step of a ring.
func resident(r *rank) {
	w, at := r.open(4096)
	one := int64(1)
	w.Fence()
	w.Put(mpi.Val(&one), (r.world.Rank()+1)%r.world.Size(), at)
	w.Fence(epoch.NoSucceed)
	w.Free()
	largest := mpi.Must(mpi.AllreduceValue(r.world, mpi.Must(peakResident()), mpi.Max))
	r.report("largest-resident", float64(largest)/mebibyte, "MiB")
}
