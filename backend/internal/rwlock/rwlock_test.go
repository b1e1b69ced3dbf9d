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

func acquires(w *rwlock.Waiter) bool {
	_, acquired := w.Retry()
	return acquired
}

// starve returns a waiter that has claimed l. Time is synctest's.
func starve(t *testing.T, l *rwlock.Lock, kind bool) *rwlock.Waiter {
	w := l.Join(kind, rwlock.Forever)
	time.Sleep(starved)
	require.False(t, acquires(&w))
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

func TestLastReleaseWakes(t *testing.T) {
	var l rwlock.Lock
	for range 2 {
		require.True(t, l.Try(shared))
	}
	w := l.Join(exclusive, rwlock.Forever)
	assert.False(t, l.Release(shared))
	assert.True(t, l.Release(shared))
	require.True(t, acquires(&w))
	w.Leave()
	assert.False(t, l.Release(exclusive))
}

func TestArrivalsBargeUntilAWaiterStarves(t *testing.T) {
	for _, kinds := range [][2]bool{{shared, exclusive}, {exclusive, shared}, {exclusive, exclusive}} {
		synctest.Test(t, func(t *testing.T) {
			var l rwlock.Lock
			holder := kinds[0]
			require.True(t, l.Try(holder))
			w := l.Join(kinds[1], rwlock.Forever)
			require.False(t, acquires(&w))
			l.Release(holder)
			require.True(t, l.Try(holder), "barging")

			time.Sleep(starved)
			require.False(t, acquires(&w))
			l.Release(holder)
			assert.False(t, l.Try(shared) || l.Try(exclusive), "past a claim")
			assert.True(t, acquires(&w))
		})
	}
}

func TestStarvedWaitersGoOldestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l rwlock.Lock
		require.True(t, l.Try(exclusive))
		older := l.Join(exclusive, rwlock.Forever)
		younger := starve(t, &l, exclusive)
		require.False(t, acquires(&older))
		l.Release(exclusive)
		require.False(t, acquires(younger))
		require.True(t, acquires(&older))
		assert.True(t, older.Leave(), "the end of a claim wakes the others")
		l.Release(exclusive)
		assert.True(t, acquires(younger))
	})
}

func TestWaiterThatGivesUpLeavesNoClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l rwlock.Lock
		require.True(t, l.Try(shared))
		w := l.Join(exclusive, 2*starved)
		for _, wantOver := range []bool{false, true} {
			time.Sleep(starved)
			over, acquired := w.Retry()
			require.Equal(t, wantOver, over)
			require.False(t, acquired)
		}
		w.Leave()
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
			reader, start := l.Join(shared, rwlock.Forever), time.Now()
			for !acquires(&reader) {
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
					w := l.Join(kind, rwlock.Forever)
					for !acquires(&w) {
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
	w := l.Join(exclusive, rwlock.Forever)
	assert.True(t, l.Leased())
	require.True(t, l.Try(shared), "a reader may barge")
	assert.False(t, l.Lease())
	assert.False(t, l.Release(shared))
	assert.True(t, l.EndLease(shared), "the waiter is to be woken")
	assert.False(t, l.Leased())
	assert.True(t, acquires(&w))
}
