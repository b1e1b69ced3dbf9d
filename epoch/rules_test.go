package epoch_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/group"
	"github.com/oriel-rma/oriel/mpi"
)

func newRules() *epoch.Rules { return epoch.NewRules(group.New(0, []int{0, 1})) }

func operate(r *epoch.Rules, rank int) error {
	err := r.CheckAccess(rank)
	if err == nil {
		r.Access(rank)
	}
	return err
}

func unlock(r *epoch.Rules, rank int) error {
	_, _, err := r.Unlock(rank)
	return err
}

// calls is what a window asks of its rules. A digit is the rank named.
var calls = map[string]func(*epoch.Rules) error{
	"put0":      func(r *epoch.Rules) error { return operate(r, 0) },
	"put1":      func(r *epoch.Rules) error { return operate(r, 1) },
	"fence":     func(r *epoch.Rules) error { return r.Fence(0) },
	"lastFence": func(r *epoch.Rules) error { return r.Fence(epoch.NoSucceed) },
	"free":      (*epoch.Rules).Free,
	"start0":    func(r *epoch.Rules) error { return r.Start([]int{0}, 0) },
	"complete":  (*epoch.Rules).Complete,
	"post":      func(r *epoch.Rules) error { return r.Post(0) },
	"lock0":     func(r *epoch.Rules) error { return r.Lock(0, epoch.Shared, 0) },
	"lock1":     func(r *epoch.Rules) error { return r.Lock(1, epoch.Exclusive, 0) },
	"unlock0":   func(r *epoch.Rules) error { return unlock(r, 0) },
	"unlock1":   func(r *epoch.Rules) error { return unlock(r, 1) },
	"lockAll":   func(r *epoch.Rules) error { return r.LockAll(0) },
	"unlockAll": func(r *epoch.Rules) error { _, err := r.UnlockAll(); return err },
	"flush0":    func(r *epoch.Rules) error { return r.CheckLocked(0) },
	"flushAll":  (*epoch.Rules).CheckPassive,
	"wait": func(r *epoch.Rules) error {
		err := r.CheckPosted()
		if err == nil {
			r.Waited()
		}
		return err
	},
}

func after(t *testing.T, history string) *epoch.Rules {
	t.Helper()
	r := newRules()
	for name := range strings.FieldsSeq(history) {
		require.NoError(t, calls[name](r), name)
	}
	return r
}

func TestWhatIsLegalWhen(t *testing.T) {
	const idle = "fence lastFence free start0 post lock0 lock1 lockAll"
	for history, legal := range map[string]string{
		"":                         idle,
		"fence":                    idle + " put0 put1",
		"fence put0":               "put0 put1 fence lastFence free",
		"fence put0 fence":         idle + " put0 put1",
		"fence put0 lastFence":     idle,
		"fence lock0 unlock0":      idle,
		"fence lockAll unlockAll":  idle,
		"fence start0 complete":    idle,
		"fence post wait":          idle,
		"start0":                   "put0 complete post",
		"start0 put0 complete":     idle,
		"post":                     "wait start0 lock0 lock1 lockAll",
		"post start0":              "put0 complete wait",
		"post start0 wait":         "put0 complete post",
		"lock0":                    "put0 lock1 unlock0 flush0 flushAll post",
		"lock0 lock1":              "put0 put1 unlock0 unlock1 flush0 flushAll post",
		"lock0 lock1 put0 unlock0": "put1 lock0 unlock1 flushAll post",
		"lockAll":                  "put0 put1 unlockAll flush0 flushAll post",
	} {
		t.Run(history, func(t *testing.T) {
			allowed, refused := strings.Fields(legal), maps.Clone(calls)
			maps.DeleteFunc(refused, func(name string, _ func(*epoch.Rules) error) bool { return slices.Contains(allowed, name) })
			for _, name := range allowed {
				r := after(t, history)
				for name, call := range refused { // none of these may change what follows
					require.ErrorIs(t, call(r), mpi.ErrRMASync, name)
				}
				assert.NoError(t, calls[name](r), name)
			}
			for rank := range 2 {
				if after(t, history).Open(rank) {
					assert.Contains(t, allowed, fmt.Sprint("put", rank), "the short way must not let more through")
				}
			}
		})
	}
}

