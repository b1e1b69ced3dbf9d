package epoch_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/group"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/mpi"
)

// protocol moves nothing, and records the unlocks that it is asked for.
type protocol struct {
	unlocks []unlock
	awaited []int // the targets whose Posts were asked for
	freed   bool
	err     error  // of each call that can fail
	during  func() // runs once, inside the next call that can wait
}

type unlock struct {
	Exclusive bool
	Assert    epoch.Assert
}

func (p *protocol) work() error {
	if during := p.during; during != nil {
		p.during = nil
		during()
	}
	return p.err
}

func (p *protocol) Fence(epoch.Assert) error                     { return p.work() }
func (p *protocol) Start([]int)                                  {}
func (p *protocol) Complete() error                              { return p.work() }
func (p *protocol) Post([]int, epoch.Assert)                     {}
func (p *protocol) Wait(bool) (bool, error)                      { return true, p.work() }
func (p *protocol) Lock(int, epoch.LockType, epoch.Assert) error { return p.work() }
func (p *protocol) LockAll(epoch.Assert) error                   { return p.work() }
func (p *protocol) UnlockAll(a epoch.Assert) error               { return p.Unlock(0, epoch.Shared, a) }
func (p *protocol) FlushAll() error                              { return nil }
func (p *protocol) FlushLocalAll() error                         { return nil }
func (p *protocol) Freed() bool                                  { return p.freed }

func (p *protocol) PostFrom(target int) request.Request {
	p.awaited = append(p.awaited, target)
	return request.Completed(request.Status{})
}

func (p *protocol) Unlock(_ int, t epoch.LockType, a epoch.Assert) error {
	if p.unlocks != nil {
		p.unlocks = append(p.unlocks, unlock{t == epoch.Exclusive, a})
	}
	return p.work()
}

func (p *protocol) Free() error {
	p.freed = p.err == nil
	return p.work()
}

func ranks(members ...int) group.Group { return group.New(0, members) }

func rulesOf(p *protocol) *epoch.Rules { return epoch.NewRules(ranks(0, 1), p) }
func newRules() *epoch.Rules           { return rulesOf(&protocol{}) }

func flush(r *epoch.Rules, rank int) error {
	if r.Locked(r.Target(rank)) {
		return nil
	}
	return r.NotLocked(rank)
}

// calls is what a window asks of its rules. A digit is the rank named.
var calls = map[string]func(*epoch.Rules) error{
	"put0":      func(r *epoch.Rules) error { return r.AdmitSlow(0, nil) },
	"put1":      func(r *epoch.Rules) error { return r.AdmitSlow(1, nil) },
	"fence":     func(r *epoch.Rules) error { return r.Fence(0) },
	"lastFence": func(r *epoch.Rules) error { return r.Fence(epoch.NoSucceed) },
	"free":      (*epoch.Rules).Free,
	"start0":    func(r *epoch.Rules) error { return r.Start(ranks(0), 0) },
	"complete":  (*epoch.Rules).Complete,
	"post":      func(r *epoch.Rules) error { return r.Post(ranks(0), 0) },
	"wait":      (*epoch.Rules).Wait,
	"lock0":     func(r *epoch.Rules) error { return r.Lock(0, epoch.Shared, 0) },
	"lock1":     func(r *epoch.Rules) error { return r.Lock(1, epoch.Exclusive, 0) },
	"unlock0":   func(r *epoch.Rules) error { return r.Unlock(0) },
	"unlock1":   func(r *epoch.Rules) error { return r.Unlock(1) },
	"lockAll":   func(r *epoch.Rules) error { return r.LockAll(0) },
	"unlockAll": (*epoch.Rules).UnlockAll,
	"flush0":    func(r *epoch.Rules) error { return flush(r, 0) },
	"flushAll":  (*epoch.Rules).FlushAll,
}

func after(t *testing.T, history string) *epoch.Rules {
	t.Helper()
	return run(t, newRules(), history)
}

