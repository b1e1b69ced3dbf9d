package wire_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend/internal/grouplock"
	"github.com/oriel-rma/oriel/backend/internal/wire"
	"github.com/oriel-rma/oriel/internal/wait/waittest"
)

func lock(p *wire.Port, exclusive bool) error {
	return p.Lock(context.Background(), exclusive, func() {})
}

// groupNode is a node whose group lock has no holders.
type groupNode struct{ report func() }

func (groupNode) Held(grouplock.Mode) bool { return false }
func (groupNode) OtherHolds() int          { return 0 }
func (groupNode) WakeWaiters()             {}
func (n groupNode) Report()                { n.report() }

// startLock sends a lock frame, and returns the outcome of its call and what gives that up.
func startLock(t *testing.T, origin *party) (outcome func() error, giveUp func()) {
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	origin.call(func() { result <- origin.static.Lock(ctx, true, func() {}) })
	outcome = func() error { return waittest.Receive(t, "the lock", result) }
	return outcome, func() { cancel(); require.ErrorIs(t, outcome(), context.Canceled) }
}

func exchange(origin, target *party) {
	converse(origin.rig, target.rig)
	origin.waiter.Door.WakeWaiters()
}

func TestLockIsQueuedAtItsOwner(t *testing.T) {
	origin, target := newPair(t)
	require.True(t, target.lock.Try(true))
	outcome, _ := startLock(t, origin)
	exchange(origin, target)
	assert.EqualValues(t, 1, target.lock.Proxied.Load())
	assert.True(t, target.lock.Release(true))
	exchange(origin, target)
	assert.NoError(t, outcome())
	assert.Zero(t, target.lock.Proxied.Load())

	local := target.lock.Join(true)
	woken := target.lockersWoken
	origin.call(func() { _ = origin.static.Unlock(true) })
	exchange(origin, target)
	assert.Greater(t, target.lockersWoken, woken)
	assert.True(t, local.Retry())
}

func TestWithdrawalEndsAWait(t *testing.T) {
	origin, target := newPair(t)
	require.True(t, target.lock.Try(false))
	_, giveUp := startLock(t, origin)
	exchange(origin, target)
	require.True(t, target.lock.Contended())
	giveUp()
	exchange(origin, target)
	assert.False(t, target.lock.Contended())
	assert.Zero(t, target.lock.Proxied.Load())
	assert.False(t, target.lock.Try(true), "the reader still holds it")
}

// From the third round on, the grant is that of a lease.
func TestWithdrawalMayCrossAGrant(t *testing.T) {
	origin, target := newPair(t)
	for range 4 {
		_, giveUp := startLock(t, origin)
		target.feed(origin.take())
		giveUp()
		target.feed(origin.take())
		require.False(t, target.lock.Leased())
		require.True(t, target.lock.Try(true))

		_, giveUp = startLock(t, origin)
		exchange(origin, target) // brings the first grant, which is not the answer to this
		require.True(t, target.lock.Contended())
		giveUp()
		exchange(origin, target)
		target.lock.Release(true)
	}
}

func TestFreeMayOvertakeAWithdrawal(t *testing.T) {
	origin, target := newPair(t)
	require.True(t, target.lock.Try(true))
	_, giveUp := startLock(t, origin)
	exchange(origin, target)
	giveUp()
	target.Unregister(staticRegion)
	require.False(t, target.lock.Release(true), "nobody waits")
	exchange(origin, target)
	assert.Nil(t, target.job.Failure())
	assert.Zero(t, target.lock.Proxied.Load())
}
