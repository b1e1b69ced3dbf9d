package mpi

import (
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/mpi/coll"
	"github.com/oriel-rma/oriel/req"
)

// collective begins the collective call named.
func (c *Comm) collective(call string) (*coll.Group, error) { return c.rooted(call, 0) }

// rooted is collective for a call with a root.
func (c *Comm) rooted(call string, root int) (*coll.Group, error) {
	team, err := c.inner().Rooted(call, root)
	if err != nil {
		return nil, err
	}
	return c.inner().Collectives().On(team), nil
}

// Ibarrier starts a barrier, which completes once every rank of c has started it.
// Several may be under way, with other collective calls in between.
func (c *Comm) Ibarrier() (req.Request, error) {
	const call = "mpi.Ibarrier"
	g, err := c.collective(call)
	if err != nil {
		return req.Request{}, c.fail(call, err)
	}
	return c.request(g.Ibarrier()), nil
}

// Bcast copies root's buf into every other rank's.
func (c *Comm) Bcast(buf Buffer, root int) error {
	const call = "mpi.Bcast"
	g, err := c.rooted(call, root)
	if err == nil {
		err = g.Bcast(layout.Buffer(buf), root)
	}
	return c.fail(call, err)
}

// Gather puts rank i's send into block i of root's recv, which is the whole
// buffer. Other ranks' recv is ignored. Root's send may be [InPlace].
func (c *Comm) Gather(send, recv Buffer, root int) error {
	const call = "mpi.Gather"
	g, err := c.rooted(call, root)
	if err == nil {
		err = g.Gather(layout.Buffer(send), layout.Buffer(recv), root)
	}
	return c.fail(call, err)
}

func varying(b Buffer, counts, displs []int) coll.Varying {
	return coll.Varying{Buffer: layout.Buffer(b), Counts: counts, Displs: displs}
}

// Gatherv is [Comm.Gather] with a block i of counts[i] items of recv, from item
// displs[i] on. Nil displs means packed. Only root's counts and displs are read.
func (c *Comm) Gatherv(send, recv Buffer, counts, displs []int, root int) error {
	const call = "mpi.Gatherv"
	g, err := c.rooted(call, root)
	if err == nil {
		err = g.Gatherv(layout.Buffer(send), varying(recv, counts, displs), root)
	}
	return c.fail(call, err)
}

// Scatter puts block i of root's send, which is the whole buffer, into rank i's
// recv. Other ranks' send is ignored. Root's recv may be [InPlace].
func (c *Comm) Scatter(send, recv Buffer, root int) error {
	const call = "mpi.Scatter"
	g, err := c.rooted(call, root)
	if err == nil {
		err = g.Scatter(layout.Buffer(send), layout.Buffer(recv), root)
	}
	return c.fail(call, err)
}

// Scatterv is [Comm.Scatter] with blocks as in [Comm.Gatherv].
func (c *Comm) Scatterv(send Buffer, counts, displs []int, recv Buffer, root int) error {
	const call = "mpi.Scatterv"
	g, err := c.rooted(call, root)
	if err == nil {
		err = g.Scatterv(varying(send, counts, displs), layout.Buffer(recv), root)
	}
	return c.fail(call, err)
}

// Allgather puts rank i's send into block i of every rank's recv. Send may be [InPlace].
func (c *Comm) Allgather(send, recv Buffer) error {
	const call = "mpi.Allgather"
	g, err := c.collective(call)
	if err == nil {
		err = g.Allgather(layout.Buffer(send), layout.Buffer(recv))
	}
	return c.fail(call, err)
}

// Allgatherv is [Comm.Allgather] with blocks as in [Comm.Gatherv].
func (c *Comm) Allgatherv(send, recv Buffer, counts, displs []int) error {
	const call = "mpi.Allgatherv"
	g, err := c.collective(call)
	if err == nil {
		err = g.Allgatherv(layout.Buffer(send), varying(recv, counts, displs))
	}
	return c.fail(call, err)
}

// Alltoall puts block j of rank i's send into block i of rank j's recv. Send may be [InPlace].
func (c *Comm) Alltoall(send, recv Buffer) error {
	const call = "mpi.Alltoall"
	g, err := c.collective(call)
	if err == nil {
		err = g.Alltoall(layout.Buffer(send), layout.Buffer(recv))
	}
	return c.fail(call, err)
}

// Alltoallv is [Comm.Alltoall] with blocks as in [Comm.Gatherv].
func (c *Comm) Alltoallv(send Buffer, sendCounts, sendDispls []int, recv Buffer, recvCounts, recvDispls []int) error {
	const call = "mpi.Alltoallv"
	g, err := c.collective(call)
	if err == nil {
		err = g.Alltoallv(varying(send, sendCounts, sendDispls), varying(recv, recvCounts, recvDispls))
	}
	return c.fail(call, err)
}
