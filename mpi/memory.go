package mpi

import "github.com/oriel-rma/oriel/internal/layout"

// AllocMem is local. It returns zeroed memory that peers on the host reach
// directly once it is in a window.
func AllocMem[T any](c *Comm, n int) ([]T, error) {
	const call = "mpi.AllocMem"
	team, err := c.inner().Team()
	if err != nil {
		return nil, c.fail(call, err)
	}
	size, err := layout.SizeOf[T](n)
	if err != nil {
		return nil, c.fail(call, err)
	}
	mem, err := team.Runtime().AllocMem(size)
	if err != nil {
		return nil, c.fail(call, err)
	}
	return layout.Elements[T](mem, n), nil
}

// FreeMem gives back memory from AllocMem. A slice kept after that has unspecified contents.
func FreeMem[T any](c *Comm, mem []T) error {
	team, err := c.inner().Team()
	if err == nil {
		err = layout.Of[T]().Err()
	}
	if err == nil {
		err = team.Runtime().FreeMem(layout.BytesOf(mem[:cap(mem)]))
	}
	return c.fail("mpi.FreeMem", err)
}
