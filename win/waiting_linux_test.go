package win_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
)

func TestGivingUpOnAStoppedTarget(t *testing.T) {
	skipIfChecking(t, "completes an Rflush at its call")
	ranktest.Run(t, 2, once(givingUpNeedsNoAnswer), ranktest.Only(func(m ranktest.Mode) bool {
		return m.Processes && (m.Hosts > 1 || m.Engine == backend.TCP) // on one node nothing waits for a stopped rank
	}))
}

func givingUpNeedsNoAnswer(r *rank) {
	w, locked := openWindow[int64](r, 1), openWindow[int64](r, 1)
	var flush req.Request
	r.ok(w.LockAll())
	whileAway(r, stopped, func() {
		goroutines := runtime.NumGoroutine()
		r.ok(w.Put(scalar[int64](7), 1, 0))
		flush = mpi.Must(w.RflushAll())
		for _, t := range []epoch.LockType{epoch.Exclusive, epoch.Shared, epoch.Exclusive, epoch.Shared} {
			assert.Equal(r, context.DeadlineExceeded, flush.WaitContext(briefly()))
			assert.Equal(r, context.DeadlineExceeded, locked.WithLock(briefly(), 1, t, mustNotRun(r)))
		}
		sleepUntil(func() bool { return runtime.NumGoroutine() <= goroutines })
	})
	r.ok(flush.Wait())
	w.holds(1, 7)
	r.ok(w.UnlockAll(), locked.WithLock(background, 1, epoch.Exclusive, nothing))
	w.free()
	locked.free()
}