func run(t *testing.T, r *epoch.Rules, history string) *epoch.Rules {
	t.Helper()
	for name := range strings.FieldsSeq(history) {
		require.NoError(t, calls[name](r), name)
	}
	return r
}

func requireState(t *testing.T, want epoch.State, r *epoch.Rules, when string) {
	t.Helper()
	if diff := cmp.Diff(want, r.State()); diff != "" {
		require.Fail(t, "wrong state "+when, "-want +got:\n%s", diff)
	}
}

// refuseAllBut checks that every call which is not listed fails, and changes nothing.
func refuseAllBut(t *testing.T, r *epoch.Rules, legal string, class mpi.Class) {
	t.Helper()
	before := r.State()
	for name, call := range calls {
		if !slices.Contains(strings.Fields(legal), name) {
			require.ErrorIs(t, call(r), class, name)
			requireState(t, before, r, "after a refused "+name)
		}
	}
}

// outcome is the state that a history leads to, and the calls that are legal there.
type outcome struct {
	state epoch.State
	legal string
}

const whenIdle = "fence lastFence free start0 post lock0 lock1 lockAll"

var idle = outcome{epoch.State{Access: "idle"}, whenIdle}

func checkHistories(t *testing.T, outcomes map[string]outcome) {
	for history, want := range outcomes {
		t.Run(history, func(t *testing.T) {
			requireState(t, want.state, after(t, history), "after the history")
			for name := range strings.FieldsSeq(want.legal) {
				r := after(t, history)
				refuseAllBut(t, r, want.legal, mpi.ErrRMASync)
				assert.NoError(t, calls[name](r), name)
			}
			for rank := range 2 {
				if r := after(t, history); r.Admit(r.Target(rank)) {
					assert.Contains(t, want.legal, fmt.Sprint("put", rank), "the fast path must not let more through")
				}
			}
		})
	}
}

func TestSection11_5_1_Fence(t *testing.T) {
	const inEpoch = "put0 put1 fence lastFence free"
	fenced := outcome{epoch.State{Access: "fenced"}, whenIdle + " put0 put1"}
	checkHistories(t, map[string]outcome{
		"":                        idle,
		"fence":                   fenced,
		"fence put0":              {epoch.State{Access: "oneOp"}, inEpoch},
		"fence put0 put1 put0":    {epoch.State{Access: "manyOps"}, inEpoch},
		"fence put0 fence":        fenced,
		"fence put0 lastFence":    idle,
		"fence lock0 unlock0":     idle,
		"fence lockAll unlockAll": idle,
		"fence start0 complete":   idle,
		"fence post wait":         idle,
		"lock0 unlock0 fence":     fenced,
	})
}

func TestSection11_5_2_GeneralActiveTarget(t *testing.T) {
	unposted := [2]string{"unposted"}
	checkHistories(t, map[string]outcome{
		"start0":               {epoch.State{Access: "started", Targets: unposted}, "put0 complete post"},
		"start0 put0":          {epoch.State{Access: "started", Targets: [2]string{"posted"}}, "put0 complete post"},
		"start0 put0 complete": idle,
		"post":                 {epoch.State{Access: "idle", Exposed: true}, "wait start0 lock0 lock1 lockAll"},
		"fence post":           {epoch.State{Access: "idle", Exposed: true}, "wait start0 lock0 lock1 lockAll"},
		"post start0":          {epoch.State{Access: "started", Targets: unposted, Exposed: true}, "put0 complete wait"},
		"post start0 wait":     {epoch.State{Access: "started", Targets: unposted}, "put0 complete post"},
	})
}

