package wire

import (
	"errors"
	"fmt"
	"slices"

	"github.com/oriel-rma/oriel/backend/internal/host"
	"github.com/oriel-rma/oriel/backend/internal/transport"
	"github.com/oriel-rma/oriel/internal/errs"
)

// shutdownState is what the two ends of a conn have told each other of the job's end.
type shutdownState struct {
	watching, watched bool   // this rank has sent a watch frame; the peer has
	finalized         bool   // the peer is in Finalize
	farewell          bool   // the peer is through Finalize
	aborted           bool   // this rank has sent an abort frame
	departure         uint64 // the operation whose completion Depart waits for
}

// Departed reports whether peer is known to be in Finalize, with all its messages
// here. If not, it asks the peer to say when it is.
func (e *Endpoint) Departed(peer int) bool {
	e.lock()
	defer e.unlock()
	c := e.conn(peer)
	if !c.watching {
		c.watching = true
		emit(c, header{kind: watchKind})
		c.pushUrgently()
	}
	return c.finalized
}

// Depart says that this rank is in Finalize. On return every peer on the network that this
// rank has written to knows the stream, and so will close it with a Farewell.
// That needs no round trip to partners, with which the job's last barrier is about to exchange a message.
func (e *Endpoint) Depart(partners []int) error {
	e.lock()
	e.finalizing = true
	conns := e.opened
	for _, c := range conns {
		if c.watched {
			emit(c, header{kind: finalizeKind})
		}
		if c.networked {
			if slices.Contains(partners, c.peer) {
				c.ask(c.issued)
			} else {
				c.ask(c.issued + 1)
			}
			c.departure = c.asked
		}
		c.push()
	}
	e.unlock()
	for _, c := range conns {
		if err := c.awaitCompletion(c.departure); err != nil {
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
			emit(c, header{kind: farewellKind})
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

// Close stops all use of the transports.
func (e *Endpoint) Close() {
	e.lock()
	defer e.unlock()
	e.closed = true
	for _, c := range e.opened {
		c.mute()
	}
}

func (c *conn) serveWatch() {
	if c.watched = true; c.e.finalizing {
		emit(c, header{kind: finalizeKind})
	}
}

// SpreadFailure tells other hosts of the job's failure, as far as that needs no waiting.
func (e *Endpoint) SpreadFailure() {
	e.lock()
	defer e.unlock()
	for _, c := range e.opened {
		c.tellFailure()
	}
}

// tellFailure reports whether the job has failed, and if so makes sure that c's peer learns of
// the failure before it reads any later frame. Ranks of one node see a failure in shared memory.
func (c *conn) tellFailure() (failed bool) {
	failure := c.e.config.Job.Failure()
	if failure != nil && c.networked && !c.aborted {
		c.aborted = true
		f := abortFrame{header{kind: abortKind}, failure.Rank, failure.Status}
		if failure.Reported {
			f.flags = reported
		}
		emit(c, f, []byte(failure.Cause)...)
		c.push()
	}
	return failure != nil
}

func (c *conn) serveAbort() error {
	f := as[abortFrame](&c.in.frame)
	if f.rank < 0 || f.rank >= c.e.config.Size {
		return violation("news of the failure of rank %d", f.rank)
	}
	c.e.config.Job.Fail(host.Failure{Rank: f.rank, Status: f.status, Cause: string(c.in.gathered), Reported: f.flags&reported != 0})
	return nil
}

// lose ends a stream that is broken, or whose peer can't be believed.
func (c *conn) lose(err error) {
	c.in.broken = true
	c.mute()
	if own, ok := errors.AsType[*transport.LocalError](err); ok {
		c.e.config.Job.Fail(host.Failure{Rank: c.e.config.Rank, Status: 1, Cause: own.Cause})
	} else if !c.farewell {
		cause := fmt.Sprintf("contact with it was lost: rank %d reports: %s", c.e.config.Rank, errs.Detail(err))
		c.e.config.Job.Fail(host.Failure{Rank: c.peer, Status: 1, Cause: cause})
	}
}
