package shmembridge_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
)

func TestWaitUntilContext(t *testing.T) {
	run(t, 2, []func(*rank){func(r *rank) {
		word := &malloc[int32](r, 1)[0]
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Millisecond)
		defer cancel()
		assert.Equal(r, context.DeadlineExceeded, shmem.WaitUntilContext(ctx, r.PE, word, shmem.CmpEQ, 1))
		r.ok(shmem.WaitUntilContext(ctx, r.PE, word, shmem.CmpEQ, 0))
		r.refused(mpi.ErrBuffer, shmem.WaitUntilContext(ctx, r.PE, new(int32), shmem.CmpEQ, 0))
		r.refused(mpi.ErrArg, shmem.WaitUntilContext(nil, r.PE, word, shmem.CmpEQ, 0)) //nolint:staticcheck // the mistake under test
		r.barrier()
		r.ok(shmem.AtomicSet(r.PE, word, 1, r.right))
		r.ok(shmem.WaitUntilContext(context.Background(), r.PE, word, shmem.CmpEQ, 1))
	}})
}

func TestSomeCallsAllocateNothing(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector allocates")
	}
	require.NoError(t, mpi.Run(1, func(world *mpi.Comm) error {
		p := mpi.Must(shmem.Open(world))
		words, zeros, found := mpi.Must(shmem.Malloc[int64](p, 64)), make([]int64, 64), 0
		assert.Zero(t, testing.AllocsPerRun(100, func() {
			a, _ := shmem.WaitUntilSome(p, words, nil, shmem.CmpEQ, 0)
			b, _ := shmem.TestSome(p, words, nil, shmem.CmpEQ, 0)
			c, _ := shmem.WaitUntilSomeVector(p, words, nil, shmem.CmpEQ, zeros)
			d, _ := shmem.TestSomeVector(p, words, nil, shmem.CmpEQ, zeros)
			found = len(a) + len(b) + len(c) + len(d)
		}))
		assert.Equal(t, 4*len(words), found)
		return p.Close()
	}))
}
