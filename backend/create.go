package backend

import (
	"cmp"
	"math"

	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/caller"
	"github.com/oriel-rma/oriel/internal/errs"
)

// The constructors of regions are collective. Each takes this rank's local error, if
// its arguments were bad, and fails on every rank if it fails on any.

// Expose makes a region of memory that the caller has.
func (t *Team) Expose(mem []byte, unit int, localErr error) (Region, error) {
	r := &region{mem: mem}
	if t.rt.expectFaults(mem) {
		r.table.Creator = caller.Stack()
	}
	return t.openRegion(r, 0, unit, localErr)
}

// ExposeDynamic makes a region to which memory is attached later.
func (t *Team) ExposeDynamic(localErr error) (Region, error) {
	return t.openRegion(&region{dynamic: true, table: memory.Table{Creator: caller.Stack()}}, 0, 1, localErr)
}

// Allocate makes a region of zeroed heap memory.
func (t *Team) Allocate(size, unit int, localErr error) (Region, error) {
	return t.openRegion(&region{}, size, unit, localErr)
}

// AllocateShared is Allocate for ranks of one host, all of which can then load and
// store anywhere in it. If every rank wants it contiguous, it is one block in rank 0's heap.
func (t *Team) AllocateShared(size, unit int, contiguous bool, localErr error) (Region, error) {
	type wish struct {
		size       int
		contiguous bool
	}
	wishes, err := Exchange(t, wish{size, contiguous}, cmp.Or(localErr, t.checkOneHost()))
	if err != nil {
		return nil, err
	}
	r := &region{shared: true}
	total, offset := 0, 0
	for rank, w := range wishes {
		if !w.contiguous {
			return t.openRegion(r, size, unit, nil)
		}
		if rank == t.rank {
			offset = total
		}
		total += min(w.size, math.MaxInt/2-total) // too much either way
	}
	if t.rank == 0 {
		r.owned, err = t.rt.heap.Alloc(total+1, false) // an empty last part has to point at something
	}
	blocks, err := Exchange(t, t.rt.host.Space.Locate(r.owned), err)
	if err != nil {
		return nil, err
	}
	block, err := t.rt.host.Space.Map(blocks[0], total+1)
	if err == nil {
		r.block, r.mem = block[:total], shm.Cut(block, offset, size)
	}
	return t.openRegion(r, 0, unit, err)
}

func (t *Team) checkOneHost() error {
	for rank := range t.Size() {
		if t.Host(rank) != t.Host(0) {
			return errs.New(errs.RMAShared, "ranks 0 and %d are on different hosts; use a communicator from SplitShared", rank)
		}
	}
	return nil
}
