package win

import (
	"cmp"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/caller"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/mpi/comm"
	"github.com/oriel-rma/oriel/mpi"
)

// Create makes a window of mem, which may be any pointer-free memory, and is used
// in place. Like the other constructors it is collective: if one rank gives bad
// arguments, every rank gets an error and none hangs. The memory may be a GPU's, if
// it is on every rank; see package gpu.
func Create(mem mpi.Buffer, dispUnit int, info mpi.Info, comm *mpi.Comm) (*Win, error) {
	return open("win.Create", FlavorCreate, mem, 0, dispUnit, info, comm, nil)
}

// Allocate makes a window of size zeroed bytes, aligned to at least 64. On one host it is the fastest kind.
func Allocate(size, dispUnit int, info mpi.Info, comm *mpi.Comm) (*Win, error) {
	return open("win.Allocate", FlavorAllocate, mpi.Buffer{}, size, dispUnit, info, comm, nil)
}

// AllocateShared is Allocate for ranks of one host, which can then load and store
// in each other's parts. The parts follow each other in rank order with no
// padding, unless alloc_shared_noncontig is set.
func AllocateShared(size, dispUnit int, info mpi.Info, comm *mpi.Comm) (*Win, error) {
	return open("win.AllocateShared", FlavorShared, mpi.Buffer{}, size, dispUnit, info, comm, nil)
}

// CreateDynamic makes a window with no memory; see [Win.Attach].
func CreateDynamic(info mpi.Info, comm *mpi.Comm) (*Win, error) {
	return open("win.CreateDynamic", FlavorDynamic, mpi.Buffer{}, 0, 1, info, comm, nil)
}

// AllocateOf is Allocate for n elements. T's size is the dispUnit, and the slice is this rank's part.
func AllocateOf[T any](n int, info mpi.Info, comm *mpi.Comm) (*Win, []T, error) {
	return openOf[T]("win.AllocateOf", FlavorAllocate, n, info, comm)
}

// AllocateSharedOf is AllocateShared for n elements, as [AllocateOf] is Allocate.
func AllocateSharedOf[T any](n int, info mpi.Info, comm *mpi.Comm) (*Win, []T, error) {
	return openOf[T]("win.AllocateSharedOf", FlavorShared, n, info, comm)
}

func openOf[T any](call string, flavor Flavor, n int, info mpi.Info, c *mpi.Comm) (*Win, []T, error) {
	w, err := allocateElements[T](call, flavor, n, info, c)
	if w == nil {
		return nil, nil, err
	}
	return w, layout.Elements[T](w.Memory(), n), nil
}

func allocateElements[T any](call string, flavor Flavor, n int, info mpi.Info, c *mpi.Comm) (*Win, error) {
	size, err := layout.SizeOf[T](n)
	unit, _ := layout.SizeOf[T](1) // its error is the same
	return open(call, flavor, mpi.Buf([]T{}), size, unit, info, c, err)
}

// memoryOf is the bytes that a buffer exposes: all of its memory, gaps included, unless a dense type narrows that.
func memoryOf(mem mpi.Buffer) ([]byte, error) {
	buffer := layout.Buffer(mem)
	data, err := buffer.Data()
	if err != nil || data.Bytes() == 0 {
		return nil, err
	}
	if bytes, ok := data.Contiguous(); ok && data.Type.Dense() {
		return bytes, nil
	}
	return buffer.Memory()
}

func checkSizes(size, unit int) error {
	if size < 0 {
		return errs.New(errs.Size, "the size is %d bytes; it must not be negative", size)
	}
	if unit < 1 {
		return errs.New(errs.Disp, "the dispUnit is %d; it must be at least 1", unit)
	}
	return nil
}

// open is every constructor. Unless the flavor is FlavorCreate, buffer is empty, and tells only the type of the elements.
func open(call string, flavor Flavor, buffer mpi.Buffer, size, unit int, info mpi.Info, c *mpi.Comm, localErr error) (*Win, error) {
	parent := (*comm.Comm)(c)
	device, buffer := onDevice(buffer)
	mem, memErr := memoryOf(buffer)
	hints, err := withHints(defaultHints, info)
	localErr = cmp.Or(localErr, memErr, checkSizes(size, unit), err)
	var region backend.Region
	err = parent.Run(call, 0, func(team *backend.Team) (err error) {
		switch flavor {
		case FlavorCreate:
			if device != nil {
				region, err = team.ExposeDevice(device, layout.BytesData(mem).Address(), len(mem), unit, localErr)
			} else {
				region, err = team.Expose(mem, unit, localErr)
			}
		case FlavorAllocate:
			region, err = team.Allocate(size, unit, localErr)
		case FlavorShared:
			region, err = team.AllocateShared(size, unit, hints[noncontiguous] != "true", localErr)
		case FlavorDynamic:
			region, err = team.ExposeDynamic(localErr)
		}
		if err == nil {
			err = region.Declare(layout.Buffer(buffer).Shape().Type.Kind())
		}
		return err
	})
	if err != nil {
		return nil, parent.Reporter().Fail(call, err)
	}
	return newWin(region, device, flavor, hints, parent.Reporter()), nil
}

func newWin(region backend.Region, device backend.DeviceMemory, flavor Flavor, hints mpi.Info, parent *errs.Reporter) *Win {
	team := region.Team()
	w := &Win{size: team.Size(), region: region, team: team, device: device, flavor: flavor, reporter: parent.Inherit(team.Rank())}
	w.rules = epoch.NewRules(team.Group(), region)
	if flavor == FlavorShared && region.Block() == nil {
		hints, _ = withHints(hints, mpi.Info{noncontiguous: "true"}) // one rank's wish is enough
	}
	w.setHints(hints)
	team.AtFinalize(w.abandon)
	team.AtClose(w.rules.Close)
	return w
}

// Free is collective: it completes this rank's operations, waits for every rank,
// and returns allocated memory to the system. Its epoch errors are local and
// immediate. A slice of that memory has unspecified contents afterwards. Other
// goroutines' calls give mpi.ErrWin from the moment that Free is called.
//
// A deferred Free hides no error. During a panic it returns nil at once, and finishes in the
// background. If it waits in a deadlock it returns an error, and the memory stays until Finalize.
func (w *Win) Free() error {
	if w.check() != nil || !caller.Panicking() {
		return w.do("Free", func(*epoch.Rules) error { return w.free() })
	}
	var refused atomic.Bool
	waiter := w.team.Runtime().Waiter()
	waiter.Postpone(func(func() error) { refused.Store(w.free() != nil) })
	// The panic may be recovered, and the window must count as freed by then.
	return w.fail("Free", waiter.SpinWithoutPolling(func() bool { return w.check() != nil || refused.Load() }))
}

func (w *Win) free() error {
	defer w.endAwaits()
	return w.rules.Free()
}

// abandon closes what the program left open at Finalize, so that nobody waits for its locks.
// An error here is either one that the program did not ask about, or Finalize's too.
func (w *Win) abandon() {
	w.rules.Abandon()
	_ = w.region.FlushAll()
}
