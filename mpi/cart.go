package mpi

import (
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
)

// Cart is a communicator whose ranks form a grid. The last coordinate varies fastest.
// On a nil *Cart the methods declared here give ErrComm or nothing, but Comm's can't be called.
type Cart struct {
	*Comm
	axes []axis
}

type axis struct {
	size     int
	stride   int // in ranks
	periodic bool
}

func (a axis) coordinate(rank int) int { return rank / a.stride % a.size }

// step is the rank that lies by steps from rank along a, or ProcNull past an open edge.
func (a axis) step(rank, by int) int {
	from := a.coordinate(rank)
	to := (from + by%a.size + a.size) % a.size
	if !a.periodic && to-from != by {
		return ProcNull
	}
	return rank + (to-from)*a.stride
}

// newCart fills in the strides. It is nil if comm is.
func newCart(comm *Comm, axes []axis) *Cart {
	if comm == nil {
		return nil
	}
	stride := 1
	for i := len(axes) - 1; i >= 0; i-- {
		axes[i].stride = stride
		stride *= axes[i].size
	}
	return &Cart{comm, axes}
}

// Cart is MPI_Cart_create: a grid of c's first ranks, which keep their numbers. A rank beyond
// the grid gets nil, nil. Every rank of c calls it with the same arguments, or all get ErrArg.
// A nil periodic leaves every edge open.
func (c *Comm) Cart(dims []int, periodic []bool) (*Cart, error) {
	var axes []axis
	comm, err := c.derive("mpi.Cart", func(t *backend.Team) (*backend.Team, error) {
		size, localErr := gridSize(dims, periodic, t.Size())
		for i := 0; i < len(dims) && localErr == nil; i++ {
			axes = append(axes, axis{size: dims[i], periodic: periodic != nil && periodic[i]})
		}
		if err := agreeOn(t, "dims and periodic", axes, localErr); err != nil || t.Rank() >= size {
			return nil, err
		}
		ranks := make([]int, size)
		for i := range ranks {
			ranks[i] = i
		}
		return t.Subteam(ranks)
	})
	return newCart(comm, axes), err
}

func gridSize(dims []int, periodic []bool, ranks int) (int, error) {
	if periodic != nil && len(periodic) != len(dims) {
		return 0, errs.New(errs.Arg, "there are %d dimensions and %d entries in periodic; each dimension needs one", len(dims), len(periodic))
	}
	size := 1
	for i, n := range dims {
		if n < 1 {
			return 0, errs.New(errs.Arg, "dimension %d is %d; it must be at least 1, and Dims fills in zeros", i, n)
		}
		if n > ranks/size {
			return 0, errs.New(errs.Arg, "a grid of %v needs more than the communicator's %d ranks", dims, ranks)
		}
		size *= n
	}
	return size, nil
}

// agreeOn fails on every rank if any has an error, or arguments that print differently from rank 0's.
func agreeOn(t *backend.Team, names string, arguments any, localErr error) error {
	hash := fnv.New64a()
	fmt.Fprint(hash, arguments)
	hashes, err := backend.Exchange(t, hash.Sum64(), localErr)
	if odd := slices.IndexFunc(hashes, func(h uint64) bool { return h != hashes[0] }); odd >= 0 {
		return errs.New(errs.Arg, "ranks 0 and %d differ in %s; all must give the same", odd, names)
	}
	return err
}

// parts is the communicator and the axes, which a nil c lacks.
func (c *Cart) parts() (*Comm, []axis) {
	if c == nil {
		return nil, nil
	}
	return c.Comm, c.axes
}

// query runs a local call, unless c is nil or freed.
func (c *Cart) query(call string, answer func() error) error {
	comm, _ := c.parts()
	_, err := comm.inner().Team()
	if err == nil {
		err = answer()
	}
	return comm.fail(call, err)
}

// Dims is the number of ranks along each axis.
func (c *Cart) Dims() []int {
	_, axes := c.parts()
	var dims []int
	for _, a := range axes {
		dims = append(dims, a.size)
	}
	return dims
}

