package backend

import (
	"unsafe"

	"github.com/oriel-rma/oriel/internal/kernel"
)

// observer is the one seam for whatever watches a rank's calls, such as the checker. It hears of each
// collective call, and wraps each region, and through that each port. Without one, a call pays a test for nil.
type observer interface {
	// collective begins a call on t. An error ends the call.
	collective(t *Team, call Collective) error
	// program is called on the goroutine that runs the rank's program.
	program()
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

// Collective describes a collective call to an observer.
type Collective struct {
	Name        string
	Root        int  // 0 if it has none
	Nonblocking bool // it must not wait for other ranks
}

// Announce begins every collective call on t, which it names. With checking on, it fails if the ranks' calls differ.
func (t *Team) Announce(call string) error { return t.AnnounceCall(Collective{Name: call}) }

// AnnounceCall is Announce for a call that has more to it than a name.
func (t *Team) AnnounceCall(call Collective) error {
	if t.rt.observer == nil {
		return nil
	}
	return t.rt.observer.collective(t, call)
}

// AnnounceProgram says that the calling goroutine is the one that runs the rank's program.
func (rt *Runtime) AnnounceProgram() {
	if rt.observer != nil {
		rt.observer.program()
	}
}
