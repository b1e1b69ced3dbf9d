package caller_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/caller"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

// The error handler runs inside the failing call, so it can take the stack that a wait there would.
func TestSiteIsThePublicCallAndTheProgramsLine(t *testing.T) {
	require.NoError(t, mpi.Run(1, func(world *mpi.Comm) error {
		w, err := win.Allocate(8, 1, nil, world)
		if err != nil {
			return err
		}
		var site caller.Site
		w.SetErrhandler(func(error) error {
			var stack [32]uintptr
			site = caller.Of(stack[:runtime.Callers(2, stack[:])])
			return nil
		})
		_, file, line, _ := runtime.Caller(0)
		_ = w.Unlock(0)
		assert.Equal(t, caller.Site{Call: "win.Unlock", Place: fmt.Sprintf("%s:%d", file, line+1)}, site)
		_, _ = win.Load[int64](w, 0, 0)
		assert.Equal(t, caller.Site{Call: "win.Load", Place: fmt.Sprintf("%s:%d", file, line+3)}, site)
		return w.Free()
	}))
}

func TestSiteOutsideTheLibrary(t *testing.T) {
	assert.Regexp(t, `caller_test.go:\d+$`, caller.Here().Place)
	assert.Equal(t, caller.Site{Call: "the library", Place: "an unknown place"}, caller.Of(nil))
}
