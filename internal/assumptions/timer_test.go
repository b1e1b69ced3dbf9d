package assumptions

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/internal/caller"
)

// This is the only function of these tests that sets a timer.
func TestACallOfAfterFuncShowsInMachineCode(t *testing.T) {
	defer time.AfterFunc(time.Hour, func() {}).Stop()
	assert.Equal(t, caller.Module+"internal/assumptions."+t.Name(), caller.TimerSetter())
}
