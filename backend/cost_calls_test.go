package backend_test

import (
	"errors"
	"slices"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
	shmem "github.com/oriel-rma/oriel/shmembridge"
	"github.com/oriel-rma/oriel/win"
)

// class is the most that a call may cost in a job of some shape.
type class func(shape) cost

// frameBytes is what a frame of a constant size may take, with its payload.
const frameBytes = 200

// disseminations is the class of n barriers.
func disseminations(n int) class {
	return func(s shape) cost {
		steps := n * s.rounds()
		return cost{steps, steps * s.hosts, steps, steps * s.hosts * frameBytes}
	}
}

// tree is the class of a broadcast.
func tree(s shape) cost { return cost{s.rounds(), s.hosts - 1, s.rounds(), s.hosts * frameBytes} }

// wrapping is what a dissemination takes besides if a message whose blocks wrap around goes as two.
func wrapping(s shape) cost { return cost{frames: s.hosts, busiest: s.rounds()} }

// directIfFew is what a call may take besides among four ranks, where each block goes straight to its receiver.
func directIfFew(s shape) cost {
	if s.ranks() > 4 {
		return cost{}
	}
	return cost{frames: s.ranks(), busiest: 1}
}

// eachRank is the class of a call in which every rank causes a few frames, spread evenly over the hosts.
func eachRank(chain, frames int) class {
	return func(s shape) cost {
		return cost{chain, frames * s.ranks(), frames * s.perHost, frames * s.ranks() * frameBytes}
	}
}

// oneRank is the class of a call that one rank makes, with a few frames.
func oneRank(chain, frames int) class {
	return func(shape) cost { return cost{chain, frames, frames, frames * frameBytes} }
}

// toManager is the class of one round trip from each host to the one that manages a window's group lock.
func toManager(s shape) cost { return cost{2, 2 * s.hosts, s.hosts, 2 * s.hosts * frameBytes} }

// The classes of the data that a call carries: so many bytes for each rank, at each level of a tree;
// for each rank, to each host; or for each pair of ranks, in half of the rounds.
func upATree(bytes int) class {
	return func(s shape) cost { return cost{bytes: bytes * s.ranks() * s.rounds()} }
}

func toEachHost(bytes int) class {
	return func(s shape) cost { return cost{bytes: bytes * s.ranks() * s.hosts} }
}

func forEachPair(bytes int) class {
	return func(s shape) cost { return cost{bytes: bytes * s.ranks() * s.ranks() * s.rounds() / 2} }
}

func sum(classes ...class) class {
	return func(s shape) (all cost) {
		for _, class := range classes {
			c := class(s)
			all = cost{all.chain + c.chain, all.frames + c.frames, all.busiest + c.busiest, all.bytes + c.bytes}
		}
		return all
	}
}

// caller is one rank, with what its calls need.
type caller struct {
	*mpi.Comm
	me, left, right, far int
	word, result         mpi.Buffer
	out, in              mpi.Buffer // a word for each rank
	ones                 []int
	pe                   *shmem.PE
}

// newCaller picks neighbours that are on other hosts, of which none has more than four ranks.
func newCaller(world *mpi.Comm) *caller {
	me, n := world.Rank(), world.Size()
	step := min(4, n/4)
	return &caller{
		Comm: world, me: me, left: (me + n - step) % n, right: (me + step) % n, far: (me + n/2 + 1) % n,
		word: mpi.Val(new(int64)), result: mpi.Val(new(int64)),
		out: mpi.Buf(make([]int64, n)), in: mpi.Buf(make([]int64, n)), ones: slices.Repeat([]int{1}, n),
	}
}

func (c *caller) window() *win.Win { return mpi.Must(win.Allocate(64, 8, nil, c.Comm)) }

// call has a set-up, which is not counted, and returns what is.
type call struct {
	name    string
	class   class
	prepare func(*caller) func() error
}

// simply is the set-up of a call that needs none.
func simply(run func(*caller) error) func(*caller) func() error {
	return func(c *caller) func() error { return func() error { return run(c) } }
}

// onWindow is the set-up of a call on a new window.
func onWindow(run func(*caller, *win.Win) error) func(*caller) func() error {
	return func(c *caller) func() error {
		w := c.window()
		return func() error { return run(c, w) }
	}
}

// again is onWindow for the second such call.
func again(run func(*caller, *win.Win) error) func(*caller) func() error {
	return func(c *caller) func() error {
		w := c.window()
		err := run(c, w)
		return func() error { return errors.Join(err, run(c, w)) }
	}
}

// onPE is the set-up of a call of the bridge, which has one symmetric word.
func onPE(run func(c *caller, p *shmem.PE, word *int64) error) func(*caller) func() error {
	return func(c *caller) func() error {
		if c.pe == nil {
			c.pe = mpi.Must(shmem.Open(c.Comm))
		}
		word := mpi.Must(shmem.Malloc[int64](c.pe, 1))
		return func() error { return run(c, c.pe, &word[0]) }
	}
}

func errorIn[T any](_ T, err error) error { return err }

func await(r req.Request, err error) error { return errors.Join(err, r.Wait()) }

func putInLock(c *caller, w *win.Win) error {
	return errors.Join(w.Lock(c.far, epoch.Exclusive), w.Put(c.word, c.far, 0), w.Unlock(c.far))
}

func putInLockAll(c *caller, w *win.Win) error {
	return errors.Join(w.LockAll(), w.Put(c.word, c.far, 0), w.UnlockAll())
}

var barrier = disseminations(1)

