package backend

import (
	"cmp"
	"context"

	"github.com/oriel-rma/oriel/backend/internal/check"
	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
)

// checker is the observer of ORIEL_CHECK.
type checker struct{ *check.Checker }

func (rt *Runtime) newChecker() checker {
	rt.waiter.Annotator.SetStrict() // conflicting operations get the checker's report, not the race detector's
	c := checker{check.New((*checkersTeam)(rt.last), (*checkersNetwork)(rt), rt.waiter)}
	rt.orderObserver = c
	rt.endpoint.HandleNotes(c.HandleNote)
	return c
}

func (c checker) collective(t *Team, call Collective) error {
	switch {
	case t.Size() == 1:
		return nil
	case call.Nonblocking:
		return c.AnnounceNonblocking((*checkersTeam)(t))
	}
	return c.Announce((*checkersTeam)(t), call.Name, call.Root)
}

func (c checker) program() { c.MarkProgram() }

func (c checker) observe(r *region) Region {
	checked := &checkedRegion{region: r, alias: newAlias(r)}
	checked.window = c.NewWindow((*checkersTeam)(r.team), checkersMemory{r, &checked.alias})
	return checked
}

func (c checker) order(peer int) error { return c.DeliverPuts(peer) }

func checkersLane(t *Team, lane Lane) check.Lane {
	return check.Lane{Team: (*checkersTeam)(t), Context: t.envelope(lane, AnySource, AnyTag).Context, Background: lane == IbarrierLane}
}

func (c checker) send(t *Team, lane Lane, data layout.Data, dest, tag int) request.Request {
	return c.Send(checkersLane(t, lane), dest, tag, func() request.Request {
		return t.rt.endpoint.Send(t.envelope(lane, dest, tag), t.rank, data, forSend[lane])
	})
}

func (c checker) expect(t *Team, lane Lane) func(*request.Status) {
	return c.Expect(checkersLane(t, lane))
}
func (c checker) probed(t *Team, lane Lane, m request.Status) { c.Probed(checkersLane(t, lane), m) }
func (c checker) nonblockingEnded(t *Team)                    { c.NonblockingEnded((*checkersTeam)(t)) }
func (c checker) saw(address uintptr, size int) error         { return c.Saw(int(address), size) }
func (c checker) finalize() func() error                      { return c.Finalize() }
func (c checker) barrier(t *Team) error                       { return c.Announce((*checkersTeam)(t), "backend.Barrier", 0) }

// checkersNetwork is a runtime as its checker sees it.
type checkersNetwork Runtime

func (n *checkersNetwork) Sibling(rank int) *check.Checker {
	switch {
	case rank == n.rank:
		return n.orderObserver.(checker).Checker
	case n.siblings != nil:
		return n.siblings[rank].orderObserver.(checker).Checker
	}
	return nil
}

func (n *checkersNetwork) SendNote(rank int, note []byte, urgent bool) {
	n.endpoint.SendNote(rank, note, urgent)
}

func (n *checkersNetwork) OnNode(rank int) bool { return (*Runtime)(n).onNode(rank) }

func (n *checkersNetwork) Share(size int) (shm.Location, []byte) {
	const share = 8 // It is booked whether or not it is touched, so it has to leave room for the program's windows.
	if n.siblings != nil || len(n.neighbours) == 1 || n.forced.networked() || size*len(n.neighbours) > shm.TotalMemory()/share {
		return shm.Location{}, nil
	}
	chunk, mem, err := n.host.Space.Grow(size, n.index)
	if err != nil {
		return shm.Location{}, nil // the checker is then only slower
	}
	return shm.Location{Chunk: chunk}, mem[:size]
}

func (n *checkersNetwork) Map(l shm.Location, size int) ([]byte, error) {
	return n.host.Space.Map(l, size)
}

// checkedRegion is a Region that tells the checker of each call, and then makes it whatever the checker has found.
type checkedRegion struct {
	*region
	window *check.Window
	alias  alias
}

