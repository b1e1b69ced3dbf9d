// Package symmetric is the symmetric heap in device memory, and the host's operations on it.
//
// An operation is cut into tasks, each of which is one copy or one kernel on a GPU. If this PE has
// mapped the target's heap, it runs the tasks itself. Otherwise it sends each one, from a pinned
// staging buffer, to the target's server, which receives it into another and runs it there. So
// only GPUs ever touch device memory, and their atomics make all accumulates atomic.
package symmetric

import (
	"github.com/oriel-rma/oriel/gpu/internal/cuda"
	"github.com/oriel-rma/oriel/internal/kernel"
)

// Device is a GPU. The methods that manage memory are those of [cuda.Context]. The
// others return when their work is done, and never wait for a kernel of the program's.
type Device interface {
	ID() cuda.UUID
	Reaches(other cuda.UUID) bool

	Alloc(size int) (address uintptr, err error)
	Share(address uintptr) error
	Export(address uintptr) (cuda.IPCHandle, error)
	Import(h cuda.IPCHandle) (address uintptr, err error)
	Release(address uintptr) error
	Pin(size int) ([]byte, error)
	Unpin(mem []byte) error

	Copy(to, from uintptr, size int) error
	Zero(address uintptr, size int) error
	Run(t Task) error
}

// Task applies an operation to runs of bytes in a segment. The kernel in task.cu has its twin.
type Task struct {
	Segment uintptr // which starts with its locks
	Runs    uintptr // in pinned memory
	Count   int     // of runs
	Size    int     // of all runs

	// The packed operands, and the place for the earlier values. Either may be 0, and they may be the same.
	Operand, Result uintptr
	Compare         uint64

	// Elements are updated atomically. Under the kind Mixed, Replace and NoOp are plain copies.
	Op   kernel.Op
	Kind kernel.Kind
}

// Run is contiguous bytes of a task.
type Run struct {
	Offset         int    // in the segment
	Packed, Length uint32 // Packed is the offset in the operands and the result
}
