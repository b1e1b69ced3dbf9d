package backend

import (
	"github.com/oriel-rma/oriel/backend/internal/wire"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/profile"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Lane keeps a team's kinds of message apart.
type Lane uint8

// The lanes.
const (
	UserLane Lane = iota
	CollectiveLane
	IbarrierLane
	syncLane
)

// The wildcards of Receive and Probe, and the largest tag.
const (
	AnySource = wire.AnyPeer
	AnyTag    = wire.AnyTag
	MaxTag    = wire.MaxTag
)

// The tags of syncLane.
const (
	barrierTag = iota
	exchangeTag
	postTag
	completeTag
	profileTag
)

var (
	forCollective = wait.Reason{Text: "its part in a collective call", Mode: wait.NeedsProgram}
	forSend       = [...]wait.Reason{{Text: "a receive that matches", Mode: wait.NeedsProgram}, forCollective, forCollective, forCollective}
	forReceive    = [...]wait.Reason{{Text: "a message", Mode: wait.NeedsProgram}, forCollective, forCollective, forCollective}
)

func (t *Team) envelope(lane Lane, rank, tag int) wire.Envelope {
	if rank != AnySource {
		rank = t.members.At(rank)
	}
	return wire.Envelope{Context: t.id<<2 | uint64(lane), Peer: rank, Tag: tag}
}

// Send starts a message. The caller has checked the arguments, here and below.
func (t *Team) Send(lane Lane, data layout.Data, dest, tag int) (r request.Request) {
	step := t.sending(lane, &data, dest)
	if t.observesOrder(lane) {
		r = t.rt.orderObserver.send(t, lane, data, dest, tag)
	} else {
		r = t.rt.endpoint.Send(t.envelope(lane, dest, tag), t.rank, data, forSend[lane])
	}
	step.End()
	return r
}

// Receive starts to receive a message. One that is too long gives ErrTruncate.
func (t *Team) Receive(lane Lane, data layout.Data, source, tag int) (r request.Request) {
	step := t.receiving(lane, profile.Receive)
	if t.observesOrder(lane) {
		ended := t.rt.orderObserver.expect(t, lane)
		r = request.Then(t.rt.endpoint.Receive(t.envelope(lane, source, tag), data, forReceive[lane]), t.rt.waiter, ended)
	} else {
		r = t.rt.endpoint.Receive(t.envelope(lane, source, tag), data, forReceive[lane])
	}
	step.End()
	return r
}

// SendEagerly is Send if that is complete at once and nothing observes it, and otherwise does nothing.
func (t *Team) SendEagerly(lane Lane, data layout.Data, dest, tag int) (sent bool) {
	step := t.sending(lane, &data, dest)
	if !t.observesOrder(lane) && t.rt.endpoint.SendEagerly(t.envelope(lane, dest, tag), t.rank, data) {
		step.End()
		return true
	}
	step.Undo(data.Bytes())
	return false
}

// ReceiveNow is Receive and the wait for it.
func (t *Team) ReceiveNow(lane Lane, data layout.Data, source, tag int) (request.Status, error) {
	step := t.receiving(lane, profile.Receive)
	if !t.observesOrder(lane) {
		if status, ok := t.rt.endpoint.TryReceive(t.envelope(lane, source, tag), data); ok {
			step.End()
			return status, nil
		}
	}
	step.Undo(0)
	r := t.Receive(lane, data, source, tag)
	err := r.Wait()
	return r.Status(), err
}

// Probe describes the message that Receive would get, if there is one or block is set.
func (t *Team) Probe(lane Lane, source, tag int, block bool) (status request.Status, found bool, err error) {
	defer t.receiving(lane, profile.Sync).End()
	from := t.envelope(lane, source, tag)
	if block {
		r := t.rt.endpoint.StartProbe(from, forReceive[lane])
		if err = r.Wait(); err == nil {
			t.probed(lane, r.Status())
		}
		return r.Status(), err == nil, err
	}
	if status, found = t.rt.endpoint.Probe(from); !found {
		err = t.rt.waiter.Step()
		if status, found = t.rt.endpoint.Probe(from); found {
			err = nil
		}
	}
	if found {
		t.probed(lane, status)
	}
	return status, found, err
}

func (t *Team) notify(rank, tag int) { t.rt.endpoint.Notify(t.envelope(syncLane, rank, tag), t.rank) }

func (t *Team) expect(rank, tag int, why wait.Reason) request.Request {
	return t.rt.endpoint.Receive(t.envelope(syncLane, rank, tag), layout.Data{}, why)
}
