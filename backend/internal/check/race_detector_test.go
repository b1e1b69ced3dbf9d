//go:build race

package check_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

// Nothing but Finalize follows the race.
func TestTheDetectorsReportIsFollowedByTheOperation(t *testing.T) {
	ranktest.Each(t, ranks, func(t *testing.T, mode ranktest.Mode) {
		t.Setenv("GORACE", "atexit_sleep_ms=0 exitcode=0")
		output := inOtherProcesses(t, mode, func(world *mpi.Comm) error {
			world.SetErrhandler(mpi.ErrorsAreFatal)
			w := mpi.Must(win.New[int64](2, nil, world))
			if load(&w.Local()[1]); world.Rank() != 0 {
				return nil
			}
			return w.WithLock(t.Context(), 1, epoch.Exclusive, func() error { return w.Put([]int64{1}, 1, 1) })
		})
		assert.Regexp(t, `(?s)DATA RACE.*check_test.load.*race.Replay.*oriel: in the race above, the goroutine from race.Replay stands in for `+
			`win.Put by rank 0 at \S+race_detector_test.go:\d+, on bytes 8\.\.16 of rank 1's window .* to poll, use win.Load`, output)
	}, ranktest.Only(func(m ranktest.Mode) bool { return eachWayToTalk(m) && m.Hosts == 1 }))
}
