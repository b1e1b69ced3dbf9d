package shmembridge

import (
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/errs"
)

// maxBlocks keeps a mistaken count from taking all memory, since each block has a goroutine.
const maxBlocks = 1 << 16

var (
	errLaunchOver = errs.New(errs.Comm, "the context is that of a block, and its launch has returned")
	errGoexit     = errors.New("its goroutine ended without returning, as it does in t.FailNow")
)

// Launch runs kernel once for each block, all at the same time, as a device runs a grid. It is local,
// and returns when all have returned and their operations are complete. There may be 1 to 65,536 blocks.
//
// Each block gets a context of its own, with p's PE numbers. There, a barrier or a sync is called by every block
// of the launch, and counts as one call of this PE; so PEs may launch different numbers of blocks. The heap
// calls and the other collectives give ErrUnsupported. If a block fails, panics, or returns while
// others wait for it in a barrier, their waits end with an error, and Launch returns the first cause.
func (p *PE) Launch(blocks int, kernel func(p *PE, block int) error) error {
	err := p.check()
	switch {
	case err != nil:
	case p.block != nil:
		err = errs.New(errs.Unsupported, "block %d of a launch has called Launch; launches don't nest", p.block.index)
	case blocks < 1 || blocks > maxBlocks:
		err = errs.New(errs.Count, "there are %d blocks; a launch has 1 to %d", blocks, maxBlocks)
	case kernel == nil:
		err = errs.New(errs.Arg, "the kernel is nil")
	default:
		err = p.launch(blocks, kernel)
	}
	return p.fail("Launch", err)
}

// grid is the blocks of one launch.
type grid struct {
	host    *PE // the handle that Launch was called on
	size    int
	running sync.WaitGroup
	exited  atomic.Bool           // a block's goroutine has ended without returning
	failure atomic.Pointer[error] // what ends the blocks' waits
	failed  chan struct{}

	mu       sync.Mutex
	cause    error
	contexts []*PE
	returned *gridBlock // one that has, if any
	barrier  *gridBarrier
}

// gridBlock is one call of a kernel.
type gridBlock struct {
	grid      *grid
	pe        *PE
	index     int
	inBarrier atomic.Bool
}

func (p *PE) launch(blocks int, kernel func(*PE, int) error) error {
	g := &grid{host: p, size: blocks, failed: make(chan struct{})}
	g.running.Add(blocks)
	for index := range blocks {
		b := &gridBlock{grid: g, index: index}
		b.pe = p.withContext(p.context.Dup(), p.on, b)
		g.adopt(b.pe)
		go b.run(kernel)
	}
	g.awaitBlocks()
	if g.exited.Load() && p.world.members.Runtime().Failure() != nil {
		runtime.Goexit() // a block has ended the job under mpi.Run, by a call that does not return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, c := range g.contexts {
		if err := c.context.End(errLaunchOver); g.cause == nil && !errors.Is(err, errs.Comm) { // the block may have destroyed it
			g.cause = err
		}
	}
	return g.cause
}

// adopt has a context end with the launch.
func (g *grid) adopt(c *PE) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.contexts = append(g.contexts, c)
}

// The search for deadlocks knows awaitBlocks, awaitBarrier and awaitLock by name: a goroutine in one waits for another of the launch.

func (g *grid) awaitBlocks() { g.running.Wait() }

func (b *gridBlock) run(kernel func(*PE, int) error) {
	g, err := b.grid, errGoexit
	defer g.running.Done()
	defer func() {
		if p := recover(); p != nil {
			rt := g.host.world.members.Runtime()
			rt.Salvage()
			err = rt.PanicError(p)
		} else if err == errGoexit { //nolint:errorlint // only this block's own
			g.exited.Store(true)
		}
		g.leave(b, err)
	}()
	err = kernel(b.pe, b.index)
}

// leave notes the end of a block's kernel.
func (g *grid) leave(b *gridBlock, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.returned = b; err != nil {
		g.fail(errs.Wrap(errs.ClassOf(err), err, "block %d: %v", b.index, err))
	} else if g.barrier != nil {
		g.failForAbsence()
	}
}

// fail ends every wait of the launch, unless an earlier cause has. The caller holds the lock.
func (g *grid) fail(cause error) {
	if g.cause != nil {
		return
	}
	g.cause = cause
	summary, _, _ := strings.Cut(errs.Detail(cause), "\n") // without a panic's stack
	g.failure.Store(new(errs.New(errs.Other, "the launch has failed: %s", summary)))
	close(g.failed)
	g.host.waiter.Rouse()
}

// interruption is the error that ends a wait of p, if p is a block's and its launch has failed.
func (p *PE) interruption() error {
	if p.block != nil {
		if err := p.block.grid.failure.Load(); err != nil {
			return *err
		}
	}
	return nil
}
