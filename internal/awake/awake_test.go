package awake

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTimeoutPassesOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		ctx, cancel := WithTimeout(t.Context(), time.Minute)
		defer cancel()
		assert.True(t, AfterFunc(time.Second, func() { t.Error("a stopped timer ran") })())
		stop := AfterFunc(time.Second, func() {})
		<-ctx.Done()
		assert.False(t, stop())
		assert.Equal(t, time.Minute, time.Since(start))
		assert.ErrorIs(t, context.Cause(ctx), context.DeadlineExceeded)
	})
}

func TestStepsThatEndLateDoNotCount(t *testing.T) {
	now := time.Now()
	timer := &timer{step: time.Hour, left: 1, began: now, next: time.NewTimer(time.Hour)}
	defer timer.stop()
	assert.False(t, timer.endStep(now.Add(3*time.Hour)))
	assert.True(t, timer.endStep(now.Add(4*time.Hour)))
}
