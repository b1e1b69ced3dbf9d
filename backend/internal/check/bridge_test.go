package check_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
)

// withPE gives a program a PE and a symmetric object.
func withPE(body func(p *program, pe *shmem.PE, sym []int64)) func(*program) {
	return func(p *program) {
		pe, err := shmem.Open(p.world)
		p.ok(err)
		sym, err := shmem.Malloc[int64](pe, words)
		p.ok(err)
		body(p, pe, sym)
		p.ok(pe.Close())
	}
}

var bridgeMistakes = []mistake{
	{"changing an NBI put's source", withPE(func(p *program, pe *shmem.PE, sym []int64) {
		source := []int64{1, 2}
		p.culprit(shmem.PutNBI(pe, sym, source, (p.rank+1)%ranks))
		p.fix(pe.Quiet)
		storeUnseen(&source[1], -1)
		p.reporter(pe.Quiet())
	}), mpi.ErrRMAConflict, everyone, `bytes 8\.\.16 of the buffer of shmembridge.PutNBI by rank \d @.*before shmembridge.Quiet`},

	{"a conflict before a barrier", withPE(func(p *program, pe *shmem.PE, sym []int64) {
		if p.rank == 0 {
			p.culprit(shmem.PutNBI(pe, sym, []int64{1, 2}, 1))
			p.fix(pe.Fence)
			p.culprit(shmem.P(pe, &sym[1], 3, 1))
		}
		p.reporter(pe.BarrierAll())
	}), mpi.ErrRMAConflict, first, `shmembridge.PutNBI by rank 0 @ and shmembridge.P by rank 0 @ both touch bytes 8\.\.16`},

	{"Malloc and a barrier", withPE(func(p *program, pe *shmem.PE, _ []int64) {
		if p.wrong && p.rank == 2 {
			_, err := shmem.Malloc[int64](pe, 1)
			p.reporter(err)
		} else {
			p.reporter(pe.BarrierAll())
		}
	}), mpi.ErrOther, everyone, `shmembridge.BarrierAll by rank 0 @ meets shmembridge.Malloc by rank 2 @`},
}

func nbiWaitsForQuietOrASignal(p *program, pe *shmem.PE, sym []int64) {
	p.mem = sym
	got := make([]int64, 1)
	if p.rank == 0 {
		p.ok(shmem.PutNBI(pe, sym, []int64{5}, 1))
		p.ok(shmem.GetNBI(pe, got, sym[3:], 1))
		p.ok(shmem.Put(pe, sym[1:], []int64{6}, 1))
	}
	p.sees(0, 0, "an NBI put, before the signal")
	p.sees(1, 6, "a blocking put")
	switch p.rank {
	case 0:
		p.ok(shmem.SignalOp(pe, &sym[2], 1, shmem.SignalSet, 1))
		assert.Equal(p.t, poisoned, unseen(got)[0])
	case 1:
		_, err := shmem.SignalWaitUntil(pe, &sym[2], shmem.CmpEQ, 1)
		p.ok(err)
		assert.EqualValues(p.t, 5, sym[0])
	}
	p.ok(p.world.Barrier())
	p.ok(pe.Quiet())
	assert.Zero(p.t, got[0])
}

func TestTheBridgeIsChecked(t *testing.T) {
	ranktest.Run(t, ranks, func(t *ranktest.T, world *mpi.Comm) {
		withPE(nbiWaitsForQuietOrASignal)(start(t, world, false))
		for _, m := range bridgeMistakes {
			m.check(t, world)
		}
	}, deadline)
}
