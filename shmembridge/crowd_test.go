package shmembridge_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
)

// onTwoRanks runs a benchmark's body, whose errors end the job.
func onTwoRanks(b *testing.B, body func(world *mpi.Comm, p *shmem.PE)) {
	b.Helper()
	require.NoError(b, mpi.Run(2, func(world *mpi.Comm) error {
		world.SetErrhandler(mpi.ErrorsAreFatal)
		p := mpi.Must(shmem.Open(world))
		body(world, p)
		return p.Close()
	}))
}

// BenchmarkPingPongBesideBlockedWaits times a round trip while other goroutines of rank 0 wait for something else.
func BenchmarkPingPongBesideBlockedWaits(b *testing.B) {
	type channel struct {
		send    func(world *mpi.Comm, p *shmem.PE, words []int64, i int, value int64)
		receive func(world *mpi.Comm, p *shmem.PE, words []int64, i int, value int64)
	}
	for name, c := range map[string]channel{
		"messages": {
			func(world *mpi.Comm, p *shmem.PE, _ []int64, i int, _ int64) {
				_ = world.Send(mpi.Buffer{}, 1-p.MyPE(), i)
			},
			func(world *mpi.Comm, p *shmem.PE, _ []int64, i int, _ int64) {
				_, _ = world.Recv(mpi.Buffer{}, 1-p.MyPE(), i)
			},
		},
		"signals": {
			func(_ *mpi.Comm, p *shmem.PE, words []int64, i int, value int64) {
				_ = shmem.SignalOp(p, &words[i], value, shmem.SignalSet, 1-p.MyPE())
			},
			func(_ *mpi.Comm, p *shmem.PE, words []int64, i int, value int64) {
				_ = shmem.WaitUntil(p, &words[i], shmem.CmpEQ, value)
			},
		},
	} {
		for _, blocked := range []int{0, 1000} {
			b.Run(fmt.Sprintf("%s/blocked=%d", name, blocked), func(b *testing.B) {
				onTwoRanks(b, func(world *mpi.Comm, p *shmem.PE) {
					const first = 16 // of the blocked waits' words, which is far from the word in play
					words := mpi.Must(shmem.Malloc[int64](p, first+blocked))
					if p.MyPE() == 1 {
						for round := range int64(b.N) {
							c.receive(world, p, words, 0, round+1)
							c.send(world, p, words, 0, round+1)
						}
						_ = p.BarrierAll()
						for i := range blocked {
							c.send(world, p, words, first+i, 1)
						}
						return
					}
					var crowd sync.WaitGroup
					for i := range blocked {
						crowd.Go(func() { c.receive(world, p, words, first+i, 1) })
					}
					time.Sleep(200 * time.Millisecond) // the crowd's own start is not what is timed
					b.ResetTimer()
					for round := range int64(b.N) {
						c.send(world, p, words, 0, round+1)
						c.receive(world, p, words, 0, round+1)
					}
					b.StopTimer()
					_ = p.BarrierAll()
					crowd.Wait()
				})
			})
		}
	}
}

// BenchmarkSignalAmongWaiters times a round trip with each of PE 0's blocks in turn, which wait on words of their own.
func BenchmarkSignalAmongWaiters(b *testing.B) {
	for _, waiters := range []int{2, 8, 64} {
		b.Run(fmt.Sprintf("waiters=%d", waiters), func(b *testing.B) {
			onTwoRanks(b, func(_ *mpi.Comm, p *shmem.PE) {
				words := mpi.Must(shmem.Malloc[int64](p, waiters))
				if p.MyPE() == 0 {
					_ = p.Launch(waiters, func(p *shmem.PE, g int) error {
						for round := g + 1; round <= b.N; round += waiters {
							_ = shmem.WaitUntil(p, &words[g], shmem.CmpEQ, int64(round))
							_ = shmem.SignalOp(p, &words[0], int64(round), shmem.SignalSet, 1)
						}
						return nil
					})
					return
				}
				time.Sleep(50 * time.Millisecond) // the worst start, with every wait dormant
				b.ResetTimer()
				for round := 1; round <= b.N; round++ {
					_ = shmem.SignalOp(p, &words[(round-1)%waiters], int64(round), shmem.SignalSet, 0)
					_ = shmem.WaitUntil(p, &words[0], shmem.CmpEQ, int64(round))
				}
			})
		})
	}
}

// BenchmarkLaunch times a launch whose blocks each make one atomic and meet in a barrier.
func BenchmarkLaunch(b *testing.B) {
	for _, blocks := range []int{1, 64} {
		b.Run(fmt.Sprintf("blocks=%d", blocks), func(b *testing.B) {
			onTwoRanks(b, func(_ *mpi.Comm, p *shmem.PE) {
				count := &mpi.Must(shmem.Malloc[int64](p, 1))[0]
				for range b.N {
					_ = p.Launch(blocks, func(p *shmem.PE, _ int) error {
						_ = shmem.AtomicInc(p, count, 1-p.MyPE())
						return p.BarrierAll()
					})
				}
			})
		})
	}
}
