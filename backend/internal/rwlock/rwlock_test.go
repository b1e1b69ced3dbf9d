package rwlock_test

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend/internal/rwlock"
	"github.com/oriel-rma/oriel/internal/wait/waittest"
)

const (
	shared, exclusive = false, true
	starved           = 5 * time.Millisecond
)

// starve returns a waiter that has claimed l. Time is synctest's.
func starve(t *testing.T, l *rwlock.Lock, kind bool) *rwlock.Waiter {
	w := l.Join(kind)
	time.Sleep(starved)
	require.False(t, w.Retry())
	return &w
}

func TestOnlyReadersShare(t *testing.T) {
	for _, first := range []bool{shared, exclusive} {
		for _, second := range []bool{shared, exclusive} {
			var l rwlock.Lock
			require.True(t, l.Try(first))
			both := l.Try(second)
			assert.Equal(t, !first && !second, both)
			assert.False(t, l.Release(first), "nobody waits")
			assert.Equal(t, !both, l.Try(exclusive))
		}
	}
}

func TestOnlyASignedHoldHasASignature(t *testing.T) {
	var l rwlock.Lock
	for _, kind := range []bool{shared, exclusive} {
		require.True(t, l.Try(kind))
		assert.Negative(t, l.Signature())
		assert.False(t, l.TrySigned(0))
		l.Release(kind)
	}
	for holder := range int32(2) {
		require.True(t, l.TrySigned(holder))
		assert.Equal(t, holder, l.Signature())
		assert.False(t, l.Try(shared) || l.Try(exclusive))
		l.Release(exclusive)
		assert.Negative(t, l.Signature())
	}
}

func TestLastReleaseWakes(t *testing.T) {
	var l rwlock.Lock
	for range 2 {
		require.True(t, l.Try(shared))
	}
	w := l.Join(exclusive)
	assert.False(t, l.Release(shared))
	assert.True(t, l.Release(shared))
	require.True(t, w.Retry())
	w.Leave()
	assert.False(t, l.Release(exclusive))
}

func TestArrivalsBargeUntilAWaiterStarves(t *testing.T) {
	for _, kinds := range [][2]bool{{shared, exclusive}, {exclusive, shared}, {exclusive, exclusive}} {
		synctest.Test(t, func(t *testing.T) {
			var l rwlock.Lock
			holder := kinds[0]
			require.True(t, l.Try(holder))
			w := l.Join(kinds[1])
			require.False(t, w.Retry())
			l.Release(holder)
			require.True(t, l.Try(holder), "barging")

			time.Sleep(starved)
			require.False(t, w.Retry())
			l.Release(holder)
			assert.False(t, l.Try(shared) || l.Try(exclusive), "past a claim")
			assert.True(t, w.Retry())
		})
	}
}

func TestStarvedWaitersGoOldestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l rwlock.Lock
		require.True(t, l.Try(exclusive))
		older := l.Join(exclusive)
		younger := starve(t, &l, exclusive)
		require.False(t, older.Retry())
		l.Release(exclusive)
		require.False(t, younger.Retry())
		require.True(t, older.Retry())
		assert.True(t, older.Leave(), "the end of a claim wakes the others")
		l.Release(exclusive)
		assert.True(t, younger.Retry())
	})
}

func TestWaiterThatGivesUpLeavesNoClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l rwlock.Lock
		require.True(t, l.Try(shared))
		starve(t, &l, exclusive).Leave()
		assert.False(t, l.Contended())
		assert.True(t, l.Try(shared))
	})
}

func TestReaderOvertakesAClaimEverMoreSlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l rwlock.Lock
		require.True(t, l.Try(shared))
		starve(t, &l, exclusive)
		var last time.Duration
		for range 3 {
			reader, start := l.Join(shared), time.Now()
			for !reader.Retry() {
				require.Less(t, time.Since(start), time.Minute, "a standstill")
				time.Sleep(starved)
			}
			reader.Leave()
			require.Greater(t, time.Since(start), last+starved)
			last = time.Since(start)
		}
	})
}

func TestExclusionUnderContention(t *testing.T) {
	var l rwlock.Lock
	var readers, writers, overlaps atomic.Int32
	var working sync.WaitGroup
	for worker := range 4 {
		working.Go(func() {
			for i := range 5000 {
				kind := (worker+i)%3 == 0
				if !l.Try(kind) {
					w := l.Join(kind)
					for !w.Retry() {
						runtime.Gosched()
					}
					w.Leave()
				}
				inside := &readers
				if kind == exclusive {
					inside = &writers
				}
				if inside.Add(1); i%16 == 0 {
					runtime.Gosched()
				}
				if n := writers.Load(); n > 1 || n == 1 && readers.Load() > 0 {
					overlaps.Add(1)
				}
				inside.Add(-1)
				l.Release(kind)
			}
		})
	}
	waittest.Finish(t, "the workers", working.Wait)
	assert.Zero(t, overlaps.Load())
	assert.True(t, l.Try(exclusive))
}

func TestNoLeaseWhileAnyoneWaits(t *testing.T) {
	var l rwlock.Lock
	require.True(t, l.Try(shared) && l.Lease())
	w := l.Join(exclusive)
	assert.True(t, l.Leased())
	require.True(t, l.Try(shared), "a reader may barge")
	assert.False(t, l.Lease())
	assert.False(t, l.Release(shared))
	assert.True(t, l.EndLease(shared), "the waiter is to be woken")
	assert.False(t, l.Leased())
	assert.True(t, w.Retry())
}
