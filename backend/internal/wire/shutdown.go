package wire

import (
	"github.com/oriel-rma/oriel/backend/internal/host"
	"github.com/oriel-rma/oriel/internal/errs"
)

const maxCause = host.MaxCause

// Departed reports whether peer is known to be in Finalize, with all its messages
// here. If not, it asks the peer to say when it is.
func (e *Endpoint) Departed(peer int) bool {
	e.lock()
	defer e.unlock()
	c := e.conn(peer)
	if !c.watching {
		c.watching, c.urgent = true, true
		c.frame(&header{kind: watchFrame})
		c.push()
	}
	return c.finalized.Load()
}

// Depart says that this rank is in Finalize. On return every peer on the network
// that we have written to knows the stream, and so will close it with a Farewell.
func (e *Endpoint) Depart() error {
	type mark struct {
		conn *conn
		seq  uint64
	}
	var marks []mark
	e.lock()
	e.finalizing = true
	for _, c := range e.opened {
		if c.watched {
			c.frame(&header{kind: finalizeFrame})
		}
		if c.networked {
			c.ask(c.issued + 1)
			marks = append(marks, mark{c, c.asked})
		}
		c.push()
	}
	e.unlock()
	for _, m := range marks {
		if err := m.conn.awaitAnswer(m.seq); err != nil {
			return err
		}
	}
	return nil
}

// Farewell follows the job's last barrier. It returns when the transports have taken everything.
func (e *Endpoint) Farewell() error {
	e.lock()
	conns := e.opened
	for _, c := range conns {
		if c.networked {
			c.frame(&header{kind: farewellFrame})
			c.push()
		}
	}
	e.unlock()
	for _, c := range conns {
		err := c.await(forRoom, func() bool {
			e.lock()
			defer e.unlock()
			return !c.networked || !c.hasOutput() || c.farewell
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// SpreadFailure tells other hosts of the job's failure, as far as that needs no waiting.
func (e *Endpoint) SpreadFailure() {
	e.lock()
	defer e.unlock()
	f := e.config.Job.Failure()
	if f == nil || e.aborted {
		return
	}
	e.aborted = true
	h := header{kind: abortFrame, offset: f.Rank, count: f.Status}
	if f.Reported {
		h.flags = reported
	}
	for _, c := range e.opened {
		if c.networked {
			c.send(h, []byte(f.Cause))
			c.push()
		}
	}
}

func (c *conn) serveEnd(h *header) error {
	switch h.kind {
	case watchFrame:
		if c.watched = true; c.e.finalizing {
			c.frame(&header{kind: finalizeFrame})
		}
	case finalizeFrame:
		c.finalized.Store(true)
	case farewellFrame:
		c.farewell = true
	default:
		if h.offset < 0 || h.offset >= c.e.config.Size {
			return violation("news of the failure of rank %d", h.offset)
		}
		c.e.config.Job.Fail(host.Failure{Rank: h.offset, Status: h.count, Cause: string(c.in.gathered), Reported: h.flags&reported != 0})
	}
	return nil
}

// lose ends a stream that is broken, or whose peer can't be believed.
func (c *conn) lose(err error) {
	c.broken = true
	c.mute()
	if !c.farewell {
		c.e.config.Job.Fail(host.Failure{Rank: c.peer, Status: 1, Cause: "contact with it was lost: " + errs.Detail(err)})
	}
}

// writeFailed leaves a network's verdict to the reader, which may yet find a farewell or the true cause.
func (c *conn) writeFailed(err error) {
	if c.mute(); !c.networked {
		c.lose(err)
	}
}
