// Package win is MPI-3 one-sided communication. Names and argument order are
// mpi4py's. Sizes are in bytes, displacements in the target's dispUnit.
//
// A window is memory on each rank of a communicator that the others put to, get
// from and accumulate into. Operations are legal inside an epoch, and complete by
// its end: between two calls of [Win.Fence]; from [Win.Start] to [Win.Complete];
// or under [Win.Lock] or [Win.LockAll], in which the target takes no part. Package
// epoch has the states, and says which call is legal in which.
//
// Every call checks its arguments. One that fails changes nothing and leaves the
// window usable. A count of 0 and the target mpi.ProcNull succeed and do nothing.
package win

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/sparse"
	"github.com/oriel-rma/oriel/mpi"
)

// Win is a window. Any number of goroutines may use it at once. If their calls
// conflict, such as two Unlocks for one Lock, one succeeds and the others get an error.
type Win struct {
	size     int // the number of ranks
	rules    *epoch.Rules
	region   backend.Region
	team     *backend.Team
	device   backend.DeviceMemory // nil if the window is in host memory
	reporter *errs.Reporter
	flavor   Flavor
	targets  sparse.Table[target]

	mu     sync.Mutex
	hints  mpi.Info
	name   string
	queues map[int]*lockQueue // of WithLock, by rank
	awaits atomic.Int32       // calls of Await that may sleep
}

// Flavor says which constructor made a window.
type Flavor int

// The flavors.
const (
	FlavorCreate Flavor = iota + 1
	FlavorAllocate
	FlavorDynamic
	FlavorShared
)

// Model is a window's memory model.
type Model int

// In the Unified model operations act on the very memory that the owner loads and stores.
const (
	Unified Model = iota + 1
	Separate
)

// fail is what the call named returns for err, which may be nil.
func (w *Win) fail(call string, err error) error {
	if err == nil {
		return nil
	}
	return w.report(call, err)
}

// report is the part of fail that is off the hot path.
func (w *Win) report(call string, err error) error {
	var reporter *errs.Reporter
	if w != nil {
		reporter = w.reporter
	}
	return reporter.Fail("win."+call, err)
}

// exists reports whether a constructor has made w.
func (w *Win) exists() bool { return w != nil && w.team != nil }

// has reports whether rank is one of the window's. A nil or zero Win has none.
func (w *Win) has(rank int) bool { return w != nil && uint(rank) < uint(w.size) }

// check says why w can't be used, if it can't.
func (w *Win) check() error {
	if !w.exists() {
		return errNil
	}
	return w.rules.Check()
}

var errNil = errs.New(errs.Win, "the window is nil; make one with Create, Allocate, AllocateShared or CreateDynamic")

// checkRank is check for a call that names a rank, which may be mpi.ProcNull.
func (w *Win) checkRank(rank int) error {
	if err := w.check(); err != nil || w.has(rank) || rank == mpi.ProcNull {
		return err
	}
	return errs.New(errs.Rank, "rank %d is outside the window, whose ranks are 0 to %d", rank, w.size-1)
}

// do is a whole synchronisation call that takes no arguments.
func (w *Win) do(call string, transition func(*epoch.Rules) error) error {
	err := w.check()
	if err == nil {
		err = transition(w.rules)
	}
	return w.fail(call, err)
}

func joined(asserts []epoch.Assert) (all epoch.Assert) {
	for _, a := range asserts {
		all |= a
	}
	return all
}

// Flavor says which constructor made the window.
func (w *Win) Flavor() Flavor {
	if w == nil {
		return 0
	}
	return w.flavor
}

// Model is always Unified.
func (w *Win) Model() Model { return Unified }

// DispUnit is the unit in which others give displacements in this rank's part.
func (w *Win) DispUnit() int {
	if !w.exists() {
		return 0
	}
	return w.region.Part(w.team.Rank()).Unit
}

// Size is the bytes of that rank's part: 0 in a dynamic window, or if there is no such rank.
func (w *Win) Size(rank int) int {
	if !w.has(rank) {
		return 0
	}
	return w.region.Part(rank).Size
}

// Group is the window's ranks, in order.
func (w *Win) Group() mpi.Group {
	if !w.exists() {
		return mpi.Group{}
	}
	return mpi.Group(w.team.Group())
}

// Name is what SetName last gave.
func (w *Win) Name() string {
	if w == nil {
		return ""
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.name
}

// SetName names the window, on this rank. Its errors then give that name, and so do those of its requests.
func (w *Win) SetName(name string) {
	if w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.name = name; name == "" {
			w.reporter.SetSubject("")
		} else {
			w.reporter.SetSubject(fmt.Sprintf("window %q", name))
		}
	}
}

// SetErrhandler says what the window's calls do with an error.
func (w *Win) SetErrhandler(h mpi.Errhandler) {
	if w.exists() {
		w.reporter.SetHandler(h)
	}
}

// Errhandler is what SetErrhandler last gave, or else the handler that the window's communicator had when it was made.
func (w *Win) Errhandler() mpi.Errhandler {
	if w.exists() && w.reporter.Handler() != nil {
		return w.reporter.Handler()
	}
	return mpi.ErrorsReturn
}

// Engine says how this rank reaches that one's part of the window, or Auto if
// there is no such rank. In a dynamic window it can change with what is attached.
func (w *Win) Engine(rank int) backend.Engine {
	if !w.has(rank) || w.check() != nil {
		return backend.Auto
	}
	return w.region.Engine(rank)
}
