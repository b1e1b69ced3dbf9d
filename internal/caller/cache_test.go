package caller_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/internal/caller"
)

func TestCachedTellsTheCallersLinesApart(t *testing.T) {
	inlined := func() *caller.Site { return caller.Cached() }
	_, file, line, _ := runtime.Caller(0)
	for range 3 {
		first := caller.Cached()
		second := caller.Cached()
		assert.Equal(t, fmt.Sprintf("%s:%d", file, line+2), first.Place)
		assert.Equal(t, fmt.Sprintf("%s:%d", file, line+3), second.Place)
		assert.Equal(t, fmt.Sprintf("%s:%d", file, line-1), inlined().Place)
	}
}

func TestCachedAllocatesNothingTheSecondTime(t *testing.T) {
	assert.Zero(t, testing.AllocsPerRun(10, func() { caller.Cached() }))
}
