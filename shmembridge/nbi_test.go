package shmembridge_test

import (
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/exp/constraints"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
)

func arithmeticNBI[T shmem.Number](r *rank) {
	p, x, got, n := r.PE, &malloc[T](r, 1)[0], make([]T, 6), number[T]
	r.ok(errors.Join(
		shmem.AtomicSet(p, x, n(8), r.right),
		shmem.AtomicFetchIncNBI(p, &got[0], x, r.right),
		shmem.AtomicFetchAddNBI(p, &got[1], x, n(3), r.right),
		shmem.AtomicSwapNBI(p, &got[2], x, n(20), r.right),
		shmem.AtomicCompareSwapNBI(p, &got[3], x, n(21), n(40), r.right),
		shmem.AtomicCompareSwapNBI(p, &got[4], x, n(20), n(30), r.right),
		shmem.AtomicFetchNBI(p, &got[5], x, r.right),
		r.Quiet(),
	))
	assert.Equal(r, numbers[T](0, 8, 9, 12, 20, 20, 30), got)
	r.refused(mpi.ErrBuffer, shmem.AtomicFetchIncNBI(p, nil, x, r.right))
	r.refused(mpi.ErrBuffer, shmem.AtomicFetchIncNBI(p, x, &got[0], r.right))
	r.refused(mpi.ErrRank, shmem.AtomicFetchIncNBI(p, &got[0], x, r.n))
	assert.Equal(r, n(30), mpi.Must(shmem.AtomicFetch(p, x, r.right)))
}

func bitwiseNBI[T constraints.Integer](r *rank) {
	p, x, got := r.PE, &malloc[T](r, 1)[0], make([]T, 4)
	r.ok(errors.Join(
		shmem.AtomicSet(p, x, 0b0101, r.right),
		shmem.AtomicFetchOrNBI(p, &got[0], x, 0b1001, r.right),
		shmem.AtomicFetchAndNBI(p, &got[1], x, 0b1110, r.right),
		shmem.AtomicFetchXorNBI(p, &got[2], x, 0b0110, r.right),
		shmem.AtomicFetchNBI(p, &got[3], x, r.right),
		r.Quiet(),
	))
	assert.Equal(r, []T{0b0101, 0b1101, 0b1100, 0b1010}, got)
}

func TestAlltoalls(t *testing.T) { run(t, 3, []func(*rank){stridedAlltoall, stridedAlltoallMistakes}) }

func stridedAlltoall(r *rank) {
	const n, destStride, sourceStride = 2, 3, 2
	source, dest := make([]int, (r.n*n-1)*sourceStride+1), malloc[int](r, (r.n*n-1)*destStride+1)
	want := make([]int, len(dest))
	for i := range r.n * n {
		source[i*sourceStride], want[i*destStride] = 100*r.me+i+1, 100*(i/n)+r.me*n+i%n+1
	}
	r.ok(shmem.Alltoalls(r.PE, shmem.TeamWorld, dest, source, destStride, sourceStride, n))
	assert.Equal(r, want, dest)
	r.ok(shmem.Alltoalls(r.PE, shmem.TeamWorld, dest, dest, sourceStride, destStride, n))
	for i := 0; i < len(source); i += sourceStride {
		assert.Equal(r, source[i], dest[i], "the way back, in place")
	}
	r.ok(shmem.Alltoalls[int](r.PE, shmem.TeamWorld, nil, nil, 1, 1, 0))
}

func stridedAlltoallMistakes(r *rank) {
	for _, c := range []struct {
		class                                     mpi.Class
		dest, source, destStride, sourceStride, n int
	}{
		{mpi.ErrTruncate, 4, 5, 2, 2, 1}, {mpi.ErrBuffer, 5, 4, 2, 2, 1}, {mpi.ErrArg, 5, 5, 0, 2, 1}, {mpi.ErrArg, 5, 5, 2, -1, 1},
		{mpi.ErrCount, 5, 5, 2, 2, -1}, {mpi.ErrSize, 6, 6, 1, 1, 2}, {mpi.ErrBuffer, 5, 5, 2, math.MaxInt, 1}, {mpi.ErrBuffer, 5, 5, 1, 1, math.MaxInt},
	} {
		if r.me != 1 {
			c.dest, c.source, c.destStride, c.sourceStride, c.n = 5, 5, 2, 2, 1
		}
		r.refused(c.class, shmem.Alltoalls(r.PE, shmem.TeamWorld, make([]int, c.dest), make([]int, c.source), c.destStride, c.sourceStride, c.n))
	}
}

// Package e2e has the jobs of processes.
func TestGlobalExitEndsARun(t *testing.T) {
	ranktest.Each(t, 3, func(t *testing.T, mode ranktest.Mode) {
		for _, status := range []int{0, 3} {
			err := mpi.Run(3, func(world *mpi.Comm) error {
				p, err := shmem.Open(world)
				if err != nil {
					return err
				}
				if p.MyPE() == 1 {
					p.GlobalExit(status)
					t.Error("GlobalExit has returned")
				}
				return p.BarrierAll()
			}, mpi.Engine(mode.Engine))
			if status == 0 {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, "rank 1 failed: it called GlobalExit(3)")
			}
		}
	}, ranktest.Only(ranktest.Goroutines))
}
