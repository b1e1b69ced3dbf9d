package backend

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/caller"
	"github.com/oriel-rma/oriel/internal/errs"
)

// expectFaults readies the endpoint if mem may be a mapping of the program's own, and reports whether it may.
// Go's heap, which holds rt, grows within one range, and the system puts mappings terabytes away from that.
func (rt *Runtime) expectFaults(mem []byte) bool {
	const heapReach = 64 << 30
	distance := shm.Address(mem) - int(reflect.ValueOf(rt).Pointer())
	if len(mem) == 0 || max(distance, -distance) < heapReach || rt.host.Space.Locate(mem).Valid() {
		return false
	}
	rt.endpoint.ExpectFaults()
	return true
}

// explainFault says in which window of this process a recovered panic has been raised, if in any.
func (rt *Runtime) explainFault(p any) string {
	if address, ok := caller.FaultAddress(p); ok {
		for _, owner := range append(slices.Clone(rt.siblings), rt) {
			if where := owner.endpoint.ExplainFault(address); where != "" {
				return where
			}
		}
	}
	return ""
}

// PanicError is the error of a panic that a deferred call has recovered from. A rank reaches the windows of its
// own process with plain loads and stores. If one of those has faulted, the window says more than a stack would.
func (rt *Runtime) PanicError(p any) error {
	if where := rt.explainFault(p); where != "" {
		return errs.New(errs.Other, "an access by rank %d at %s reached %s", rt.rank, caller.OfFault().Place, where)
	}
	return caller.PanicError(p)
}

// failBatch fails the job for a panic in the batch, which any goroutine may have been applying.
func (rt *Runtime) failBatch(p any) {
	if where := rt.explainFault(p); where != "" {
		rt.Lose(fmt.Sprintf("an operation from rank %d reached %s", rt.rank, where))
	} else {
		rt.Lose(caller.PanicError(p).Error())
	}
}
