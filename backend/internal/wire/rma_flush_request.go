package wire

import (
	"cmp"

	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// StartFlush is Flush as a request, which waits for no later operation.
func (p *Port) StartFlush() request.Request {
	if last := p.startFlush((*conn).pushUrgently); last != 0 {
		return request.New(flush{p}, last<<1|fetches)
	}
	return request.Completed(request.Status{})
}

// flush is the Source of StartFlush's requests. Its tickets are those of fetches, which also end with a reply.
type flush struct{ port *Port }

func (f flush) Ready(ticket uint64) bool  { return f.port.Ready(ticket) }
func (f flush) Await(ticket uint64) error { return f.port.Await(ticket) }
func (f flush) Waiter() *wait.Waiter      { return f.port.Waiter() }

func (f flush) Finish(uint64) (request.Status, error) {
	return request.Status{}, cmp.Or(f.Waiter().Completed(f.Waiter().Door), f.port.flushFault())
}
