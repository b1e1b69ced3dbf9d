package gpu

import (
	"cmp"
	"fmt"
	"time"

	"github.com/oriel-rma/oriel/internal/errs"
)

// Grid is the shape of a launch, which has one dimension.
type Grid struct {
	Blocks  int // at most MaxBlocks
	Threads int // in each block
	// SharedBytes is each block's dynamic shared memory.
	SharedBytes int
	// Timeout bounds each wait in the kernel. Zero means 30 seconds.
	Timeout time.Duration
}

const defaultTimeout = 30 * time.Second

// MaxBlocks is the largest grid that Launch takes, or 0 if p is nil. It is this PE's share of its GPU's
// multiprocessors, so that all blocks of all PEs are resident at once, and can wait for each other.
func (p *PE) MaxBlocks() int {
	if !p.exists() {
		return 0
	}
	return max(p.device.residentBlocks()/p.heap.OnGPU, 1)
}

// Launch runs the kernel, and returns when it has ended and its operations are complete. It is local,
// and a PE's launches take turns. A grid that could not all be resident is refused with ErrSize.
//
// A pointer parameter takes a [Slice], or nil. Any other takes a Go number that fits it, or a
// struct of its size that holds no pointers. Launch checks each against the kernel's declaration.
//
// If a call of oriel.cuh fails, or a wait outlasts the timeout, the kernel's other waits end too, and Launch says why.
func (k *Kernel) Launch(grid Grid, args ...any) error {
	if k == nil || k.pe == nil {
		return (*PE)(nil).fail("Launch", errs.New(errs.Arg, "the kernel is nil; make one with Compile"))
	}
	return k.pe.fail("Launch", k.pe.exclusively(func() error { return k.launch(grid, args) }))
}

func (k *Kernel) launch(grid Grid, args []any) error {
	p := k.pe
	grid.Timeout = cmp.Or(grid.Timeout, defaultTimeout)
	params, err := bind(p, k.parameters, args)
	if err != nil {
		return errs.New(errs.ClassOf(err), "%s: %s", k.name, errs.Detail(err))
	}
	if err := cmp.Or(grid.check(p.MaxBlocks(), k.loaded.MaxThreads, k.loaded.MaxSharedBytes), p.team.Runtime().Err()); err != nil {
		return err
	}
	if err := k.publish(grid.Timeout.Nanoseconds()); err != nil {
		return err
	}
	stream, err := p.device.admit(grid.Blocks)
	if err != nil {
		return err
	}
	defer p.device.dismiss(stream, grid.Blocks)
	ended, assisted := make(chan struct{}), make(chan error)
	go func() { assisted <- p.assist(ended) }()
	err = stream.Launch(k.loaded, grid.Blocks, grid.Threads, grid.SharedBytes, params)
	close(ended)
	hostErr := <-assisted
	if err != nil {
		return errs.New(errs.ClassOf(err), "the kernel %s failed: %s; after a fault, CUDA refuses every later call of this process", k.name, errs.Detail(err))
	}
	if hostErr == nil && p.shared.report.reason == noFailure {
		return nil
	}
	return cmp.Or(hostErr, k.failure(p.shared.report, grid.Timeout), p.recover())
}

func (g Grid) check(maxBlocks, maxThreads, maxSharedBytes int) error {
	switch {
	case g.Blocks < 1 || g.Threads < 1 || g.SharedBytes < 0 || g.Timeout < 0:
		return errs.New(errs.Arg, "the grid is %+v; it needs at least one block and one thread, and nothing negative", g)
	case g.Blocks > maxBlocks:
		return errs.New(errs.Size, "%d blocks could not all be resident, so one might wait for another for ever; launch at most MaxBlocks, which is %d",
			g.Blocks, maxBlocks)
	case g.Threads > maxThreads:
		return errs.New(errs.Size, "a block of %d threads could not be resident; this kernel's registers and __launch_bounds__ allow %d", g.Threads, maxThreads)
	case g.SharedBytes > maxSharedBytes:
		return errs.New(errs.Size, "a block with %d bytes of dynamic shared memory could not be resident; this kernel can have %d", g.SharedBytes, maxSharedBytes)
	}
	return nil
}

// failure is the error that a kernel has reported, or nil.
func (k *Kernel) failure(r *report, timeout time.Duration) error {
	failed := func(class errs.Class, format string, args ...any) error {
		return errs.New(class, "thread %d of block %d of %s %s", r.thread, r.block, k.name, fmt.Sprintf(format, args...))
	}
	switch r.reason {
	case notSymmetric:
		return failed(errs.Buffer, "gave the address %#x, which is not symmetric; it must lie in an object from gpu.Malloc", r.address)
	case pastTheHeap:
		return failed(errs.RMARange, "reached for %d bytes at %#x, which go past the end of the symmetric heap", r.value, r.address)
	case noSuchPE:
		return failed(errs.Rank, "named PE %d; the PEs are 0 to %d", r.pe, k.pe.NPEs()-1)
	case badSignalOp:
		return failed(errs.Arg, "gave the signal operation %d; it must be SIGNAL_SET or SIGNAL_ADD", int64(r.value))
	case badComparison:
		return failed(errs.Arg, "gave the comparison %d; it must be one of CMP_EQ to CMP_LE", int64(r.value))
	case notInTeam:
		return failed(errs.Comm, "called the barrier of a team that this PE is not in")
	case waitTimedOut:
		return failed(errs.Other, "waited longer than the grid's timeout of %v for the element at %#x, whose bits stayed %#x", timeout, r.address, r.value)
	case barrierTimedOut:
		whom := "the other blocks of its grid"
		if r.pe >= 0 {
			whom = fmt.Sprint("PE ", r.pe)
		}
		return failed(errs.Other, "waited longer than the grid's timeout of %v in a barrier, for %s", timeout, whom)
	case barrierBroken:
		return failed(errs.RMASync, "called a barrier after an earlier launch gave one up, so the PEs are out of step; Close and Open again")
	case proxyTimedOut:
		return failed(errs.Other, "waited longer than the grid's timeout of %v for its operation on PE %d", timeout, r.pe)
	}
	return nil
}
