package win

import (
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/mpi"
)

// Attach adds mem to this rank's part of a dynamic window, and keeps it alive. It
// is local. Others reach it at the displacement mpi.Address(mem).
func (w *Win) Attach(mem mpi.Buffer) error {
	bytes, err := w.attachable(mem)
	if err == nil {
		err = w.region.Attach(bytes)
	}
	return w.fail("Attach", err)
}

// Detach undoes Attach. It is local.
func (w *Win) Detach(mem mpi.Buffer) error {
	bytes, err := w.attachable(mem)
	if err == nil {
		err = w.region.Detach(bytes)
	}
	return w.fail("Detach", err)
}

func (w *Win) attachable(mem mpi.Buffer) ([]byte, error) {
	if err := w.check(); err != nil {
		return nil, err
	}
	if w.flavor != FlavorDynamic {
		return nil, errs.New(errs.RMAFlavor, "the window is not dynamic; make one with CreateDynamic")
	}
	return memoryOf(mem)
}

// Memory is this rank's part of the window (mpi4py's tomemory); see mpi.View. It is nil in device memory.
func (w *Win) Memory() []byte {
	if w.check() != nil {
		return nil
	}
	mem, _ := w.region.Memory(w.team.Rank()) // a rank's own part needs no mapping, so this can't fail
	return mem
}

// SharedQuery is rank's part, for loads and stores. For mpi.ProcNull that is the
// lowest rank whose part is not empty. Unless the window is from AllocateShared,
// the slice is empty where the engine is not Direct, and in device memory.
func (w *Win) SharedQuery(rank int) (mem []byte, dispUnit int, err error) {
	mem, dispUnit, err = w.sharedQuery(rank)
	return mem, dispUnit, w.fail("SharedQuery", err)
}

func (w *Win) sharedQuery(rank int) (mem []byte, dispUnit int, err error) {
	if err := w.checkRank(rank); err != nil {
		return nil, 0, err
	}
	if w.flavor == FlavorDynamic {
		return nil, 0, errs.New(errs.RMAFlavor, "a dynamic window has no parts to query; use AllocateShared")
	}
	if rank == mpi.ProcNull {
		rank = w.firstWithMemory()
	}
	mem, err = w.region.Memory(rank)
	return mem, w.region.Part(rank).Unit, err
}

func (w *Win) firstWithMemory() int {
	for rank := range w.size {
		if w.region.Part(rank).Size > 0 {
			return rank
		}
	}
	return 0
}

// SharedBlock is all ranks' parts of a contiguous AllocateShared window as one slice.
func (w *Win) SharedBlock() ([]byte, error) {
	if err := w.check(); err != nil {
		return nil, w.fail("SharedBlock", err)
	}
	if block := w.region.Block(); block != nil {
		return block, nil
	}
	return nil, w.fail("SharedBlock", errs.New(errs.RMAFlavor,
		"the window is not one block; make it with AllocateShared, and without alloc_shared_noncontig"))
}