// Target leaves operations on device memory unchecked, since the checker reads and poisons their buffers with the CPU.
func (c *checkedRegion) Target(rank int) Target {
	if c.device != nil {
		return c.region.Target(rank)
	}
	return newTarget(c.window.Port(rank))
}

// contextTarget is Target for a context other than the default, whose operations are completed apart from the region's.
func (c *checkedRegion) contextTarget(rank int) Target {
	if c.device != nil {
		return c.region.Target(rank)
	}
	return newTarget(c.window.NewPort(rank))
}

func (c *checkedRegion) Memory(rank int) ([]byte, error) {
	mem, err := c.region.Memory(rank)
	if len(mem) > 0 {
		err = c.window.Map(rank)
	}
	return c.alias.visible(mem), err
}

func (c *checkedRegion) Block() []byte {
	for rank := 0; c.block != nil && rank < c.team.Size(); rank++ {
		_ = c.window.Map(rank) // it fails only if the job has
	}
	return c.alias.visible(c.region.Block())
}

func (r *region) Declare(kernel.Kind) error { return nil }

func (c *checkedRegion) Declare(elements kernel.Kind) error {
	all, err := Exchange(c.team, elements, nil)
	c.window.Declare(all)
	return err
}

func (c *checkedRegion) FlushAll() error { return cmp.Or(c.window.FlushAll(), c.region.FlushAll()) }

// StartFlush waits for the operations that the checker has held back, as StartFlushAll does.
func (c *checkedRegion) StartFlush(rank int) (request.Request, error) {
	if err := c.window.Flush(rank); err != nil {
		return request.Request{}, err
	}
	return c.region.StartFlush(rank)
}

func (c *checkedRegion) StartFlushAll() (request.Request, error) {
	if err := c.window.FlushAll(); err != nil {
		return request.Request{}, err
	}
	return c.region.StartFlushAll()
}

func (c *checkedRegion) FlushLocalAll() error {
	return cmp.Or(c.window.FlushLocalAll(), c.region.FlushLocalAll())
}

// Lock orders nothing under NoCheck, since no lock is taken. The same holds for the unlocks and LockAll.
func (c *checkedRegion) Lock(rank int, t epoch.LockType, a epoch.Assert) error {
	c.window.Lock()
	if err := c.region.Lock(rank, t, a); err != nil || a&epoch.NoCheck != 0 {
		return err
	}
	return c.window.Locked(rank, t)
}

func (c *checkedRegion) LockContext(ctx context.Context, rank int, t epoch.LockType) error {
	c.window.Lock()
	if err := c.region.LockContext(ctx, rank, t); err != nil {
		return err
	}
	return c.window.Locked(rank, t)
}

func (c *checkedRegion) Unlock(rank int, t epoch.LockType, a epoch.Assert) error {
	err := c.window.Flush(rank)
	if a&epoch.NoCheck == 0 {
		err = cmp.Or(err, c.window.Unlocking(rank, t))
	}
	return cmp.Or(err, c.region.Unlock(rank, t, a))
}

func (c *checkedRegion) LockAll(a epoch.Assert) error {
	c.window.Lock()
	if err := c.region.LockAll(a); err != nil || a&epoch.NoCheck != 0 {
		return err
	}
	return c.window.LockedAll()
}

func (c *checkedRegion) UnlockAll(a epoch.Assert) error {
	err := c.window.FlushAll()
	if a&epoch.NoCheck == 0 {
		err = cmp.Or(err, c.window.UnlockingAll())
	}
	return cmp.Or(err, c.region.UnlockAll(a))
}

func (c *checkedRegion) Fence(a epoch.Assert) error {
	return c.window.Fence(a, func() error { return c.region.Fence(a) })
}

func (c *checkedRegion) Start(targets []int) {
	c.window.Start(targets)
	c.region.Start(targets)
}

func (c *checkedRegion) PostFrom(target int) request.Request {
	c.window.AwaitsPost(target)
	return c.region.PostFrom(target)
}

func (c *checkedRegion) Complete() error { return c.window.Complete(c.region.Complete) }

func (c *checkedRegion) Post(origins []int, a epoch.Assert) {
	c.window.Post(origins, a)
	c.region.Post(origins, a)
}

