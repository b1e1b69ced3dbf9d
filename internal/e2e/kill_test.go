//go:build linux

package e2e

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
	"github.com/oriel-rma/oriel/win"
)

var kills = flag.Int("kills", 2, "how many seeds TestKillAtRandom tries in each mode")

// round is one turn of a loop that every rank runs. Peer is a random rank, and ctx may end at any moment.
type round func(ctx context.Context, peer int) error

// window returns a window of two elements on each rank, in ordinary memory if create is set.
func window(world *mpi.Comm, create bool) *win.Win {
	if create {
		return mpi.Must(win.Create(mpi.Buf(make([]int64, 2)), 8, nil, world))
	}
	return mpi.Must(win.Allocate(16, 8, nil, world))
}

// loops prepare a round for each call that can be given up, or that a failure ends. They are collective.
var loops = []struct {
	name    string
	prepare func(world *mpi.Comm, create bool) round
}{
	{"Context", func(world *mpi.Comm, _ bool) round {
		return func(context.Context, int) error {
			<-world.Context().Done()
			return context.Cause(world.Context())
		}
	}},
	{"WaitContext and Cancel", func(world *mpi.Comm, _ bool) round {
		return func(ctx context.Context, peer int) error {
			// Fewer messages are received than sent, so in time a send waits too.
			sent, received := mpi.Must(world.Isend(mpi.Buffer{}, peer, 0)), mpi.Must(world.Irecv(mpi.Buffer{}, mpi.AnySource, 0))
			err := received.WaitContext(ctx)
			if received.Active() && !received.Cancel() {
				err = received.Wait()
			}
			return cmp.Or(err, sent.WaitContext(ctx))
		}
	}},
	{"WaitContext of a get", func(world *mpi.Comm, create bool) round {
		w := window(world, create)
		_ = w.LockAll()
		return func(ctx context.Context, peer int) error {
			r, err := w.Rget(mpi.Val(new(int64)), peer, 0)
			return cmp.Or(err, r.WaitContext(ctx), w.Flush(peer))
		}
	}},
	{"Rflush and RflushAll", func(world *mpi.Comm, create bool) round {
		w, one := window(world, create), mpi.Val(new(int64(1)))
		_ = w.LockAll()
		return func(ctx context.Context, peer int) error {
			err := w.Accumulate(one, peer, 0, mpi.Sum)
			flush, flushErr := w.Rflush(peer)
			all, allErr := w.RflushAll()
			return cmp.Or(err, flushErr, allErr, flush.WaitContext(ctx), all.WaitContext(ctx))
		}
	}},
	{"WithLock", func(world *mpi.Comm, create bool) round {
		w := window(world, create)
		return func(ctx context.Context, peer int) error {
			var sides sync.WaitGroup
			var errs [2]error
			for i, kind := range []epoch.LockType{epoch.Shared, epoch.Exclusive} {
				sides.Go(func() {
					errs[i] = w.WithLock(ctx, peer, kind, func() error { return w.Get(mpi.Val(new(int64)), peer, 0) })
				})
			}
			sides.Wait()
			return cmp.Or(errs[:]...)
		}
	}},
	{"Await", func(world *mpi.Comm, create bool) round {
		w, goal := window(world, create), int64(0)
		_ = w.LockAll()
		return func(ctx context.Context, peer int) error {
			goal++
			_, err := win.FetchOp(w, int64(1), peer, 0, mpi.Sum)
			return cmp.Or(err, errorOf(win.Await(ctx, w, 0, func(count int64) bool { return count >= goal })))
		}
	}},
	{"WaitUntilContext", func(world *mpi.Comm, _ bool) round {
		p := mpi.Must(shmem.Open(world))
		word, goal := &mpi.Must(shmem.Malloc[int64](p, 1))[0], int64(0)
		return func(ctx context.Context, peer int) error {
			goal++
			return cmp.Or(shmem.AtomicAdd(p, word, 1, peer), shmem.WaitUntilContext(ctx, p, word, shmem.CmpGE, goal))
		}
	}},
	{"Free during a panic", func(world *mpi.Comm, _ bool) round {
		own := mpi.Must(world.Dup())
		return func(context.Context, int) (err error) {
			w, err := win.Allocate(8, 1, nil, own)
			if err != nil {
				return err
			}
			defer func() { _ = recover() }()
			defer func() { err = w.Free() }()
			panic("on purpose")
		}
	}},
}

// killAtRandom runs all loops side by side, until the seed's rank has failed. Report gets the error that ends each.
func killAtRandom(world *mpi.Comm, seed uint64, kill func(), report func(line string)) error {
	const longestLife = 20 * time.Millisecond
	plan := rand.New(rand.NewPCG(seed, 0))
	killed, life, create := plan.IntN(world.Size()), time.Duration(plan.Int64N(int64(longestLife))), plan.IntN(2) == 0
	var rounds []round
	for _, l := range loops {
		rounds = append(rounds, l.prepare(world, create))
	}
	// Once a rank has heard from all, none is preparing any more.
	if err := world.Barrier(); err != nil && world.Rank() == killed {
		return err
	}
	var running sync.WaitGroup
	for i, next := range rounds {
		running.Go(func() {
			random, err := rand.New(rand.NewPCG(seed, uint64(1+i+world.Rank()<<8))), error(nil)
			for err == nil || errors.Is(err, context.DeadlineExceeded) {
				ctx, cancel := context.WithTimeout(context.Background(), time.Duration(random.Int64N(int64(2*time.Millisecond))))
				err = next(ctx, random.IntN(world.Size()))
				cancel()
			}
			switch first, ok := errors.AsType[*mpi.RankError](err); {
			case world.Rank() == killed:
			case ok && first.Rank == killed && errors.Is(err, mpi.ErrProcFailed):
				report(loops[i].name + " names the rank\n")
			default:
				report(fmt.Sprintf("%s ended with %v\n", loops[i].name, err))
			}
		})
	}
	defer running.Wait()
	if world.Rank() == killed {
		time.Sleep(life)
		kill()
	}
	return nil
}

func TestKillAtRandom(t *testing.T) {
	t.Parallel()
	const ranks = 4
	for i, mode := range ranktest.Modes() {
		for k := range *kills {
			seed := uint64(i + k<<8)
			inParallel(t, fmt.Sprintf("%v/%d", mode, seed), func(t *testing.T) {
				j := newJob(t)
				if mode.Processes {
					j = setup{engine: mode.Engine, twoHosts: mode.Hosts > 1, env: []string{"ORIEL_GRACE=1h"}}.start(t, ranks, "kill-at-random", fmt.Sprint(seed))
					assert.Equal(t, []int{137}, j.wait())
					assert.Regexp(t, `^rank \d was killed by SIGKILL`, j.message())
				} else {
					require.ErrorContains(t, ranktest.Job(t, mode, ranks, func(world *mpi.Comm) error {
						return killAtRandom(world, seed, func() { world.Abort(1) }, func(line string) { fmt.Fprint(j, line) })
					}, ranktest.Deadline(deadline)).Err, "Abort")
				}
				assert.Equal(t, (ranks-1)*len(loops), strings.Count(j.String(), "names the rank"), "%s", j)
			})
		}
	}
}

func init() {
	programs["kill-at-random"] = managed(func(world *mpi.Comm, args []string) error {
		return killAtRandom(world, uint64(number(args[0])), func() { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) }, func(line string) { fmt.Print(line) })
	})
}