var calls = []call{
	{"Barrier", barrier, simply(func(c *caller) error { return c.Barrier() })},
	{"Ibarrier", barrier, simply(func(c *caller) error { return await(c.Ibarrier()) })},
	{"Bcast", tree, simply(func(c *caller) error { return c.Bcast(c.word, 1) })},
	{"Ibcast", sum(barrier, tree), simply(func(c *caller) error { return await(c.Ibcast(c.word, 1)) })},
	{"Reduce", tree, simply(func(c *caller) error { return c.Reduce(c.word, c.result, mpi.Sum, 1) })},
	{"Allreduce", barrier, simply(func(c *caller) error { return c.Allreduce(c.word, c.result, mpi.Sum) })},
	{"Iallreduce", barrier, simply(func(c *caller) error { return await(c.Iallreduce(c.word, c.result, mpi.Sum)) })},
	{"Scan", barrier, simply(func(c *caller) error { return c.Scan(c.word, c.result, mpi.Sum) })},
	{"Exscan", barrier, simply(func(c *caller) error { return c.Exscan(c.word, c.result, mpi.Sum) })},
	{"ReduceScatterBlock", sum(barrier, toEachHost(8)), simply(func(c *caller) error { return c.ReduceScatterBlock(c.out, c.result, mpi.Sum) })},
	{"Gather", sum(tree, upATree(8)), simply(func(c *caller) error { return c.Gather(c.word, c.in, 1) })},
	{"Gatherv", sum(tree, directIfFew, upATree(28)), simply(func(c *caller) error { return c.Gatherv(c.word, c.in, c.ones, nil, 1) })},
	{"Scatter", sum(tree, upATree(8)), simply(func(c *caller) error { return c.Scatter(c.out, c.result, 1) })},
	{"Scatterv", sum(tree, directIfFew, upATree(28)), simply(func(c *caller) error { return c.Scatterv(c.out, c.ones, nil, c.result, 1) })},
	{"Allgather", sum(barrier, wrapping, toEachHost(8)), simply(func(c *caller) error { return c.Allgather(c.word, c.in) })},
	{"Alltoall", sum(barrier, directIfFew, forEachPair(28)), simply(func(c *caller) error { return c.Alltoall(c.out, c.in) })},
	{"Alltoallv, dense", sum(disseminations(2), forEachPair(28)), simply(func(c *caller) error {
		return c.Alltoallv(c.out, c.ones, nil, c.in, c.ones, nil)
	})},
	{"Alltoallv, sparse", sum(barrier, eachRank(1, 2)), simply(func(c *caller) error {
		counts := make([]int, c.Size())
		counts[c.left], counts[c.right] = 1, 1
		return c.Alltoallv(c.out, counts, nil, c.in, counts, nil)
	})},

	{"Dup", barrier, simply(func(c *caller) error { return errorIn(c.Dup()) })},
	{"Split", sum(barrier, toEachHost(80)), simply(func(c *caller) error { return errorIn(c.Split(c.me%2, c.me)) })},
	{"CreateGroup", barrier, simply(func(c *caller) error { return errorIn(c.CreateGroup(c.Group(), 0)) })},
	{"win.Allocate", barrier, simply(func(c *caller) error { return errorIn(win.Allocate(64, 8, nil, c.Comm)) })},
	{"win.Create", barrier, simply(func(c *caller) error { return errorIn(win.Create(c.word, 8, nil, c.Comm)) })},
	{"win.Allocate, uneven", sum(barrier, toEachHost(96+keyBytes)), simply(func(c *caller) error { return errorIn(win.Allocate(c.me, 8, nil, c.Comm)) })},
	{"win.Free", barrier, onWindow(func(_ *caller, w *win.Win) error { return w.Free() })},
	{"Fence", barrier, onWindow(func(_ *caller, w *win.Win) error { return w.Fence() })},
	{"put, Fence", sum(barrier, eachRank(2, 3)), func(c *caller) func() error {
		w := c.window()
		err := w.Fence()
		return func() error { return errors.Join(err, w.Put(c.word, c.right, 0), w.Fence()) }
	}},
	{"put in PSCW", eachRank(3, 7), onWindow(func(c *caller, w *win.Win) error {
		neighbours := mpi.Must(w.Group().Incl(c.left, c.right))
		return errors.Join(w.Post(neighbours), w.Start(neighbours), w.Put(c.word, c.right, 0), w.Complete(), w.Wait())
	})},
	{"put in a first Lock", sum(eachRank(4, 5), toManager), onWindow(putInLock)},
	{"put in a later Lock", eachRank(4, 5), again(putInLock)},
	{"put in one LockAll", oneRank(4, 5), onWindow(func(c *caller, w *win.Win) error {
		if c.me != c.Size()-1 {
			return nil
		}
		return putInLockAll(c, w)
	})},
	{"put in a first LockAll", sum(eachRank(2, 3), toManager), onWindow(putInLockAll)},
	{"put in a later LockAll", eachRank(2, 3), again(putInLockAll)},

	{"shmem.Malloc", barrier, onPE(func(_ *caller, p *shmem.PE, _ *int64) error { return errorIn(shmem.Malloc[int64](p, 8)) })},
	{"BarrierAll", barrier, onPE(func(_ *caller, p *shmem.PE, _ *int64) error { return p.BarrierAll() })},
	{"put, BarrierAll", sum(barrier, eachRank(2, 3)), onPE(func(c *caller, p *shmem.PE, word *int64) error {
		return errors.Join(shmem.P(p, word, 1, c.right), p.BarrierAll())
	})},
}