func (c *checkedRegion) Wait(block bool) (done bool, err error) {
	if done, err = c.region.Wait(block); done && err == nil {
		err = c.window.Waited()
	}
	return done, err
}

func (c *checkedRegion) Free() error {
	err := cmp.Or(c.flushAdopters(), c.window.Free(c.region.Free))
	if c.alias.mem != nil && c.released {
		c.alias.undo()
	}
	return err
}

// checkersTeam is a team as its checker sees it.
type checkersTeam Team

// firstCheckTag is above the other tags of syncLane.
const firstCheckTag = 1 << 20

func (t *checkersTeam) ID() uint64          { return t.id }
func (t *checkersTeam) Rank() int           { return t.rank }
func (t *checkersTeam) Size() int           { return t.members.Len() }
func (t *checkersTeam) Member(rank int) int { return t.members.At(rank) }
func (t *checkersTeam) Freed() bool         { return t.freed.Load() }

func (t *checkersTeam) Send(data []byte, dest, tag int) request.Request {
	return (*Team)(t).Send(syncLane, layout.BytesData(data), dest, firstCheckTag+tag)
}

func (t *checkersTeam) Receive(data []byte, source, tag int) request.Request {
	return (*Team)(t).Receive(syncLane, layout.BytesData(data), source, firstCheckTag+tag)
}

func (t *checkersTeam) Peek(source, tag int) (request.Status, bool) {
	return t.rt.endpoint.Probe((*Team)(t).envelope(syncLane, source, firstCheckTag+tag))
}

func (t *checkersTeam) PeekAny(tag int) (request.Status, bool) { return t.Peek(AnySource, tag) }

// checkersMemory is a region as its checker sees it.
type checkersMemory struct {
	*region
	alias *alias
}

func (m checkersMemory) Port(rank int) Port { return new(m.Target(rank)) }
func (m checkersMemory) ClaimWarning() bool { return !m.team.shared.warned.Swap(true) }
func (m checkersMemory) Dynamic() bool      { return m.dynamic }

func (m checkersMemory) InOrder(rank int) bool { return m.Engine(rank) == TCP }

func (m checkersMemory) Own(offset, size int) layout.Data {
	data, guards := m.table.Locate(Span{Offset: offset, Shape: layout.Shape{Type: layout.Basic(kernel.Uint8), Count: size}})
	if guards == nil {
		return layout.Data{}
	}
	mem, _ := data.Contiguous()
	return layout.BytesData(m.alias.visible(mem))
}

func (m checkersMemory) Bounds() (start, end int) {
	start = shm.Address(m.alias.visible(m.mem))
	return start, start + len(m.mem)
}

func (m checkersMemory) Base(rank int) (address int, mapped bool) {
	if m.dynamic {
		return 0, rank == m.team.rank || m.rt.host.Private
	}
	mem, _ := m.Memory(rank) // the operation meets the same error
	return shm.Address(m.alias.visible(mem)), len(mem) > 0
}

// CheckRange lets an operation that is held back fail at its call, before its buffer is poisoned.
func (m checkersMemory) CheckRange(rank int, at Span) (err error) {
	if !m.dynamic {
		return nil
	}
	var attached bool
	if m.peer(rank).wire == nil {
		_, guards := m.tableOf(rank).Locate(at)
		attached = guards != nil
	} else {
		attached, err = m.askAttached(rank, at)
	}
	if err == nil && !attached {
		return engine.NotAttached(rank, at.Offset, memory.End(at))
	}
	return err
}

// askAttached asks rank about each attachment that at touches.
func (m checkersMemory) askAttached(rank int, at Span) (attached bool, err error) {
	var start, end int // of the last one
	at.Runs(0, at.Bytes(), func(offset, length int) bool {
		for next := at.Offset + offset; next < at.Offset+offset+length; next = end {
			if start <= next && next < end {
				continue
			}
			found, failure := m.peer(rank).wire.Query(next)
			if start, end, err = found.Start, found.End, failure; err != nil || start == end {
				return false
			}
		}
		return true
	})
	return start != end, err
}
