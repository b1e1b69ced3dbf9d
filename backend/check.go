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
	return checker{check.New((*checkersTeam)(rt.last), rt.waiter)}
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
	return &checkedRegion{r, c.NewWindow((*checkersTeam)(r.team), checkersMemory{r})}
}

func (c checker) order(peer int) error { return c.DeliverPuts(peer) }

// checkedRegion is a Region that tells the checker of each call, and then makes it whatever the checker has found.
type checkedRegion struct {
	*region
	window *check.Window
}

// Target leaves operations on device memory unchecked, since the checker reads and poisons their buffers with the CPU.
func (c *checkedRegion) Target(rank int) Target {
	if c.device != nil {
		return c.region.Target(rank)
	}
	return newTarget(c.window.Port(rank))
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

func (c *checkedRegion) Lock(rank int, t epoch.LockType, a epoch.Assert) error {
	c.window.Lock()
	return c.region.Lock(rank, t, a)
}

func (c *checkedRegion) LockContext(ctx context.Context, rank int, t epoch.LockType) error {
	c.window.Lock()
	return c.region.LockContext(ctx, rank, t)
}

func (c *checkedRegion) Unlock(rank int, t epoch.LockType, a epoch.Assert) error {
	return cmp.Or(c.window.Flush(rank), c.region.Unlock(rank, t, a))
}

func (c *checkedRegion) LockAll(a epoch.Assert) error {
	c.window.Lock()
	return c.region.LockAll(a)
}

func (c *checkedRegion) UnlockAll(a epoch.Assert) error {
	return cmp.Or(c.window.FlushAll(), c.region.UnlockAll(a))
}

func (c *checkedRegion) Fence(a epoch.Assert) error {
	return c.window.Fence(a, func() error { return c.region.Fence(a) })
}

func (c *checkedRegion) Start(targets []int) {
	c.window.Start(targets)
	c.region.Start(targets)
}

func (c *checkedRegion) Complete() error { return cmp.Or(c.window.Complete(), c.region.Complete()) }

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

func (c *checkedRegion) Free() error { return c.window.Free(c.region.Free) }

// checkersTeam is a team as its checker sees it.
type checkersTeam Team

// firstCheckTag is above the other tags of syncLane.
const firstCheckTag = 1 << 20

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
type checkersMemory struct{ *region }

func (m checkersMemory) Port(rank int) Port { return m.peer(rank).port }
func (m checkersMemory) ClaimWarning() bool { return !m.team.shared.warned.Swap(true) }
func (m checkersMemory) Dynamic() bool      { return m.dynamic }

func (m checkersMemory) Base(rank int) (address int, mapped bool) {
	if m.dynamic {
		return 0, rank == m.team.rank || m.rt.host.Private
	}
	mem, _ := m.Memory(rank) // the operation meets the same error
	return shm.Address(mem), len(mem) > 0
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
