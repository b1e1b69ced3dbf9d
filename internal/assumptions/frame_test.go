package assumptions

import (
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/profile"
)

// Goroutines that shared a counter would lose counts. Their stacks grow meanwhile, and so move.
func TestFramePointersLeadToTheCallerAndGoroutinesDiffer(t *testing.T) {
	const goroutines, calls = 4, 50_000
	r := profile.New(profile.Identity{Size: 1})
	_, file, line, _ := runtime.Caller(0)
	call := func() { r.Begin(profile.Flush).End() }
	var descend func(depth int)
	descend = func(depth int) {
		for range calls / 100 {
			call()
		}
		if depth > 1 {
			descend(depth - 1)
		}
	}
	var running sync.WaitGroup
	for range goroutines {
		running.Go(func() { descend(100) })
	}
	running.Wait()
	sites := r.Record().Sites
	require.Len(t, sites, 1)
	assert.Equal(t, profile.Place{File: file, Line: line + 1}, sites[0].Place)
	assert.EqualValues(t, goroutines*calls, sites[0].Calls)
}
