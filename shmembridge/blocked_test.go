package shmembridge_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/internal/mpi/comm"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
	shmem "github.com/oriel-rma/oriel/shmembridge"
)

func TestBlockedGoroutinesSleepThroughAPingPong(t *testing.T) {
	run(t, 2, []func(*rank){blockedGoroutinesSleepThroughAPingPong})
}

func blockedGoroutinesSleepThroughAPingPong(r *rank) {
	const blocked, trips = 1000, 100
	words, none := malloc[int64](r, 2+2*blocked), mpi.Buffer{}
	waits := []func(i int) error{
		func(i int) error { return errorOf(r.world.Recv(none, 1, i)) },
		func(i int) error { return errorOf(r.world.Probe(mpi.AnySource, i)) },
		func(i int) error {
			return errorOf(req.Waitany([]req.Request{mpi.Must(r.world.Irecv(none, 1, i+1+blocked)), mpi.Must(r.world.Irecv(none, 1, i))}))
		},
		func(i int) error { return shmem.WaitUntil(r.PE, &words[2*i], shmem.CmpEQ, 1) },
		func(i int) error { return errorOf(shmem.WaitUntilAny(r.PE, words[2*i-1:2*i+1], nil, shmem.CmpEQ, 1)) },
	}
	signal := func(i int, value int64) {
		r.ok(r.world.Send(none, r.right, i))
		r.ok(shmem.AtomicSet(r.PE, &words[2*i], value, r.right))
	}
	var crowd sync.WaitGroup
	waiter := (*comm.Comm)(r.world).Rank().Runtime.Waiter()
	if r.me == 0 {
		for i := range blocked {
			crowd.Go(func() { assert.NoError(r, waits[i%len(waits)](1+i)) })
		}
		for waiter.Sleep().Waits < blocked {
			time.Sleep(time.Millisecond)
		}
	}
	r.barrier()
	before := waiter.Looks()
	for trip := range int64(trips) {
		if r.me == 0 {
			signal(0, trip+1)
		}
		r.ok(errorOf(r.world.Recv(none, r.right, 0)))
		r.ok(shmem.WaitUntil(r.PE, &words[0], shmem.CmpEQ, trip+1))
		if r.me == 1 {
			signal(0, trip+1)
		}
	}
	// A blocked wait may look as it settles, and the ping-pong's own may sleep. One kind of wait that every event woke would make 20,000.
	assert.Less(r, waiter.Looks()-before, uint64(4*blocked))
	r.barrier()
	for i := 1; i <= blocked && r.me == 1; i++ {
		signal(i, 1)
	}
	crowd.Wait()
}
