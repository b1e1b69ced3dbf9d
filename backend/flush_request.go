package backend

// A flush with a request does at once what needs no other rank, and asks each stream for the reply that completes the rest.

import (
	"cmp"
	"slices"

	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// rdmaPort is a Port that moves some data without frames.
type rdmaPort interface {
	// Transfers is a request for all of those so far, at both ends.
	Transfers() request.Request
}

func (r *region) StartFlush(rank int) (request.Request, error) {
	if r.peer(rank).wire == nil || r.device != nil {
		target := r.Target(rank)
		return request.Completed(request.Status{}), target.Flush()
	}
	if port, ok := r.peer(rank).port.(rdmaPort); ok {
		return r.joinRequests([]request.Request{port.Transfers(), r.peer(rank).wire.StartFlush()}), r.Sync()
	}
	return r.peer(rank).wire.StartFlush(), r.Sync()
}

func (r *region) StartFlushAll() (request.Request, error) {
	if r.device != nil {
		return request.Completed(request.Status{}), r.FlushAll()
	}
	var parts []request.Request
	for _, p := range r.peers.All() {
		frames := p.Value.wire
		if frames == nil {
			continue
		}
		if port, ok := p.Value.port.(rdmaPort); ok {
			parts = appendUnfinished(parts, port.Transfers())
		}
		parts = appendUnfinished(parts, frames.StartFlush())
	}
	return r.joinRequests(parts), r.Sync()
}

func appendUnfinished(parts []request.Request, part request.Request) []request.Request {
	if part.Waiter() == nil {
		return parts
	}
	return append(parts, part)
}

func (r *region) joinRequests(parts []request.Request) request.Request {
	if len(parts) == 0 {
		return request.Completed(request.Status{})
	}
	return request.New(&allRequests{parts, r.rt.waiter}, 0)
}

// allRequests is the Source of a request that is complete when all its parts are. It changes none of them, since Done awaits it on another goroutine.
type allRequests struct {
	parts  []request.Request
	waiter *wait.Waiter
}

func (a *allRequests) Waiter() *wait.Waiter { return a.waiter }

func (a *allRequests) Ready(uint64) bool {
	return !slices.ContainsFunc(a.parts, func(part request.Request) bool { return !part.Ready() })
}

func (a *allRequests) Await(uint64) error {
	for _, part := range a.parts {
		if err := part.Await(); err != nil {
			return err
		}
	}
	return nil
}

func (a *allRequests) Finish(uint64) (_ request.Status, err error) {
	for _, part := range a.parts {
		err = cmp.Or(err, part.Wait())
	}
	return request.Status{}, err
}
