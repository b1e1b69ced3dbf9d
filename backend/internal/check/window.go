package check

import (
	"cmp"
	"fmt"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/internal/errs"
)

// Memory is the region that a Window checks.
type Memory interface {
	Port(rank int) engine.Port
	// Dynamic reports whether offsets are addresses.
	Dynamic() bool
	// CheckRange says why the engine would refuse an operation on at, if it would.
	CheckRange(rank int, at engine.Span) error
	// Base is the address of offset 0 of rank's part, if that is mapped here.
	Base(rank int) (address int, mapped bool)
	// ClaimWarning reports true once on each node.
	ClaimWarning() bool
}

// Window checks one rank's use of a region. Its methods come before, or take
// and call, the region's own; each closes its epoch whatever it reports.
type Window struct {
	checker *Checker
	team    Team
	memory  Memory
	ports   []port

	active    atomic.Bool          // the access epoch is that of Fence or Start
	noSucceed atomic.Pointer[call] // the fence that promised it, until an epoch opens
	noPut     *call                // the fence that promised it for this epoch
	targets   []int
	exposure  exposure
}

// NewWindow checks memory, whose own team is t.
func (c *Checker) NewWindow(t Team, memory Memory) *Window {
	w := &Window{checker: c, team: t, memory: memory, ports: make([]port, t.Size())}
	for rank := range w.ports {
		w.ports[rank] = port{window: w, rank: rank, inner: memory.Port(rank)}
	}
	return w
}

// Port stands in for that of the region.
func (w *Window) Port(rank int) engine.Port { return &w.ports[rank] }

// Flush completes what is held back for rank.
func (w *Window) Flush(rank int) error {
	if p := &w.ports[rank]; !p.idle() {
		return p.Flush()
	}
	return nil
}

// FlushAll is Flush for every rank.
func (w *Window) FlushAll() (err error) {
	for rank := range w.ports {
		err = cmp.Or(err, w.Flush(rank))
	}
	return err
}

// FlushLocalAll gives every buffer back.
func (w *Window) FlushLocalAll() (err error) {
	for rank := range w.ports {
		if p := &w.ports[rank]; !p.idle() {
			err = cmp.Or(err, p.FlushLocal())
		}
	}
	return err
}

// Lock notes that a passive epoch opens.
func (w *Window) Lock() { w.open(false) }

func (w *Window) open(active bool) {
	w.active.Store(active)
	w.noSucceed.Store(nil)
}

func (w *Window) conflict(first, second call, both run, target int, remedy string) error {
	return errs.New(errs.RMAConflict, "%v and %v both touch %s, and at least one writes; %s", first, second, w.place(both, target), remedy)
}

func (w *Window) place(r run, target int) string {
	if w.memory.Dynamic() {
		return fmt.Sprintf("bytes %#x..%#x of rank %d's memory", r.Start, r.End, target)
	}
	return fmt.Sprintf("bytes %d..%d of rank %d's window", r.Start, r.End, target)
}
