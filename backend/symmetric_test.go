package backend_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/mpi/comm"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
)

func TestSymmetricHeap(t *testing.T) {
	ranktest.Run(t, 2, ranktest.Cases(func(t *ranktest.T, world *mpi.Comm, run func(*ranktest.T, *backend.Team)) {
		team := mpi.Must((*comm.Comm)(world).Members().Dup())
		run(t, team)
		team.Free()
	}, everyObjectResolvesAlikeOnAllPEs, aFreedTeamCannotBeEntered), ranktest.Deadline(time.Minute))
}

// The objects' sizes lie on both sides of a granule, of a leaf of the index, and of the first arena.
func everyObjectResolvesAlikeOnAllPEs(t *ranktest.T, team *backend.Team) {
	heap, random, other := mpi.Must(backend.NewSymmetricHeap(team)), rand.New(rand.NewPCG(3, 4)), 1-team.Rank()
	objects := make([][]byte, 8)
	for range 40 {
		i := random.IntN(len(objects))
		old := objects[i]
		objects[i] = mpi.Must(heap.Realloc("Realloc", old, random.IntN(1<<random.IntN(19)), 1<<random.IntN(14), nil))
		if len(old) > 0 {
			_, _, err := heap.Default().Resolve(uintptr(shm.Address(old)), 1, other)
			require.ErrorIs(t, err, mpi.ErrBuffer)
		}
		var offsets [8]int
		for j, object := range objects {
			if len(object) == 0 {
				continue
			}
			rest := object[random.IntN(len(object)):]
			_, offset, err := heap.Default().Resolve(uintptr(shm.Address(rest)), len(rest), other)
			require.NoError(t, err)
			offsets[j] = offset
			_, _, err = heap.Default().Resolve(uintptr(shm.Address(rest)), len(rest)+1, other)
			require.ErrorIs(t, err, mpi.ErrRMARange)
		}
		require.Equal(t, slices.Repeat([][8]int{offsets}, 2), mpi.Must(backend.Exchange(team, offsets, nil)))
	}
	require.NoError(t, heap.Free())
}

func aFreedTeamCannotBeEntered(t *ranktest.T, team *backend.Team) {
	require.NoError(t, team.EnterCollective())
	require.ErrorIs(t, team.EnterCollective(), mpi.ErrOther)
	team.LeaveCollective()
	require.NoError(t, team.EnterCollective())
	team.Free()
	team.LeaveCollective()
	require.Error(t, team.EnterCollective())
}
