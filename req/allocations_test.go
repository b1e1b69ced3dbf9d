package req_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/req"
)

func activateAll(rs []req.Request) {
	for i := range rs {
		(*request.Request)(&rs[i]).Activate()
	}
}

func TestCompletingAllocatesNothing(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector allocates")
	}
	rs := make([]req.Request, 64)
	for name, complete := range map[string]func() bool{
		"Waitall":     func() bool { return req.Waitall(rs) == nil },
		"WaitContext": func() bool { return rs[0].WaitContext(context.Background()) == nil },
		"Waitsome":    func() bool { indices, _ := req.Waitsome(rs); return len(indices) == len(rs) },
		"Testsome":    func() bool { indices, _ := req.Testsome(rs); return len(indices) == len(rs) },
	} {
		assert.Zero(t, testing.AllocsPerRun(100, func() { activateAll(rs); require.True(t, complete()) }), name)
	}
}

func BenchmarkWaitallOf256CompleteRequests(b *testing.B) {
	rs := make([]req.Request, 256)
	for b.Loop() {
		activateAll(rs)
		_ = req.Waitall(rs)
	}
}
