package check

import (
	"cmp"
	"fmt"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/race"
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
	// InOrder reports whether operations on rank's part follow notes on their stream.
	InOrder(rank int) bool
	// Own is bytes of this rank's part, or empty unless all are attached.
	Own(offset, size int) layout.Data
	// Bounds is the addresses of this rank's part, unless that is dynamic.
	Bounds() (start, end int)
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
	id      uint64
	maker   call
	replays bool // every rank is a race build
	own     part
	opened  link // the ledger's newest entry before any of the window's

	// These are under the target's lock.
	reports map[int]string // by origin in the job
	mappers []int          // the ranks of the job whose loads and stores reach this rank's part
	locks   unlocks

	active    atomic.Bool          // the access epoch is that of Fence or Start
	noSucceed atomic.Pointer[call] // the fence that promised it, until an epoch opens
	noPut     *call                // the fence that promised it for this epoch
	targets   []int
	exposure  exposure
}

// NewWindow checks memory, whose own team is t. It is collective, so that no rank sends a record before every ledger knows the window.
func (c *Checker) NewWindow(t Team, memory Memory) *Window {
	w := &Window{checker: c, team: t, memory: memory, ports: make([]port, t.Size()), id: t.ID(), maker: c.here(t), replays: race.Enabled}
	c.target.open(w)
	// It fails only if the job has.
	v, _ := c.checkCollective(t, arrival{Name: "backend.Region", Call: w.maker, RaceBuild: race.Enabled}, func([]arrival, blamer) {})
	c.target.mu.Lock()
	w.replays = v.RaceBuilds
	c.target.mu.Unlock()
	for rank := range w.ports {
		w.connect(&w.ports[rank], rank)
	}
	return w
}

func (w *Window) connect(p *port, rank int) {
	p.window, p.rank, p.id, p.inner = w, rank, w.checker.serial.Add(1), w.memory.Port(rank)
	if w.replays {
		p.inner = hiddenPort{p.inner, w, rank}
	}
	p.inOrder = w.checker.network.Sibling(w.team.Member(rank)) == nil && (w.replays || w.memory.InOrder(rank))
}

// Port stands in for that of the region.
func (w *Window) Port(rank int) engine.Port { return &w.ports[rank] }

// NewPort returns a port whose operations no call of the window's completes.
func (w *Window) NewPort(rank int) engine.Port {
	p := &port{elements: w.ports[rank].elements}
	w.connect(p, rank)
	return p
}

// Flush completes what is held back for rank.
func (w *Window) Flush(rank int) error {
	w.checker.returnSources()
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
	w.checker.returnSources()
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

// holds reports whether an address is in this rank's part.
func (w *Window) holds(address int) bool {
	start, end := w.memory.Bounds()
	return start <= address && address < end
}

// offsets turns addresses in this rank's part into offsets.
func (w *Window) offsets(r run) run {
	start, _ := w.memory.Bounds()
	return run{r.Start - start, r.End - start}
}
