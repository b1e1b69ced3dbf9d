package wire_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/internal/wait/waittest"
)

// staticRegion is the id of a rig's first.
const staticRegion = 1

// untilLeased takes and gives up the target's lock until it has a lease, in use, and returns how many locks that took.
func untilLeased(t *testing.T, origin, target *party) (locks int) {
	replied := func(call func()) {
		origin.call(call)
		converse(origin.rig, target.rig)
		origin.waiter.Door.WakeWaiters()
		origin.calls.Wait()
	}
	for locks = 1; locks < 1000; locks++ {
		replied(func() { assert.NoError(t, lock(origin.static, true)) })
		if target.lock.Leased() {
			break
		}
		replied(func() { assert.NoError(t, origin.static.Unlock(true)) })
	}
	return locks
}

// unlockLeased ends an epoch under a lease. Any other Unlock would wait for the target, which nobody polls.
func unlockLeased(t *testing.T, origin *party) {
	waittest.Finish(t, "an unlock that needs no reply", func() { assert.NoError(t, origin.static.Unlock(true)) })
}

func TestLeaseSparesMessagesUntilItIsRecalled(t *testing.T) {
	origin, target := newPair(t)
	recall := func() {
		origin.Contend(peer, staticRegion)
		converse(origin.rig, target.rig)
	}
	assert.Equal(t, 3, untilLeased(t, origin, target))
	unlockLeased(t, origin)
	assert.NoError(t, lock(origin.static, true))
	assert.Empty(t, origin.take())

	recall()
	assert.False(t, target.lock.Try(false), "during an epoch")
	unlockLeased(t, origin)
	converse(origin.rig, target.rig)
	assert.False(t, target.lock.Leased(), "after it")

	assert.Equal(t, 17, untilLeased(t, origin, target), "locks after a recall")
	unlockLeased(t, origin)
	recall()
	assert.True(t, target.lock.Try(true), "between epochs")
	target.lock.Release(true)

	assert.Equal(t, 129, untilLeased(t, origin, target), "locks after another")
	for range 16 {
		unlockLeased(t, origin)
		assert.NoError(t, lock(origin.static, true))
	}
	unlockLeased(t, origin)
	recall()
	assert.Equal(t, 3, untilLeased(t, origin, target), "locks after a lease that has paid for its recall")
}

func TestRecallMayCrossAFree(t *testing.T) {
	origin, target := newPair(t)
	untilLeased(t, origin, target)
	unlockLeased(t, origin)
	origin.Contend(peer, staticRegion)
	target.feed(origin.take())
	target.Unregister(staticRegion)
	origin.Contend(peer, staticRegion)
	assert.NotEmpty(t, converse(origin.rig, target.rig))
	assert.Nil(t, target.job.Failure())
}
