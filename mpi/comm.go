package mpi

import (
	"context"
	"fmt"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/mpi/comm"
)

// Comm is a communicator: a group of ranks with messages and collectives of its
// own. A nil *Comm is MPI_COMM_NULL.
type Comm comm.Comm

func (c *Comm) inner() *comm.Comm { return (*comm.Comm)(c) }

func (c *Comm) fail(call string, err error) error {
	if err == nil {
		return nil
	}
	return c.report(call, err)
}

func (c *Comm) report(call string, err error) error { return c.inner().Reporter().Fail(call, err) }

// Rank is the caller's number in c, or Undefined if c is nil.
func (c *Comm) Rank() int {
	if team := c.inner().Members(); team != nil {
		return team.Rank()
	}
	return Undefined
}

// Size is the number of ranks in c, or 0 if c is nil.
func (c *Comm) Size() int {
	if team := c.inner().Members(); team != nil {
		return team.Size()
	}
	return 0
}

// Group is c's ranks, in order.
func (c *Comm) Group() Group {
	if team := c.inner().Members(); team != nil {
		return Group(team.Group())
	}
	return Group{}
}

// Self is MPI_COMM_SELF.
func (c *Comm) Self() *Comm { return (*Comm)(c.inner().Self()) }

// SetErrhandler says what c's calls do with an error.
func (c *Comm) SetErrhandler(h Errhandler) {
	if r := c.inner().Reporter(); r != nil {
		r.SetHandler(h)
	}
}

// Context ends when the job fails or this rank has finalized. After a failure its cause wraps a [*RankError].
// All communicators of a rank have the same one. That of a nil c has ended, with an ErrComm.
func (c *Comm) Context() context.Context {
	if team := c.inner().Members(); team != nil {
		return team.Runtime().Waiter().Context()
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	_, err := c.inner().Team()
	cancel(errs.In("mpi.Context", errs.NoRank, nil, err))
	return ctx
}

// Abort ends the whole job with the status code, or 1 if that is not in 1..255. It does not return.
func (c *Comm) Abort(code int) {
	cause := fmt.Errorf("it called Abort(%d)", code)
	if c.inner().Members() == nil {
		panic(fmt.Errorf("%w on a nil communicator", cause))
	}
	if code < 1 || code > 255 {
		code = 1
	}
	c.inner().Rank().Abort(code, cause)
}

// Free gives c up, and waits for nobody. Windows made from it, and its messages under way, live on.
func (c *Comm) Free() error {
	team, err := c.inner().Team()
	switch {
	case err != nil:
	case team == team.Runtime().World(), team == team.Runtime().Self():
		err = errs.New(errs.Comm, "the world and Self are freed by Finalize alone")
	default:
		team.Free()
	}
	return c.fail("mpi.Free", err)
}

// Barrier returns once every rank of c has called it.
func (c *Comm) Barrier() error {
	return c.fail("mpi.Barrier", c.inner().Run("mpi.Barrier", 0, (*backend.Team).Barrier))
}
