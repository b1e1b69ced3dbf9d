package mpi

import (
	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/mpi/coll"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/req"
)

// collective runs an algorithm of package coll as the call named, whose root is 0 if it has none.
func (c *Comm) collective(call string, root int, algorithm func(*coll.Group) error) error {
	return c.fail(call, c.inner().Run(call, root, func(t *backend.Team) error {
		return algorithm(c.inner().Collectives().On(t))
	}))
}

// nonblocking is collective for a call that returns a request.
func (c *Comm) nonblocking(call string, start func(*coll.Group) (request.Request, error)) (req.Request, error) {
	var r request.Request
	err := c.inner().RunCall(backend.Collective{Name: call, Nonblocking: true}, func(t *backend.Team) (err error) {
		r, err = start(c.inner().Collectives().On(t))
		return err
	})
	if err != nil {
		return req.Request{}, c.fail(call, err)
	}
	return c.request(r), nil
}

// Ibarrier starts a barrier, which completes once every rank of c has started it.
//
// Like [Comm.Ibcast] and [Comm.Iallreduce] it goes on while the caller computes. Several such calls
// may be under way, with other calls on c in between; they match and complete in the order made.
func (c *Comm) Ibarrier() (req.Request, error) {
	return c.nonblocking("mpi.Ibarrier", (*coll.Group).Ibarrier)
}

// Ibcast starts a [Comm.Bcast]. Until the request is complete, root must leave buf as it is, and
// the others must not touch it. A rank whose arguments are bad gets its error from this
// call, and every other rank gets one from the request, as all do if roots or sizes differ.
func (c *Comm) Ibcast(buf Buffer, root int) (req.Request, error) {
	return c.nonblocking("mpi.Ibcast", func(g *coll.Group) (request.Request, error) {
		return g.Ibcast(layout.Buffer(buf), root)
	})
}

// Bcast copies root's buf into every other rank's.
func (c *Comm) Bcast(buf Buffer, root int) error {
	return c.collective("mpi.Bcast", root, func(g *coll.Group) error {
		return g.Bcast(layout.Buffer(buf), root)
	})
}

// Gather puts rank i's send into block i of root's recv, which is the whole
// buffer. Other ranks' recv is ignored. Root's send may be [InPlace].
func (c *Comm) Gather(send, recv Buffer, root int) error {
	return c.collective("mpi.Gather", root, func(g *coll.Group) error {
		return g.Gather(layout.Buffer(send), layout.Buffer(recv), root)
	})
}

func varying(b Buffer, counts, displs []int) coll.Varying {
	return coll.Varying{Buffer: layout.Buffer(b), Counts: counts, Displs: displs}
}

// Gatherv is [Comm.Gather] with a block i of counts[i] items of recv, from item
// displs[i] on. Nil displs means packed. Only root's counts and displs are read.
func (c *Comm) Gatherv(send, recv Buffer, counts, displs []int, root int) error {
	return c.collective("mpi.Gatherv", root, func(g *coll.Group) error {
		return g.Gatherv(layout.Buffer(send), varying(recv, counts, displs), root)
	})
}

// Scatter puts block i of root's send, which is the whole buffer, into rank i's
// recv. Other ranks' send is ignored. Root's recv may be [InPlace].
func (c *Comm) Scatter(send, recv Buffer, root int) error {
	return c.collective("mpi.Scatter", root, func(g *coll.Group) error {
		return g.Scatter(layout.Buffer(send), layout.Buffer(recv), root)
	})
}

// Scatterv is [Comm.Scatter] with blocks as in [Comm.Gatherv].
func (c *Comm) Scatterv(send Buffer, counts, displs []int, recv Buffer, root int) error {
	return c.collective("mpi.Scatterv", root, func(g *coll.Group) error {
		return g.Scatterv(varying(send, counts, displs), layout.Buffer(recv), root)
	})
}

// Allgather puts rank i's send into block i of every rank's recv. Send may be [InPlace].
func (c *Comm) Allgather(send, recv Buffer) error {
	return c.collective("mpi.Allgather", 0, func(g *coll.Group) error {
		return g.Allgather(layout.Buffer(send), layout.Buffer(recv))
	})
}

// Allgatherv is [Comm.Allgather] with blocks as in [Comm.Gatherv].
func (c *Comm) Allgatherv(send, recv Buffer, counts, displs []int) error {
	return c.collective("mpi.Allgatherv", 0, func(g *coll.Group) error {
		return g.Allgatherv(layout.Buffer(send), varying(recv, counts, displs))
	})
}

// Alltoall puts block j of rank i's send into block i of rank j's recv. Send may be [InPlace].
func (c *Comm) Alltoall(send, recv Buffer) error {
	return c.collective("mpi.Alltoall", 0, func(g *coll.Group) error {
		return g.Alltoall(layout.Buffer(send), layout.Buffer(recv))
	})
}

// Alltoallv is [Comm.Alltoall] with blocks as in [Comm.Gatherv]. In a large
// communicator an empty block costs no message, so it suits a few neighbours too.
func (c *Comm) Alltoallv(send Buffer, sendCounts, sendDispls []int, recv Buffer, recvCounts, recvDispls []int) error {
	return c.collective("mpi.Alltoallv", 0, func(g *coll.Group) error {
		return g.Alltoallv(varying(send, sendCounts, sendDispls), varying(recv, recvCounts, recvDispls))
	})
}
