package backend

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend/internal/wire"
	"github.com/oriel-rma/oriel/internal/boot"
	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/wait/waittest"
)

// Rank 1 serves a region that has no lock, so the handler of a lock frame panics while it holds the endpoint's.
func TestPanicWhileServingFailsTheJob(t *testing.T) {
	cfg := config.Default()
	cfg.Engine = TCP.String()
	runtimes, err := StartAll(boot.InProcess(2), cfg)
	require.NoError(t, err)
	watched := runtimes[0].Watch("nobody", func(rank int, cause error) { runtimes[rank].Fail(1, cause.Error()) })
	port := runtimes[0].endpoint.NewPort(1, 1, runtimes[1].endpoint.Register(&wire.RegisteredRegion{}))
	err = waittest.Receive(t, "the lock", waittest.Go(func() error { return port.Lock(context.Background(), true, func() {}) }))
	require.ErrorIs(t, err, errs.ProcFailed)
	assert.ErrorContains(t, err, "rank 1 of the job has failed: in a goroutine of Oriel's own: panic: runtime error")
	for _, rt := range runtimes {
		waittest.Finish(t, "a rank to close", rt.Close)
	}
	waittest.Receive(t, "the watch to end", watched)
}