func TestEachCallTakesItsOwnAssertions(t *testing.T) {
	for name, c := range map[string]struct {
		call  func(*epoch.Rules, epoch.Assert) error
		takes epoch.Assert
	}{
		"Fence":   {(*epoch.Rules).Fence, epoch.NoStore | epoch.NoPut | epoch.NoPrecede | epoch.NoSucceed},
		"Post":    {(*epoch.Rules).Post, epoch.NoCheck | epoch.NoStore | epoch.NoPut},
		"LockAll": {(*epoch.Rules).LockAll, epoch.NoCheck},
		"Start":   {func(r *epoch.Rules, a epoch.Assert) error { return r.Start(nil, a) }, epoch.NoCheck},
		"Lock":    {func(r *epoch.Rules, a epoch.Assert) error { return r.Lock(0, epoch.Shared, a) }, epoch.NoCheck},
	} {
		for a := range 4 * epoch.NoSucceed {
			r := newRules()
			if err := c.call(r, a); a&^c.takes == 0 {
				assert.NoError(t, err, "%s(%v)", name, a)
			} else {
				assert.ErrorIs(t, err, mpi.ErrAssert, "%s(%v)", name, a)
				assert.NoError(t, r.Free(), "%s(%v) must open nothing", name, a)
			}
		}
	}
}

func TestUnlockTellsHowTheLockWasTaken(t *testing.T) {
	r := newRules()
	for _, a := range []epoch.Assert{0, epoch.NoCheck} {
		for _, taken := range []epoch.LockType{epoch.Shared, epoch.Exclusive} {
			require.NoError(t, r.Lock(1, taken, a))
			lockType, promised, err := r.Unlock(1)
			require.NoError(t, err)
			assert.Equal(t, a, promised)
			assert.Equal(t, taken == epoch.Exclusive && a == 0, lockType == epoch.Exclusive)
		}
		require.NoError(t, r.LockAll(a))
		assert.Equal(t, a, mpi.Must(r.UnlockAll()))
	}
}

func TestOnlyTheFirstOperationAwaitsThePost(t *testing.T) {
	r := newRules()
	for range 2 {
		require.NoError(t, r.Start([]int{0, 1}, 0))
		require.NoError(t, operate(r, 1))
		assert.Equal(t, []bool{true, false}, []bool{r.Unposted(0), r.Unposted(1)})
		assert.Equal(t, []bool{false, true}, []bool{r.Open(0), r.Open(1)})
		require.NoError(t, r.Complete())
	}
}

func TestCloseEndsTheAccessEpoch(t *testing.T) {
	for _, history := range []string{"fence put0", "start0 put0", "lockAll"} {
		r := after(t, history)
		r.Close()
		assert.False(t, r.Open(0), history)
		assert.ErrorIs(t, r.CheckAccess(0), mpi.ErrRMASync, history)
	}
}

func TestGoroutinesLockDifferentRanks(t *testing.T) {
	r := newRules()
	var all sync.WaitGroup
	for rank := range 2 {
		all.Go(func() {
			for range 2000 {
				assert.NoError(t, r.Lock(rank, epoch.Exclusive, 0))
				assert.NoError(t, r.CheckAccess(rank))
				assert.NoError(t, unlock(r, rank))
			}
		})
	}
	all.Wait()
	assert.NoError(t, r.Free())
}

func TestAssertString(t *testing.T) {
	assert.Equal(t, "0x0", epoch.Assert(0).String())
	assert.Equal(t, "NoCheck|NoStore|NoPut|NoPrecede|NoSucceed", (2*epoch.NoSucceed - 1).String())
	assert.Equal(t, "NoPut|0x100", (epoch.NoPut | 0x100).String())
}
