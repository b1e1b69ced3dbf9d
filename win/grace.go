package win

import (
	"errors"

	"github.com/oriel-rma/oriel/internal/errs"
)

// completed is fail for a call that completes operations on rank.
func (w *Win) completed(call string, rank int, err error) error {
	if err == nil {
		return nil
	}
	return w.reportOn(call, rank, err)
}

// reportOn lets a rank read its own part during its grace period. Before and after
// that, such a call reports a failed job, so that no loop that polls outlives one.
func (w *Win) reportOn(call string, rank int, err error) error {
	if rank == w.team.Rank() && errors.Is(err, errs.ProcFailed) && w.team.Runtime().Waiter().InGrace() {
		return nil
	}
	return w.report(call, err)
}
