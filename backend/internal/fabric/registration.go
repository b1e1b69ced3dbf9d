//go:build ofi && cgo && linux

package fabric

// A card reaches only registered memory, and to register is slow. So the memory of each window and allocation
// keeps its registration, and transfers from or into it borrow that. Any other buffer is registered for one transfer.
// A registration holds on to the pages, not the addresses: it must go before the pages do, or the card would use the old ones.

import (
	"math"

	"github.com/oriel-rma/oriel/internal/interval"
)

// Remote is how peers name a place in registered memory.
type Remote struct{ Address, Key uint64 }

// registration is memory that the provider may use. It is released when it has no user.
type registration struct {
	memory
	bytes []byte
	owner any // of one that is kept
	users int // its owner, waiting transfers and posted pieces

	isHeld, refused bool
}

// registrations is those of one endpoint.
type registrations struct {
	kept               *interval.Tree[*registration]
	lastID             uint64
	spareRegistrations []*registration
}

// Expose is Keep, and also opens mem to whoever knows its Remote.
func (c *Transport) Expose(mem []byte, owner any) (Remote, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unusable != nil {
		return Remote{}, c.unusable
	}
	r := &registration{bytes: mem, owner: owner, isHeld: true}
	if err := c.hold(&r.memory, mem, forPeers|forTransfers); err != nil {
		return Remote{}, err
	}
	c.keep(r)
	if c.virtual {
		return Remote{uint64(addressOf(mem)), r.key}, nil
	}
	return Remote{0, r.key}, nil
}

// Keep promises that mem keeps its pages until owner drops it. It is registered at the first transfer that uses it.
func (c *Transport) Keep(mem []byte, owner any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(mem) >= MinTransfer {
		c.keep(&registration{bytes: mem, owner: owner})
	}
}

func (c *Transport) keep(r *registration) {
	start := int(addressOf(r.bytes))
	r.users, c.lastID = 1, c.lastID+1
	c.kept = c.kept.With(interval.Entry[*registration]{Start: start, End: start + len(r.bytes), ID: c.lastID, Value: r})
}

// Drop undoes owner's Keep or Expose of the memory that starts where mem does, if there was one. No peer may have a transfer under way there.
func (c *Transport) Drop(mem []byte, owner any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	start := int(addressOf(mem))
	for e := range c.kept.All(start, start+1) {
		if e.Start == start && e.Value.owner == owner {
			c.forget(e)
		}
	}
}

// DropAll is Drop for all that owner keeps.
func (c *Transport) DropAll(owner any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for e := range c.kept.All(0, math.MaxInt) {
		if e.Value.owner == owner {
			c.forget(e)
		}
	}
}

func (c *Transport) forget(e *interval.Entry[*registration]) {
	if c.kept = c.kept.Without(e.Start, e.ID); c.unusable == nil {
		c.giveBack(e.Value)
	}
}

// borrow returns a registration that covers mem, or nil if the provider refuses one, as
// a card does for read-only memory and beyond the limit on locked memory.
func (c *Transport) borrow(mem []byte) *registration {
	if r := c.newestAround(mem); r != nil && !r.refused {
		if !r.isHeld {
			r.isHeld = c.hold(&r.memory, r.bytes, forTransfers) == nil
		}
		if r.refused = !r.isHeld; r.isHeld {
			r.users++
			return r
		}
	}
	if len(c.spareRegistrations) == 0 {
		c.spareRegistrations = append(c.spareRegistrations, new(registration))
	}
	last := len(c.spareRegistrations) - 1
	r := c.spareRegistrations[last]
	if c.hold(&r.memory, mem, forTransfers) != nil {
		return nil
	}
	r.users, r.isHeld, c.spareRegistrations = 1, true, c.spareRegistrations[:last]
	return r
}

// newestAround passes over older registrations. If a program frees memory that is still attached, one holds the pages of an earlier allocation.
func (c *Transport) newestAround(mem []byte) (r *registration) {
	start, newest := int(addressOf(mem)), uint64(0)
	for e := range c.kept.All(start, start+1) {
		if e.End >= start+len(mem) && e.ID > newest {
			r, newest = e.Value, e.ID
		}
	}
	return r
}

func (c *Transport) giveBack(r *registration) {
	// Only those of single transfers are used again, so that spares don't pile up as windows come and go.
	if r.users--; r.users == 0 && r.isHeld && c.release(&r.memory) && r.bytes == nil {
		c.spareRegistrations = append(c.spareRegistrations, r)
	}
}
