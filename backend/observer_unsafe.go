package backend

import (
	"unsafe"

	"github.com/oriel-rma/oriel/internal/kernel"
)

// observer is the one seam for whatever watches a rank's calls, such as the checker. It hears of each
// collective call, and wraps each region, and through that each port. Without one, a call pays a test for nil.
type observer interface {
	// collective begins the call named on t. An error ends the call.
	collective(t *Team, call string, root int) error
	// observe returns what the caller is to use in place of a new region.
	observe(r *region) Region
	// order delivers the puts to a rank of the job that the observer holds back.
	order(peer int) error
}

// targetObserver is an observer's Port. It is also told what an engine has no use for.
type targetObserver interface {
	// Atomic is Target's, with the buffer that the operand came from.
	Atomic(offset int, op kernel.Op, k kernel.Kind, origin unsafe.Pointer, compare uint64, result unsafe.Pointer) (Ticket, error)
	// Plain is a Fetch that the program asked for as a put, under Replace, or as a get.
	Plain(offset int, op kernel.Op, k kernel.Kind, value kernel.Word) (kernel.Word, error)
	// OutsideEpoch is Target's.
	OutsideEpoch(err error) error
}

// Announce begins every collective call on t, which it names. With checking on, it fails if the ranks' calls differ.
func (t *Team) Announce(call string) error { return t.AnnounceRooted(call, 0) }

// AnnounceRooted is Announce for a call with a root, which must not differ either.
func (t *Team) AnnounceRooted(call string, root int) error {
	if t.rt.observer == nil {
		return nil
	}
	return t.rt.observer.collective(t, call, root)
}
