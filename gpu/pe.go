package gpu

import (
	"cmp"
	"sync"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/gpu/internal/cuda"
	"github.com/oriel-rma/oriel/gpu/internal/symmetric"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/mpi/comm"
	"github.com/oriel-rma/oriel/mpi"
)

// PE is this rank's handle on its GPU. Any number of goroutines may use it at once,
// but its collective calls must come one at a time, in the same order on every PE.
type PE struct {
	team     *backend.Team
	heap     *symmetric.Heap
	reporter *errs.Reporter
	device   *device

	// A launch holds mu, and so does every call that allocates or frees, since the driver may then wait for running kernels.
	mu      sync.Mutex
	shared  *sharedState // made by the first Compile
	kernels []*Kernel
	closing chan struct{} // closed when the runtime is, to end a kernel's waits
}

// Available says why [Open] would fail in this process, for want of the driver, a GPU or NVRTC, or returns nil.
func Available() error {
	if _, err := cuda.Devices(); err != nil {
		return err
	}
	return cuda.LoadCompiler()
}

// Open is collective. The ranks of comm become PEs, and comm may then be freed. A host's processes
// take its GPUs in turn, and all ranks of mpi.Run take the first. Without one it gives ErrUnsupported.
func Open(comm *mpi.Comm) (*PE, error) {
	return open(comm, func(process int) (symmetric.Device, error) { return openDevice(process) })
}

func open(c *mpi.Comm, openDevice func(process int) (symmetric.Device, error)) (*PE, error) {
	const call = "gpu.Open"
	parent := (*comm.Comm)(c)
	var team *backend.Team
	err := parent.Run(call, 0, func(ranks *backend.Team) (err error) {
		team, err = ranks.Dup()
		return err
	})
	if err != nil {
		return nil, parent.Reporter().Fail(call, err)
	}
	p := &PE{team: team, reporter: parent.Reporter().Inherit(team.Rank()), closing: make(chan struct{})}
	process, wholeJob := team.Runtime().Process()
	gpu, err := openDevice(process)
	if p.heap, err = symmetric.Open(team, gpu, err); err != nil {
		team.Free()
		return nil, parent.Reporter().Fail(call, err)
	}
	p.device, _ = gpu.(*device)
	if wholeJob { // a rank that is a process leaves all to its exit, since peers may still have its memory mapped
		team.AtClose(p.abandon)
	}
	return p, nil
}

// Close is collective. It frees the symmetric heap and the kernels. Windows over the heap must be freed first.
func (p *PE) Close() error {
	return p.collective("Close", func() error {
		closed, err := p.heap.Close()
		if !closed {
			return err
		}
		p.team.Free()
		return cmp.Or(err, p.heap.Release(), p.releaseKernels())
	})
}

// abandon frees what a job leaves open in a process that goes on.
func (p *PE) abandon() {
	close(p.closing)
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = cmp.Or(p.heap.Release(), p.releaseKernels()) // there is no call to return it from
}

// collective runs the body of a collective call, once this PE's kernel has ended.
func (p *PE) collective(call string, body func() error) error {
	return p.fail(call, p.together(call, func() error { return p.exclusively(body) }))
}

// together runs the body of a collective call, unless another goroutine is in one.
func (p *PE) together(call string, body func() error) error {
	if err := p.check(); err != nil {
		return err
	}
	if err := p.team.EnterCollective(); err != nil {
		return err
	}
	defer p.team.LeaveCollective()
	if err := p.team.Announce("gpu." + call); err != nil {
		return err
	}
	return body()
}

func (p *PE) exclusively(body func() error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.check(); err != nil {
		return err
	}
	return body()
}

// BarrierAll is collective, and returns once every PE has called it. It does not wait for kernels.
func (p *PE) BarrierAll() error {
	return p.fail("BarrierAll", p.together("BarrierAll", func() error { return p.team.Barrier() }))
}

// MyPE is the caller's number, or -1 if p is nil.
func (p *PE) MyPE() int {
	if !p.exists() {
		return -1
	}
	return p.team.Rank()
}

// NPEs is the number of PEs, or -1 if p is nil.
func (p *PE) NPEs() int {
	if !p.exists() {
		return -1
	}
	return p.team.Size()
}

// DeviceName is the model of this PE's GPU, or empty if p is nil.
func (p *PE) DeviceName() string {
	if !p.exists() {
		return ""
	}
	return p.device.Name
}

// Engine says how this PE reaches that one, or Auto if there is no such PE. Under
// Direct its heap is mapped, and under any other data passes through pinned host memory.
func (p *PE) Engine(pe int) backend.Engine {
	if p.checkPE(pe) != nil {
		return backend.Auto
	}
	return p.heap.Engine(pe)
}

// SetErrhandler says what the calls on p, its slices and its kernels do with an error.
func (p *PE) SetErrhandler(h mpi.Errhandler) {
	if p.exists() {
		p.reporter.SetHandler(h)
	}
}

// fail is what the call named returns for err, which may be nil.
func (p *PE) fail(call string, err error) error {
	if err == nil {
		return nil
	}
	var reporter *errs.Reporter
	if p != nil {
		reporter = p.reporter
	}
	return reporter.Fail("gpu."+call, err)
}

func (p *PE) exists() bool { return p != nil && p.team != nil }

// check says why p can't be used, if it can't.
func (p *PE) check() error {
	switch {
	case !p.exists():
		return errs.New(errs.Comm, "the PE is nil; make one with Open")
	case p.team.Freed():
		return symmetric.ErrClosed
	}
	return nil
}

// checkPE is check for a call that names a PE.
func (p *PE) checkPE(pe int) error {
	if err := p.check(); err != nil {
		return err
	}
	if pe < 0 || pe >= p.team.Size() {
		return errs.New(errs.Rank, "there is no PE %d; the PEs are 0 to %d", pe, p.team.Size()-1)
	}
	return nil
}