func TestSection11_5_3_Lock(t *testing.T) {
	passive := func(targets ...string) epoch.State {
		return epoch.State{Access: "passive", Targets: [2]string(targets)}
	}
	checkHistories(t, map[string]outcome{
		"lock0":                      {passive("lockedShared", ""), "put0 lock1 unlock0 flush0 flushAll post"},
		"lock0 unlock0 lock0":        {passive("lockedShared", ""), "put0 lock1 unlock0 flush0 flushAll post"},
		"lock0 lock1":                {passive("lockedShared", "lockedExclusive"), "put0 put1 unlock0 unlock1 flush0 flushAll post"},
		"lock0 lock1 put0 unlock0":   {passive("", "lockedExclusive"), "put1 lock0 unlock1 flushAll post"},
		"lockAll":                    {epoch.State{Access: "lockedAll"}, "put0 put1 unlockAll flush0 flushAll post"},
		"lock0 unlock0 lockAll":      {epoch.State{Access: "lockedAll"}, "put0 put1 unlockAll flush0 flushAll post"},
		"lock0 unlock0 lockAll post": {epoch.State{Access: "lockedAll", Exposed: true}, "put0 put1 unlockAll flush0 flushAll wait"},
	})
}

// The last call of each history is under way while the others are tried.
func TestSection12_4_ACallUnderWayExcludesOthers(t *testing.T) {
	for history, want := range map[string]outcome{
		"fence":             {epoch.State{Access: "fencing"}, ""},
		"fence put0 fence":  {epoch.State{Access: "fencing"}, ""},
		"start0 complete":   {epoch.State{Access: "completing"}, "post"},
		"lockAll":           {epoch.State{Access: "lockingAll"}, "post"},
		"lockAll unlockAll": {epoch.State{Access: "unlockingAll"}, "post"},
		"lock0":             {epoch.State{Access: "passive", Targets: [2]string{"locking"}}, "post lock1 flushAll"},
		"lock0 unlock0":     {epoch.State{Access: "passive", Targets: [2]string{"unlocking"}}, "post lock1 flushAll"},
	} {
		t.Run(history, func(t *testing.T) {
			p, last := &protocol{}, strings.LastIndex(history, " ")+1
			r := run(t, rulesOf(p), history[:last])
			p.during = func() {
				requireState(t, want.state, r, "during the call")
				refuseAllBut(t, r, want.legal, mpi.ErrRMASync)
				run(t, r, want.legal)
			}
			run(t, r, history[last:])
			assert.Nil(t, p.during, "the protocol was called")
		})
	}
}

func TestSection11_2_5_FreeTakesEffectAtItsCall(t *testing.T) {
	for _, history := range []string{"", "fence put0", "lock0 unlock0"} {
		p := &protocol{}
		r := run(t, rulesOf(p), history)
		p.during = func() { refuseAllBut(t, r, "", mpi.ErrWin) }
		require.NoError(t, r.Free())
		requireState(t, epoch.State{Access: "freed"}, r, "after Free")
		refuseAllBut(t, r, "", mpi.ErrWin)
	}
}

func TestSection11_6_AFailedCallChangesNothing(t *testing.T) {
	for history, name := range map[string]string{"": "lockAll", "lock0": "lock1", "lock1 unlock1": "lock1", "fence put0": "free"} {
		p := &protocol{}
		r := run(t, rulesOf(p), history)
		before := r.State()
		p.err = assert.AnError
		require.ErrorIs(t, calls[name](r), assert.AnError)
		requireState(t, before, r, "after a failed "+name)
	}
	for history, want := range map[string]string{"fence": "fenced", "fence put0": "manyOps", "lockAll": "lockedAll"} {
		r := after(t, history)
		before := r.State()
		require.ErrorIs(t, r.AdmitSlow(0, assert.AnError), assert.AnError)
		requireState(t, before, r, "after an operation with bad arguments")
		require.True(t, r.Admit(r.Target(0)))
		r.Retract()
		requireState(t, epoch.State{Access: want}, r, "after an operation that failed")
	}
}