// Coords is the place of rank in the grid. A rank outside it gives ErrRank.
func (c *Cart) Coords(rank int) ([]int, error) {
	var coords []int
	err := c.query("mpi.Coords", func() error {
		if rank < 0 || rank >= c.Size() {
			return errs.New(errs.Rank, "the rank is %d; it must be in 0..%d", rank, c.Size()-1)
		}
		for _, a := range c.axes {
			coords = append(coords, a.coordinate(rank))
		}
		return nil
	})
	return coords, err
}

// RankAt is MPI_Cart_rank. Coordinates wrap around on a periodic axis, and give ErrArg past an open edge.
func (c *Cart) RankAt(coords ...int) (int, error) {
	found := ProcNull
	err := c.query("mpi.RankAt", func() error {
		if len(coords) != len(c.axes) {
			return errs.New(errs.Arg, "there are %d coordinates; the grid has %d dimensions", len(coords), len(c.axes))
		}
		rank := 0
		for i, a := range c.axes {
			if rank = a.step(rank, coords[i]); rank == ProcNull {
				return errs.New(errs.Arg, "coordinate %d is %d; that axis is not periodic, so it must be in 0..%d", i, coords[i], a.size-1)
			}
		}
		found = rank
		return nil
	})
	return found, err
}

// Shift is for moving data by steps along axis dim: the caller receives from source and sends
// to dest. Either is ProcNull past an open edge.
func (c *Cart) Shift(dim, by int) (source, dest int, err error) {
	source, dest = ProcNull, ProcNull
	err = c.query("mpi.Shift", func() error {
		if dim < 0 || dim >= len(c.axes) {
			return errs.New(errs.Arg, "the dimension is %d; the grid has %d, numbered from 0", dim, len(c.axes))
		}
		a := c.axes[dim]
		if a.periodic {
			by %= a.size // the lowest int has no negative
		}
		source, dest = a.step(c.Rank(), -by), a.step(c.Rank(), by)
		return nil
	})
	return source, dest, err
}

// Sub cuts c into grids of the axes that keep marks, such as rows or planes, and returns the
// caller's. Every rank of c calls it with the same keep, or all get ErrArg.
func (c *Cart) Sub(keep []bool) (*Cart, error) {
	parent, axes := c.parts()
	var kept []axis
	comm, err := parent.derive("mpi.Sub", func(t *backend.Team) (*backend.Team, error) {
		var localErr error
		if len(keep) != len(axes) {
			localErr = errs.New(errs.Arg, "there are %d dimensions and %d entries in keep; each dimension needs one", len(axes), len(keep))
		}
		if err := agreeOn(t, "keep", keep, localErr); err != nil {
			return nil, err
		}
		ranks := []int{t.Rank()}
		for i, a := range axes {
			if keep[i] {
				kept, ranks = append(kept, a), a.lines(ranks)
			}
		}
		return t.Subteam(ranks)
	})
	return newCart(comm, kept), err
}

// lines is, for each of ranks in turn, the whole line along a on which it lies.
func (a axis) lines(ranks []int) []int {
	lines := make([]int, 0, len(ranks)*a.size)
	for _, rank := range ranks {
		for i := range a.size {
			lines = append(lines, rank+(i-a.coordinate(rank))*a.stride)
		}
	}
	return lines
}

// Neighbors is the ranks one step away along any axis, each once and in order, for Post and
// Start. On a periodic axis of one rank the caller is its own neighbour.
func (c *Cart) Neighbors() Group {
	comm, axes := c.parts()
	var ranks []int
	for _, a := range axes {
		ranks = append(ranks, a.step(comm.Rank(), -1), a.step(comm.Rank(), 1))
	}
	ranks = slices.DeleteFunc(ranks, func(rank int) bool { return rank == ProcNull })
	slices.Sort(ranks)
	return Must(comm.Group().Incl(slices.Compact(ranks)...))
}
