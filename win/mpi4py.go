package win

import (
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
)

// These are mpi4py's spellings. Running go fix turns them into Go's.

// Assert is epoch.Assert. With that name in Lock_all's signature, go fix would give callers an import that they don't use.
type Assert = epoch.Assert

// Allocate_shared is [AllocateShared].
//
//go:fix inline
func Allocate_shared(size, dispUnit int, info mpi.Info, comm *mpi.Comm) (*Win, error) {
	return AllocateShared(size, dispUnit, info, comm)
}

// Create_dynamic is [CreateDynamic].
//
//go:fix inline
func Create_dynamic(info mpi.Info, comm *mpi.Comm) (*Win, error) {
	return CreateDynamic(info, comm)
}

// Shared_query is [Win.SharedQuery].
//
//go:fix inline
func (w *Win) Shared_query(rank int) (mem []byte, dispUnit int, err error) {
	return w.SharedQuery(rank)
}

// Get_accumulate is [Win.GetAccumulate].
//
//go:fix inline
func (w *Win) Get_accumulate(origin, result mpi.Buffer, rank, disp int, op mpi.Op, target ...Layout) error {
	return w.GetAccumulate(origin, result, rank, disp, op, target...)
}

// Rget_accumulate is [Win.RgetAccumulate].
//
//go:fix inline
func (w *Win) Rget_accumulate(origin, result mpi.Buffer, rank, disp int, op mpi.Op, target ...Layout) (req.Request, error) {
	return w.RgetAccumulate(origin, result, rank, disp, op, target...)
}

// Fetch_and_op is [Win.FetchAndOp].
//
//go:fix inline
func (w *Win) Fetch_and_op(origin, result mpi.Buffer, rank, disp int, op mpi.Op) error {
	return w.FetchAndOp(origin, result, rank, disp, op)
}

// Compare_and_swap is [Win.CompareAndSwap].
//
//go:fix inline
func (w *Win) Compare_and_swap(origin, compare, result mpi.Buffer, rank, disp int) error {
	return w.CompareAndSwap(origin, compare, result, rank, disp)
}

// Lock_all is [Win.LockAll].
//
//go:fix inline
func (w *Win) Lock_all(asserts ...Assert) error {
	return w.LockAll(asserts...)
}

// Unlock_all is [Win.UnlockAll].
//
//go:fix inline
func (w *Win) Unlock_all() error {
	return w.UnlockAll()
}

// Flush_all is [Win.FlushAll].
//
//go:fix inline
func (w *Win) Flush_all() error {
	return w.FlushAll()
}

// Flush_local is [Win.FlushLocal].
//
//go:fix inline
func (w *Win) Flush_local(rank int) error {
	return w.FlushLocal(rank)
}

// Flush_local_all is [Win.FlushLocalAll].
//
//go:fix inline
func (w *Win) Flush_local_all() error {
	return w.FlushLocalAll()
}
