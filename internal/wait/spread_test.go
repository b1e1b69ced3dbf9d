package wait

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOneOfTwoRanksOnACoreLeavesIt(t *testing.T) {
	cores := new(Cores)
	a, b := &Waiter{Config: Config{Cores: cores}}, &Waiter{Config: Config{Cores: cores, Index: 1}}
	for range 3 {
		assert.False(t, a.shouldLeave(0, time.Second), "whatever else runs on its core is no rank")
		assert.False(t, b.shouldLeave(1, time.Second))
	}
	assert.False(t, b.shouldLeave(0, time.Second), "the other rank may have left long ago")
	assert.True(t, a.shouldLeave(0, time.Second))
	assert.False(t, b.shouldLeave(0, time.Second))

	moves := 0
	for at := time.Second; at < 2*time.Second; at += 50 * time.Microsecond {
		if b.shouldLeave(0, at); a.shouldLeave(0, at) {
			moves++
		}
	}
	assert.Less(t, moves, 40, "ranks that the kernel keeps together stop trying")
}
