package epoch_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

// diagram is a state of the package's documentation. It is written from that, and shares nothing with Rules.
type diagram struct {
	access  string    // "idle" stands for passive too, if a target has a state
	targets [2]string // "" is outside
	exposed bool
	by      [3]int // the call that is under way on each target, and on the access epoch
}

// step is one arrow. A call that passes through a bracketed state takes two, both between its start and its return.
type step struct {
	id      int
	name    string
	rank    int
	leaving bool   // the second arrow
	outcome string // "ok", "not yet" from Test, or the class of an error
}

// bracketed is the state that each call passes through, and the state after that.
var bracketed = map[string][2]string{
	"Fence": {"fencing", "fenced"}, "LastFence": {"fencing", "idle"}, "Complete": {"completing", "idle"},
	"LockAll": {"lockingAll", "lockedAll"}, "UnlockAll": {"unlockingAll", "idle"},
	"Lock": {"locking", "locked"}, "Unlock": {"unlocking", ""},
}

func (d diagram) allows(s step) bool {
	passive := d.targets != [2]string{}
	idle := d.access == "idle" && !passive || d.access == "fenced"
	locked := d.access == "lockedAll" || d.targets[s.rank] == "locked"
	switch s.name {
	case "Accumulate":
		return locked || d.access == "fenced" || d.access == "ops" || d.access == "started" && s.rank == 1
	case "Fence", "LastFence", "Free":
		return (idle || d.access == "ops") && !d.exposed
	case "Start", "LockAll":
		return idle
	case "Complete":
		return d.access == "started"
	case "Post":
		return !d.exposed && d.access != "ops" && d.access != "fencing"
	case "Wait", "Test":
		return d.exposed
	case "Lock":
		return (idle || passive) && d.targets[s.rank] == ""
	case "Unlock":
		return d.targets[s.rank] == "locked"
	case "UnlockAll":
		return d.access == "lockedAll"
	case "Flush":
		return locked
	default: // FlushAll
		return passive || d.access == "lockedAll"
	}
}

// take reports whether s can happen in d with the outcome that it had, and returns the state after it.
func (d diagram) take(s step) (bool, diagram) {
	word, by := &d.access, &d.by[2]
	if s.name == "Lock" || s.name == "Unlock" {
		word, by = &d.targets[s.rank], &d.by[s.rank]
	}
	switch {
	case s.leaving:
		mine := *by == s.id
		*word, *by = bracketed[s.name][1], 0
		return mine, d
	case d.access == "freed":
		return s.outcome == "ErrWin", d
	case !d.allows(s):
		return s.outcome == "ErrRMASync", d
	case s.outcome != "ok":
		return s.outcome == "not yet", d
	}
	switch {
	case s.name == "Accumulate" && d.access == "fenced":
		d.access = "ops"
	case (s.name == "Post" || s.name == "Lock") && d.access == "fenced":
		d.access = "idle"
	case s.name == "Start":
		d.access = "started"
	case s.name == "Free":
		d.access = "freed"
	}
	d.exposed = s.name == "Post" || d.exposed && s.name != "Wait" && s.name != "Test"
	if states, ok := bracketed[s.name]; ok {
		*word, *by = states[0], s.id
	}
	return true, d
}

var model = porcupine.Model{
	Init: func() any { return diagram{access: "idle"} },
	Step: func(state, input, _ any) (bool, any) { return state.(diagram).take(input.(step)) },
}

// window is a Win on which rank 0's goroutines make calls.
type window struct {
	*win.Win
	peer  mpi.Group // the targets of Start
	clock atomic.Int64
}

var errNotYet = errors.New("not yet")

func (w *window) call(name string, rank int) error {
	switch name {
	case "Accumulate":
		return w.Accumulate(mpi.Val(new(int64(1))), rank, 0, mpi.Sum)
	case "Fence":
		return w.Fence()
	case "LastFence":
		return w.Fence(epoch.NoSucceed)
	case "Start":
		return w.Start(w.peer)
	case "Post":
		return w.Post(mpi.Group{})
	case "Test":
		if done, err := w.Test(); done || err != nil {
			return err
		}
		return errNotYet
	case "Lock":
		return w.Lock(rank, epoch.Exclusive)
	case "Unlock":
		return w.Unlock(rank)
	case "Flush":
		return w.Flush(rank)
	case "LockAll":
		return w.LockAll()
	}
	return map[string]func() error{
		"Complete": w.Complete, "Wait": w.Wait, "UnlockAll": w.UnlockAll, "FlushAll": w.FlushAll, "Free": w.Free,
	}[name]()
}

