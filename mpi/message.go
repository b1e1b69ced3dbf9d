package mpi

import (
	"cmp"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/req"
)

// Status describes a message: its source, its tag and its size in bytes.
type Status = req.Status

// noMessage is MPI's empty status, or with ProcNull the status of a receive from it.
func noMessage(source int) request.Status { return request.Status{Source: source, Tag: AnyTag} }

// message is a send or a receive whose arguments have been checked.
type message struct {
	team      *backend.Team
	data      layout.Data
	peer, tag int
}

func (m *message) check(c *Comm, buf Buffer, peer, tag int, receiving bool) (err error) {
	m.peer, m.tag = peer, tag
	if m.team, err = c.inner().Team(); err != nil {
		return err
	}
	if (peer < 0 || peer >= m.team.Size()) && peer != ProcNull && (!receiving || peer != AnySource) {
		if receiving {
			return errs.New(errs.Rank, "the source is %d; it must be in 0..%d, AnySource or ProcNull", peer, m.team.Size()-1)
		}
		return errs.New(errs.Rank, "the destination is %d; it must be in 0..%d, or ProcNull", peer, m.team.Size()-1)
	}
	if (tag < 0 || tag > backend.MaxTag) && (!receiving || tag != AnyTag) {
		return errs.New(errs.Tag, "the tag is %d; it must be in 0..%d, or AnyTag in a receive", tag, backend.MaxTag)
	}
	m.data, err = layout.Buffer(buf).Data()
	return err
}

func (m *message) send() request.Request {
	if m.peer == ProcNull {
		return request.Completed(request.Status{})
	}
	return m.team.Send(backend.UserLane, m.data, m.peer, m.tag)
}

func (m *message) receive() request.Request {
	if m.peer == ProcNull {
		return request.Completed(noMessage(ProcNull))
	}
	return m.team.Receive(backend.UserLane, m.data, m.peer, m.tag)
}

// request is r with c's error handler.
func (c *Comm) request(r request.Request) req.Request {
	r.ReportTo(c.inner().Reporter())
	return req.Request(r)
}

// Send returns once buf may be reused, which may be only when dest receives it.
// Messages from one rank to another are matched in the order sent.
func (c *Comm) Send(buf Buffer, dest, tag int) error {
	var m message
	err := m.check(c, buf, dest, tag, false)
	if err == nil && dest != ProcNull && !m.team.SendEagerly(backend.UserLane, m.data, dest, tag) {
		r := m.send()
		err = r.Wait()
	}
	return c.fail("mpi.Send", err)
}

// Recv waits for a message from source with tag; they may be AnySource and AnyTag.
// The message may be shorter than buf. A longer one fills buf and gives ErrTruncate.
func (c *Comm) Recv(buf Buffer, source, tag int) (Status, error) {
	var m message
	if err := m.check(c, buf, source, tag, true); err != nil {
		return Status(noMessage(AnySource)), c.fail("mpi.Recv", err)
	}
	if source == ProcNull {
		return Status(noMessage(ProcNull)), nil
	}
	status, err := m.team.ReceiveNow(backend.UserLane, m.data, source, tag)
	return Status(status), c.fail("mpi.Recv", err)
}

// Isend starts a [Comm.Send]. The program must leave buf as it is until the request is complete.
func (c *Comm) Isend(buf Buffer, dest, tag int) (req.Request, error) {
	var m message
	if err := m.check(c, buf, dest, tag, false); err != nil {
		return req.Request{}, c.fail("mpi.Isend", err)
	}
	return c.request(m.send()), nil
}

// Irecv starts a [Comm.Recv]. The program must not touch buf until the request is complete.
func (c *Comm) Irecv(buf Buffer, source, tag int) (req.Request, error) {
	var m message
	if err := m.check(c, buf, source, tag, true); err != nil {
		return req.Request{}, c.fail("mpi.Irecv", err)
	}
	return c.request(m.receive()), nil
}

// Sendrecv sends and receives at once, so ranks in a ring can't deadlock. The buffers must not overlap.
func (c *Comm) Sendrecv(send Buffer, dest, sendTag int, recv Buffer, source, recvTag int) (Status, error) {
	var out, in message
	if err := cmp.Or(out.check(c, send, dest, sendTag, false), in.check(c, recv, source, recvTag, true)); err != nil {
		return Status(noMessage(AnySource)), c.fail("mpi.Sendrecv", err)
	}
	sent, received := out.send(), in.receive()
	err := cmp.Or(received.Wait(), sent.Wait())
	return Status(received.Status()), c.fail("mpi.Sendrecv", err)
}

// Probe waits for the message that [Comm.Recv] would get, and describes it without receiving it.
func (c *Comm) Probe(source, tag int) (Status, error) {
	st, _, err := c.probe(source, tag, true)
	return Status(st), c.fail("mpi.Probe", err)
}

// Iprobe is [Comm.Probe] without the wait.
func (c *Comm) Iprobe(source, tag int) (st Status, found bool, err error) {
	status, found, err := c.probe(source, tag, false)
	return Status(status), found, c.fail("mpi.Iprobe", err)
}

func (c *Comm) probe(source, tag int, block bool) (st request.Status, found bool, err error) {
	var m message
	if err := m.check(c, Buffer{}, source, tag, true); err != nil {
		return noMessage(AnySource), false, err
	}
	if source == ProcNull {
		return noMessage(ProcNull), true, nil
	}
	if st, found, err = m.team.Probe(backend.UserLane, source, tag, block); !found {
		st = noMessage(AnySource)
	}
	return st, found, err
}
