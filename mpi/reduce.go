package mpi

import (
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/mpi/coll"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/req"
)

// Reducer is what collectives take: an [Op], or the result of [NewOp].
type Reducer interface{ reducer() }

func (Op) reducer() {}

type userOp coll.Op

func (*userOp) reducer() {}

// NewOp is a program's own operation, for buffers made of elements of T. Its
// function sets inout[i] = in[i] op inout[i], must be associative, and may be
// given any part of a buffer. Unless it commutes, in is from the lower ranks.
func NewOp[T any](f func(in, inout []T), commutes bool) Reducer {
	return new(userOp(coll.NewOp(f, commutes)))
}

func resolve(r Reducer) coll.Op {
	switch op := r.(type) {
	case *userOp:
		return coll.Op(*op)
	case Op:
		if op < Sum || op > MaxLoc {
			return coll.Op{Err: errs.New(errs.Op, "%v is not for collectives; they take Sum to MaxLoc, and the result of NewOp", op)}
		}
		return coll.Op{Builtin: kernel.Op(op)}
	}
	return coll.Op{Err: errs.New(errs.Op, "there is no op; give one such as Sum, or the result of NewOp")}
}

// Reduce combines every rank's send, element by element, into root's recv. Other
// ranks' recv is ignored. Root's send may be [InPlace].
func (c *Comm) Reduce(send, recv Buffer, op Reducer, root int) error {
	return c.collective("mpi.Reduce", root, func(g *coll.Group) error {
		return g.Reduce(layout.Buffer(send), layout.Buffer(recv), resolve(op), root)
	})
}

// Allreduce is [Comm.Reduce] into every rank's recv. All get the same bits, and so
// does every run with the same engine and ranks placed alike. Send may be [InPlace].
func (c *Comm) Allreduce(send, recv Buffer, op Reducer) error {
	return c.collective("mpi.Allreduce", 0, func(g *coll.Group) error {
		return g.Allreduce(layout.Buffer(send), layout.Buffer(recv), resolve(op))
	})
}

// Iallreduce starts an [Comm.Allreduce], and reports errors as [Comm.Ibcast] does. Until the request is complete,
// the program must leave send as it is and not touch recv. An op from [NewOp] runs on another goroutine.
func (c *Comm) Iallreduce(send, recv Buffer, op Reducer) (req.Request, error) {
	return c.nonblocking("mpi.Iallreduce", func(g *coll.Group) (request.Request, error) {
		return g.Iallreduce(layout.Buffer(send), layout.Buffer(recv), resolve(op))
	})
}

// ReduceScatterBlock combines every rank's send, and puts block i of the result into
// rank i's recv. If send is [InPlace], recv holds all of the input, and its first block gets the result.
func (c *Comm) ReduceScatterBlock(send, recv Buffer, op Reducer) error {
	return c.collective("mpi.ReduceScatterBlock", 0, func(g *coll.Group) error {
		return g.ReduceScatterBlock(layout.Buffer(send), layout.Buffer(recv), resolve(op))
	})
}

// Scan combines the sends of ranks 0..i into rank i's recv. Send may be [InPlace].
func (c *Comm) Scan(send, recv Buffer, op Reducer) error {
	return c.scan("mpi.Scan", send, recv, op, false)
}

// Exscan is [Comm.Scan] over ranks 0..i-1. It leaves rank 0's recv as it is.
func (c *Comm) Exscan(send, recv Buffer, op Reducer) error {
	return c.scan("mpi.Exscan", send, recv, op, true)
}

func (c *Comm) scan(call string, send, recv Buffer, op Reducer, exclusive bool) error {
	return c.collective(call, 0, func(g *coll.Group) error {
		return g.Scan(layout.Buffer(send), layout.Buffer(recv), resolve(op), exclusive)
	})
}
