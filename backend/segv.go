package backend

import (
	"slices"

	"github.com/oriel-rma/oriel/internal/caller"
	"github.com/oriel-rma/oriel/internal/errs"
)

// PanicError is the error of a panic that a deferred call has recovered from. A rank reaches the windows of its
// own process with plain loads and stores. If one of those has faulted, the window says more than a stack would.
func (rt *Runtime) PanicError(p any) error {
	if address, ok := caller.FaultAddress(p); ok {
		for _, owner := range append(slices.Clone(rt.siblings), rt) {
			if where := owner.endpoint.ExplainFault(address); where != "" {
				return errs.New(errs.Other, "an access by rank %d at %s reached %s", rt.rank, caller.OfFault().Place, where)
			}
		}
	}
	return caller.PanicError(p)
}
