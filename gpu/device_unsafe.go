package gpu

import (
	"cmp"
	"sync"
	"unsafe"

	"github.com/oriel-rma/oriel/gpu/internal/cuda"
	"github.com/oriel-rma/oriel/gpu/internal/symmetric"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
)

// Together these stay below the driver's 32 hardware queues, so that no stream waits behind another's kernel.
const taskStreams, launchStreams = 4, 16

// device is a GPU, with what all ranks of this process share there. Like its context, it lasts as long as the process.
type device struct {
	*cuda.Context
	taskKernel *cuda.Kernel
	workers    chan *worker      // those not in use
	launchers  chan *cuda.Stream // likewise

	mu     sync.Mutex
	blocks int // of the kernels that are running
}

// worker is a stream for the host's operations, with the parameters of the kernel in task.cu.
type worker struct {
	*cuda.Stream
	task        symmetric.Task
	elementSize uint32
	timedOut    *uint32 // in pinned memory
	params      [3]unsafe.Pointer
}

var opened struct {
	sync.Mutex
	devices map[int]*device
}

// openDevice spreads a host's processes over its GPUs.
func openDevice(process int) (*device, error) {
	if err := Available(); err != nil {
		return nil, err
	}
	count, _ := cuda.Devices() // Available has its error
	ordinal := process % count
	opened.Lock()
	defer opened.Unlock()
	if d := opened.devices[ordinal]; d != nil {
		return d, nil
	}
	d, err := newDevice(ordinal)
	if err != nil {
		return nil, err
	}
	if opened.devices == nil {
		opened.devices = map[int]*device{}
	}
	opened.devices[ordinal] = d
	return d, nil
}

func newDevice(ordinal int) (_ *device, err error) {
	d := &device{workers: make(chan *worker, taskStreams), launchers: make(chan *cuda.Stream, launchStreams)}
	if d.Context, err = cuda.Retain(ordinal); err != nil {
		return nil, err
	}
	image, err := compileTaskKernel(d.Architecture)
	if err != nil {
		return nil, err
	}
	if d.taskKernel, err = d.Load(image); err != nil {
		return nil, err
	}
	flags, err := d.Pin(4 * taskStreams)
	for i := 0; i < taskStreams && err == nil; i++ {
		w := &worker{timedOut: &layout.View[uint32](flags)[i]}
		w.params = [...]unsafe.Pointer{unsafe.Pointer(&w.task), unsafe.Pointer(&w.elementSize), unsafe.Pointer(&w.timedOut)}
		w.Stream, err = d.NewStream()
		d.workers <- w
	}
	for i := 0; i < launchStreams && err == nil; i++ {
		var s *cuda.Stream
		s, err = d.NewStream()
		d.launchers <- s
	}
	return d, err
}

// ID implements symmetric.Device.
func (d *device) ID() cuda.UUID { return d.UUID }

// Copy implements symmetric.Device.
func (d *device) Copy(to, from uintptr, size int) error {
	w := <-d.workers
	defer d.giveBack(w)
	return w.Copy(to, from, size)
}

// Zero implements symmetric.Device.
func (d *device) Zero(address uintptr, size int) error {
	w := <-d.workers
	defer d.giveBack(w)
	return w.Zero(address, size)
}

// Run implements symmetric.Device. Its grid has a warp for each run or a thread for each element, until that fills the GPU.
func (d *device) Run(t symmetric.Task) error {
	const warp, threads, blocksToFill = 32, 256, 8
	w := <-d.workers
	defer d.giveBack(w)
	w.task, w.elementSize, *w.timedOut = t, uint32(t.Kind.Size()), 0
	wanted := max(t.Count*warp, t.Size/cmp.Or(t.Kind.Size(), 16))
	err := w.Launch(d.taskKernel, min((wanted+threads-1)/threads, blocksToFill*d.Multiprocessors), threads, 0, w.params[:])
	if err == nil && *w.timedOut != 0 {
		return errs.New(errs.ProcFailed, "an element's lock stayed taken for 30 s; the process that holds it has died or is stopped")
	}
	return err
}

func (d *device) giveBack(w *worker) { d.workers <- w }

// residentBlocks is how many blocks the running kernels may have in all. Blocks of different kernels need not fit one
// multiprocessor together, so only an empty one is sure to take a block. One is left for the host's operations.
func (d *device) residentBlocks() int { return d.Multiprocessors - 1 }

// admit reserves a stream, and room for so many blocks.
func (d *device) admit(blocks int) (*cuda.Stream, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.blocks+blocks > d.residentBlocks():
		return nil, errs.New(errs.Size, "%d blocks could not all be resident: other kernels of this process have %d of the %d that the GPU holds",
			blocks, d.blocks, d.residentBlocks())
	case len(d.launchers) == 0:
		return nil, errs.New(errs.Size, "this process is running %d kernels, which is the limit", launchStreams)
	}
	d.blocks += blocks
	return <-d.launchers, nil
}

// dismiss undoes admit.
func (d *device) dismiss(s *cuda.Stream, blocks int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.blocks -= blocks
	d.launchers <- s
}
