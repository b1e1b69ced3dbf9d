// Package comm is the inside of mpi.Comm, for the packages that make things from one.
package comm

import (
	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/mpi/coll"
	"github.com/oriel-rma/oriel/internal/mpi/job"
)

// Comm is a team with an error handler.
type Comm struct {
	team     *backend.Team
	reporter *errs.Reporter
	rank     *job.Rank
	self     *Comm

	collectives coll.Group
}

// World returns the communicator of all of r's job. The calling goroutine is the one that runs r's program.
func World(r *job.Rank) *Comm {
	rt := r.Runtime
	rt.AnnounceProgram()
	self := &Comm{team: rt.Self(), reporter: errs.NewReporter(0, r), rank: r}
	self.self = self
	return &Comm{team: rt.World(), reporter: errs.NewReporter(rt.Rank(), r), rank: r, self: self}
}

// Derive returns a communicator over t that starts with c's error handler.
func (c *Comm) Derive(t *backend.Team) *Comm {
	return &Comm{team: t, reporter: c.reporter.Inherit(t.Rank()), rank: c.rank, self: c.self}
}

// Team is c's team, or ErrComm if c is nil or freed.
func (c *Comm) Team() (*backend.Team, error) {
	if c == nil || c.team == nil || c.team.Freed() {
		return nil, c.unusable()
	}
	return c.team, nil
}

// Run runs body as the collective call named, whose root is 0 if it has none. It
// refuses a call that overlaps another on c, whose steps could pair with the wrong ones.
func (c *Comm) Run(call string, root int, body func(*backend.Team) error) error {
	return c.RunCall(backend.Collective{Name: call, Root: root}, body)
}

// RunCall is Run for any kind of collective call.
func (c *Comm) RunCall(call backend.Collective, body func(*backend.Team) error) error {
	t, err := c.Team()
	if err == nil {
		err = t.EnterCollective()
	}
	if err != nil {
		return err
	}
	defer t.LeaveCollective()
	if err := t.AnnounceCall(call); err != nil {
		return err
	}
	return body(t)
}

func (c *Comm) unusable() error {
	if c == nil || c.team == nil {
		return errs.New(errs.Comm, "the communicator is nil, as Split and Create make it for ranks that they leave out")
	}
	return errs.New(errs.Comm, "the communicator has been freed, by Free or by Finalize")
}

// Members is c's team even if it has been freed, or nil.
func (c *Comm) Members() *backend.Team {
	if c == nil {
		return nil
	}
	return c.team
}

// Reporter is c's error handler. That of a nil c is nil, and works.
func (c *Comm) Reporter() *errs.Reporter {
	if c == nil {
		return nil
	}
	return c.reporter
}

// Rank is the rank that holds c, which must not be nil.
func (c *Comm) Rank() *job.Rank { return c.rank }

// Self is the communicator of this rank alone.
func (c *Comm) Self() *Comm {
	if c == nil {
		return nil
	}
	return c.self
}

// Collectives is what c keeps between collective calls.
func (c *Comm) Collectives() *coll.Group { return &c.collectives }