func TestSection11_5_5_EachCallTakesItsOwnAssertions(t *testing.T) {
	for name, c := range map[string]struct {
		call  func(*epoch.Rules, epoch.Assert) error
		takes epoch.Assert
	}{
		"Fence":   {(*epoch.Rules).Fence, epoch.NoStore | epoch.NoPut | epoch.NoPrecede | epoch.NoSucceed},
		"Post":    {func(r *epoch.Rules, a epoch.Assert) error { return r.Post(ranks(), a) }, epoch.NoCheck | epoch.NoStore | epoch.NoPut},
		"LockAll": {(*epoch.Rules).LockAll, epoch.NoCheck},
		"Start":   {func(r *epoch.Rules, a epoch.Assert) error { return r.Start(ranks(), a) }, epoch.NoCheck},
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

func TestSection11_5_3_UnlockTellsHowTheLockWasTaken(t *testing.T) {
	p := &protocol{unlocks: []unlock{}}
	r := rulesOf(p)
	for _, a := range []epoch.Assert{0, epoch.NoCheck} {
		for _, taken := range []epoch.LockType{epoch.Shared, epoch.Exclusive} {
			require.NoError(t, errors.Join(r.Lock(1, taken, a), r.Unlock(1)))
		}
		require.NoError(t, errors.Join(r.LockAll(a), r.UnlockAll()))
	}
	unchecked := unlock{Assert: epoch.NoCheck}
	assert.Empty(t, cmp.Diff([]unlock{{}, {Exclusive: true}, {}, unchecked, unchecked, unchecked}, p.unlocks))
}

func TestSection11_5_2_OnlyTheFirstOperationAwaitsThePost(t *testing.T) {
	p := &protocol{}
	r := rulesOf(p)
	for range 2 {
		require.NoError(t, r.Start(ranks(0, 1), 0))
		run(t, r, "put1 put1")
		requireState(t, epoch.State{Access: "started", Targets: [2]string{"unposted", "posted"}}, r, "after the puts")
		assert.Equal(t, []bool{false, true}, []bool{r.Admit(r.Target(0)), r.Admit(r.Target(1))})
		require.NoError(t, r.Complete())
	}
	assert.Equal(t, []int{1, 1}, p.awaited)
}

func TestSection8_7_FinalizeEndsEveryEpoch(t *testing.T) {
	for _, history := range []string{"fence put0", "start0 put0", "lockAll", "lock0", "lock0 unlock0", "post"} {
		r := after(t, history)
		r.Close()
		assert.False(t, r.Admit(r.Target(0)), history)
		refuseAllBut(t, r, "", mpi.ErrWin)
	}
}

func TestSection8_7_FinalizeReleasesEachLockOnce(t *testing.T) {
	for name, lock := range map[string]func(*epoch.Rules, *protocol) error{
		"Lock":    func(r *epoch.Rules, _ *protocol) error { return r.Lock(1, epoch.Shared, 0) },
		"LockBy":  func(r *epoch.Rules, p *protocol) error { return r.LockBy(1, epoch.Shared, p.work) },
		"LockAll": func(r *epoch.Rules, _ *protocol) error { return r.LockAll(0) },
	} {
		held := &protocol{unlocks: []unlock{}}
		r := rulesOf(held)
		require.NoError(t, lock(r, held), name)
		r.Abandon()
		assert.Len(t, held.unlocks, 1, name)

		awaited := &protocol{unlocks: []unlock{}}
		r = rulesOf(awaited)
		awaited.during = r.Abandon
		require.ErrorIs(t, lock(r, awaited), mpi.ErrWin, name)
		assert.Len(t, awaited.unlocks, 1, name)
		refuseAllBut(t, r, "", mpi.ErrWin)
	}
}

func TestSection12_4_GoroutinesLockDifferentRanks(t *testing.T) {
	r := newRules()
	var all sync.WaitGroup
	for rank := range 2 {
		all.Go(func() {
			for range 2000 {
				assert.NoError(t, r.Lock(rank, epoch.Exclusive, 0))
				assert.NoError(t, r.AdmitSlow(rank, nil))
				assert.NoError(t, r.Unlock(rank))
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