// record makes a call, and returns its steps.
func (w *window) record(name string, rank int) []porcupine.Operation {
	start := w.clock.Add(1)
	err := w.call(name, rank)
	end, s := w.clock.Add(1), step{id: int(start), name: name, rank: rank, outcome: "ok"}
	switch {
	case errors.Is(err, mpi.ErrWin):
		s.outcome = "ErrWin"
	case errors.Is(err, mpi.ErrRMASync):
		s.outcome = "ErrRMASync"
	case err != nil:
		s.outcome = err.Error()
	}
	steps := []porcupine.Operation{{Input: s, Call: start, Return: end}}
	if _, ok := bracketed[name]; ok && err == nil {
		s.leaving = true
		steps = append(steps, porcupine.Operation{Input: s, Call: start, Return: end})
	}
	return steps
}

// race has goroutines make random calls, then closes whatever they have left open but a fence's epoch, and checks the history.
func (w *window) race(t *ranktest.T, seed uint64, names []string) (successes map[string]int64) {
	const goroutines, callsEach = 4, 150
	names = append(names, "Accumulate", "Post", "Wait", "Test", "Lock", "Unlock", "Unlock", "LockAll", "UnlockAll", "Flush", "FlushAll")
	ranks, histories, gate := w.Group().Size(), make([][]porcupine.Operation, goroutines), make(chan struct{})
	var all sync.WaitGroup
	for i := range histories {
		random := rand.New(rand.NewPCG(seed, uint64(i)))
		all.Go(func() {
			<-gate
			for range callsEach {
				histories[i] = append(histories[i], w.record(names[random.IntN(len(names))], random.IntN(ranks))...)
			}
		})
	}
	close(gate)
	all.Wait()
	history := slices.Concat(histories...)
	for _, name := range []string{"Unlock", "UnlockAll", "Complete", "Wait"} {
		for rank := range ranks {
			history = append(history, w.record(name, rank)...)
		}
	}
	slices.SortStableFunc(history, func(a, b porcupine.Operation) int { return int(a.Call - b.Call) })
	successes, lines := map[string]int64{}, []string{}
	for _, o := range history {
		if s := o.Input.(step); !s.leaving {
			lines = append(lines, fmt.Sprintf("%d..%d %s(%d): %s\n", o.Call, o.Return, s.name, s.rank, s.outcome))
			if s.outcome == "ok" {
				successes[s.name]++
			}
		}
	}
	require.Equal(t, porcupine.Ok, porcupine.CheckOperationsTimeout(model, history, 30*time.Second), "seed %d:\n%s", seed, lines)
	return successes
}

// withPeer has rank 1 repeat its side of an epoch for as long as rank 0 races, and then once more, to meet last.
func withPeer(t *ranktest.T, world *mpi.Comm, w *window, side func() error, race func() (epochs int64), last func() error) {
	var total atomic.Int64
	agree := func(epochs int64) {
		total.Store(mpi.Must(mpi.BcastValue(world, epochs+1, 0)))
		require.NoError(t, world.Barrier())
	}
	if world.Rank() == 0 {
		agree(race())
		require.NoError(t, last())
	} else {
		var agreeing sync.WaitGroup
		agreeing.Go(func() { agree(0) })
		for epochs := int64(0); epochs == 0 || epochs != total.Load(); epochs++ {
			require.NoError(t, side())
		}
		agreeing.Wait()
	}
	require.NoError(t, w.Free())
}

// Calls that race must have the outcomes of some order of their steps through the state diagram.
func TestSection12_4_RacingCallsAreLinearizable(t *testing.T) {
	ranktest.Run(t, 2, func(t *ranktest.T, world *mpi.Comm) {
		open := func(c *mpi.Comm, peers ...int) *window {
			return &window{Win: mpi.Must(win.Create(mpi.Val(new(int64)), 8, nil, c)), peer: mpi.Must(c.Group().Incl(peers...))}
		}
		for seed := range uint64(10) {
			w := open(world, 1-world.Rank())
			fence := func() error { return w.Fence() }
			withPeer(t, world, w, fence, func() int64 { return w.race(t, seed, []string{"Fence"})["Fence"] }, fence)

			w = open(world, 1-world.Rank())
			withPeer(t, world, w,
				func() error { return errors.Join(w.Post(w.peer), w.Wait()) },
				func() int64 { return w.race(t, seed, []string{"Start", "Complete"})["Complete"] },
				func() error { return errors.Join(w.Start(w.peer), w.Complete()) })

			w = open(world.Self())
			if w.race(t, seed, []string{"Fence", "LastFence", "Start", "Complete", "Free"})["Free"] == 0 {
				require.NoError(t, w.Free())
			}
		}
	}, ranktest.Env("ORIEL_CHECK=0"), ranktest.Deadline(time.Minute)) // to the checker an operation that races with a Fence is a fault
}
