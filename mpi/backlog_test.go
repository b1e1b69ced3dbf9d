package mpi_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/mpi"
)

// BenchmarkReceiveBesideABacklog times a message to oneself while others, and as many receives, wait under other tags.
func BenchmarkReceiveBesideABacklog(b *testing.B) {
	for _, backlog := range []int{0, 600, 6000} {
		b.Run(fmt.Sprint(backlog), func(b *testing.B) {
			require.NoError(b, mpi.Run(1, func(world *mpi.Comm) error {
				world.SetErrhandler(mpi.ErrorsAreFatal)
				for range backlog {
					_ = world.Send(mpi.Buffer{}, 0, 1)
					_, _ = world.Irecv(mpi.Buffer{}, mpi.AnySource, 2)
				}
				for b.Loop() {
					_ = world.Send(mpi.Buffer{}, 0, 0)
					_, _ = world.Recv(mpi.Buffer{}, mpi.AnySource, 0)
				}
				return nil
			}))
		})
	}
}
