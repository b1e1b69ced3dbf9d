package backend

import (
	"cmp"
	"slices"

	"github.com/oriel-rma/oriel/internal/profile"
)

// FlushAll is shmem's quiet: it completes the context's earlier operations at both ends, and ends with a full CPU fence.
func (c *Context) FlushAll() error {
	if err := c.Check(); err != nil {
		return err
	}
	if len(load(&c.remote)) == 0 && c.team.rt.profile == nil { // fast path
		return c.heap.team.sync(c.batch)
	}
	step := c.team.rt.step(profile.Flush)
	err := c.flush()
	step.End()
	return err
}

// flush goes on after an error, which may be only the checker's report. So do the
// collective calls that start with a flush, or the other PEs would be left waiting.
func (c *Context) flush() (err error) {
	ports := load(&c.remote)
	for _, p := range ports {
		if len(ports) > 1 && !p.of.freed() { // a lone port needs no head start
			p.Push()
		}
	}
	for _, p := range ports {
		if !p.of.freed() {
			err = cmp.Or(err, p.Flush())
		}
	}
	return cmp.Or(err, c.heap.team.sync(c.batch))
}

// Flush is FlushAll for the operations on pe.
func (c *Context) Flush(pe int) (err error) {
	if err := c.CheckPE(pe); err != nil {
		return err
	}
	defer c.team.rt.step(profile.Flush).End()
	for _, v := range load(&c.views) {
		if t := v.targets.Find(pe); t != nil && !v.freed() {
			err = cmp.Or(err, t.Unprofiled().Flush())
		}
	}
	return cmp.Or(err, c.heap.team.sync(c.batch)) // for stores to what Map has given
}

// Order makes sure that no atomic that the context issues to pe from now on overtakes its earlier puts to pe.
func (c *Context) Order(pe int) error {
	if !c.reorders {
		return nil
	}
	return c.orderSlow(pe)
}

func (c *Context) orderSlow(pe int) (err error) {
	if c.team.rt.observer != nil && c == c.heap.byDefault {
		return c.team.Order(pe)
	}
	for _, v := range load(&c.views) {
		if t := v.targets.Find(pe); t != nil {
			if reordering, ok := t.Unprofiled().Port.(interface{ AwaitTransfers() error }); ok {
				err = cmp.Or(err, reordering.AwaitTransfers())
			}
		}
	}
	return err
}

// FlushAll completes the operations of every context.
func (h *SymmetricHeap) FlushAll() (err error) {
	if h.freed.Load() {
		return nil
	}
	for _, c := range h.contexts.all() {
		err = cmp.Or(err, c.flush())
	}
	return err
}

// adoptedBy notes that the contexts of h may reach the region, on ports that are not the region's.
func (r *region) adoptedBy(h *SymmetricHeap) {
	r.rt.mu.Lock()
	defer r.rt.mu.Unlock()
	if !slices.Contains(r.adopters, h) {
		r.adopters = append(r.adopters, h)
	}
}

// flushAdopters comes before the region is freed.
func (r *region) flushAdopters() (err error) {
	r.rt.mu.Lock()
	heaps := r.adopters
	r.rt.mu.Unlock()
	for _, h := range heaps {
		err = cmp.Or(err, h.FlushAll())
	}
	return err
}
