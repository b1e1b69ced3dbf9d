package wire

import (
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Claimed is a message that no other receive can match any more, as after MPI_Improbe. Its owner must receive it, once.
type Claimed struct {
	Status request.Status
	early  *message
}

// Claim is Probe that takes the message out of matching.
func (e *Endpoint) Claim(from Envelope) (claimed Claimed, found bool) {
	e.lock()
	defer e.unlock()
	early := e.matcher.unexpected.first(from)
	if early == nil {
		return claimed, false
	}
	e.matcher.forget(early)
	return Claimed{early.status, early}, true
}

// Receive starts to receive the message into data.
func (m Claimed) Receive(data layout.Data, why wait.Reason) request.Request {
	e := m.early.e
	e.lock()
	defer e.unlock()
	c, r := e.conn(m.early.Peer), e.newMessage(m.early.Peer, why)
	r.data = data
	c.deliver(m.early, r)
	c.push()
	return request.New(r, r.token)
}
